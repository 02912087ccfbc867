"""From a model's name to a loaded model, its vocabulary, or its need of memory."""

import logging
import os
import re
from functools import partial
from pathlib import Path
from typing import Any

from .api.errors import ModelError, OptionError
from .api.model_view import ModelView
from .api.native import native_errors
from .api.vocab import Vocab
from .llama.backend import LlamaBackend, vocab_of
from .llama.fitting import Fit, MemoryUse, estimate, fit_options
from .llama.heads import DraftHead
from .llama.load_options import LoadOptions
from .llama.projector import Projector
from .model import Model
from .request.planning import request_keywords
from .request.registry import Registry

_SOURCE = re.compile(r"([A-Za-z][\w-]+):(.*)", re.DOTALL)


def load(model: str | os.PathLike[str], *, registry: Registry | None = None, **options: Any) -> Model:
    """Loads a GGUF file, or a model by a plugin's prefix such as `hf:`.

    The keywords are the fields of `LoadOptions`. For a model in several files, give the first.
    A file that cannot be had or loaded, or that does not fit with `fit=True`, raises `ModelError`.
    """
    registry = registry or Registry.discover()
    checked = _checked(options, registry)
    if not checked.fit and (ignored := {"fit_margin", "fit_min_ctx"} & options.keys()):
        raise OptionError(f"{min(ignored)} has no effect without fit")
    path = model_path(model, registry)
    with native_errors():
        if checked.fit:
            fitted = fit_options(path, _with_named_projector(checked, model, registry))
            if fitted.problem:
                raise ModelError(f"{path} does not fit: {fitted.problem}")
            checked = checked.model_copy(update=fitted.options)
        if checked.mmproj is None:
            backend = LlamaBackend(path, checked, partial(_named_projector, model, registry))
        else:
            backend = LlamaBackend(path, checked, partial(Path, checked.mmproj))
            backend.projector()
        return Model(backend, registry, options)


def fit(model: str | os.PathLike[str], *, registry: Registry | None = None, **options: Any) -> Fit:
    """What `load(model, fit=True, **options)` would choose and allocate. No weights are read.

    Fitting swaps llama.cpp's global logger, so other models in the process pause until it ends.
    """
    checked, path = _checked(options, registry), model_path(model, registry)
    with native_errors():
        return fit_options(path, _with_named_projector(checked, model, registry))


def memory_use(
    model: Model | str | os.PathLike[str], *, registry: Registry | None = None, **options: Any
) -> list[MemoryUse]:
    """For each device, what a loaded model holds, or what `load(model, **options)` would allocate.

    It counts llama.cpp's buffers, and not the tokenizer, grammars, a draft model or a GPU's libraries.
    """
    if not isinstance(model, Model):
        checked, path = _checked(options, registry), model_path(model, registry)
        checked = _with_named_projector(checked, model, registry)
        with native_errors():
            return fit_options(path, checked).memory if checked.fit else estimate(path, checked)
    if options:
        raise OptionError(f"a loaded model takes no options, got {', '.join(options)}")
    if not isinstance(model.backend, LlamaBackend):
        raise ModelError("only a model that llama.cpp runs has a memory table")
    return model.backend.memory()


def load_vocab(model: str | os.PathLike[str], *, registry: Registry | None = None) -> Vocab:
    """Loads a model's tokenizer without its weights. An `hf:` name still fetches the whole file."""
    return vocab_of(model_path(model, registry))


def load_draft_head(model: ModelView, head: str | os.PathLike[str] | None = None) -> DraftHead:
    """The model's own MTP head, or else the EAGLE3 head that `head` names."""
    if not isinstance(model.backend, LlamaBackend):
        raise ModelError("only a model that llama.cpp runs can have a draft head")
    return model.backend.draft_head(None if head is None else model_path(head, model.registry))


def load_projector(model: ModelView) -> Projector:
    """What turns pictures and sound into parts of the model's prompts. It is loaded once."""
    if not isinstance(model.backend, LlamaBackend):
        raise OptionError("this model has no projector, so it takes no pictures or sound")
    return model.backend.projector()


def model_path(model: str | os.PathLike[str], registry: Registry | None = None) -> Path:
    """The local file for a model's name. A plugin may download it first."""
    if not isinstance(model, str | os.PathLike):
        raise OptionError(f"model: expected a path or a name, got {model!r:.80}")
    if (source := _source_of(model)) is None:
        return Path(os.path.expanduser(model))  # noqa: PTH111 (Path.expanduser raises on bad names)
    fetch = (registry or Registry.discover()).get("model_sources", source[1].lower())
    return Path(fetch(source[2]))


def _source_of(model: str | os.PathLike[str]) -> re.Match[str] | None:
    is_name = isinstance(model, str) and not os.path.exists(model)  # noqa: PTH110 (Path.exists raises on long names)
    return _SOURCE.fullmatch(str(model)) if is_name else None


def _named_projector(model: str | os.PathLike[str], registry: Registry) -> Path | None:
    source = _source_of(model)
    fetch = source and registry.all("projector_sources").get(source[1].lower())
    return fetch(source[2]) if source and fetch else None


def _with_named_projector(
    options: LoadOptions, model: str | os.PathLike[str], registry: Registry | None
) -> LoadOptions:
    """For estimates, which must leave room for the projector that the first picture will load."""
    try:
        path = options.mmproj or _named_projector(model, registry or Registry.discover())
    except ModelError as error:
        logging.getLogger("tokenloom").warning("the projector is not counted, as it cannot be had: %s", error)
        return options
    return options.model_copy(update={"mmproj": path})


def _checked(options: dict[str, Any], registry: Registry | None) -> LoadOptions:
    """With `mmproj` as a local file."""
    for stray in sorted(options.keys() - LoadOptions.model_fields.keys()):
        if stray in request_keywords(registry or Registry.discover()):
            raise OptionError("give it to each request, as in model.generate, and not to load", option=stray)
    checked = LoadOptions(**options)
    if (name := checked.mmproj) is None:
        return checked
    path = _named_projector(name, registry or Registry.discover()) if _source_of(name) else model_path(name)
    if path is None:
        raise ModelError(f"{name} has no projector")
    return checked.model_copy(update={"mmproj": path})
