"""What a job does with each row, and how to tell one job from another."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter

import tokenloom
from tokenloom.cli.arguments import read_text

from .template import Template

# They change the speed and never the answer, so a job may be resumed with others.
SPEED_OPTIONS = frozenset(["drafter", "draft_model", "fuse"])
# These size and place a model. The other load options, such as `rope_scale`, change what it writes.
_PLACEMENT = re.compile(
    r"n_(ctx|threads.*|batch|parallel|gpu_layers)|cache_ram|flash_attn|swa_full|load_mode|fit.*"
    r"|devices|split_mode|main_gpu|tensor_split|override_tensor"
)
_MODEL_SAMPLES, _SAMPLE_BYTES = 64, 2**14


class RowOptions(tokenloom.Options):
    template: str | None = tokenloom.option(None, "the prompt, with {field} for a row's field", flags=[])
    chat: bool = tokenloom.option(False, "make each prompt a user turn in the model's template")
    system_prompt: str | None = tokenloom.option(
        None, "a system turn for rows without one; implies --chat", flags=["-sys", "--system-prompt"]
    )
    keep: tokenloom.Texts = tokenloom.option((), "a field to copy to the record, or * for all")


@dataclass(frozen=True)
class Job:
    rows: RowOptions
    load: dict[str, Any]
    request: dict[str, Any]
    seed: int

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> "Job":
        request = {name: value for name, value in keywords.items() if value is not None}
        rows = RowOptions(**RowOptions.take_from(request))
        if rows.template is not None:
            Template(rows.template)
        load = tokenloom.LoadOptions.take_from(request)
        tokenloom.LoadOptions(**load)
        if "stream" in request:
            raise tokenloom.OptionError("stream: a job has records, and no stream")
        return cls(rows, load, request, checked_seed(request.pop("seed", 0)))

    def settings(self, registry: tokenloom.Registry, load: Mapping[str, Any]) -> dict[str, Any]:
        """All that shapes a record, as JSON data that is the same for flags and for keywords."""
        rest = {name: value for name, value in self.request.items() if name not in SPEED_OPTIONS}
        settings = {**self.rows.model_dump(exclude_defaults=True), "seed": self.seed}
        loading = tokenloom.LoadOptions(**load).model_dump(exclude_defaults=True)
        settings |= {name: value for name, value in loading.items() if not _PLACEMENT.fullmatch(name)}
        groups = [*request_groups(registry), *chat_groups(registry).values()]
        for group in groups:
            share = group.take_from(rest)
            checked = group(**share)
            settings |= {name: getattr(checked, name) for name in share}
        if rest:
            raise tokenloom.OptionError(
                tokenloom.unknown_name("option", next(iter(rest)), field_names(groups))
            )
        settings |= {name: read_text(str(path)) for name, path in settings.items() if name.endswith("_file")}
        try:
            described: dict[str, Any] = json.loads(
                json.dumps(dict(sorted(settings.items())), default=_describe)
            )
        except (TypeError, ValueError, RecursionError, PydanticUserError) as error:
            raise tokenloom.OptionError(
                f"the job's settings cannot be recorded for resuming: {error}"
            ) from None
        return described


def request_groups(registry: tokenloom.Registry) -> list[type[tokenloom.Options]]:
    return [tokenloom.GenerateOptions, *registry.all("request_options").values()]


def chat_groups(registry: tokenloom.Registry) -> Mapping[str, type[tokenloom.Options]]:
    return registry.get("chat", "chat").option_groups if registry.claims("chat") else {}


def field_names(groups: Iterable[type[tokenloom.Options]]) -> set[str]:
    return {name for group in groups for name in group.model_fields}


def checked_seed(given: Any) -> int:
    seed = tokenloom.GenerateOptions(seed=given).seed
    if seed is None or seed == -1:
        raise tokenloom.OptionError("seed: a job's rows must repeat, so give a number from 0, or none")
    return seed


def model_identity(model: tokenloom.Model | Path) -> str:
    """A file is known by samples of its bytes, so it may be moved. A loaded model shows only its metadata."""
    if isinstance(model, tokenloom.Model):
        return short_hash([dict(model.metadata), model.vocab.size])
    try:
        with model.open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            digest = hashlib.sha256(b"%d" % size)
            for index in range(_MODEL_SAMPLES):
                digest.update(os.pread(file.fileno(), _SAMPLE_BYTES, size * index // _MODEL_SAMPLES))
    except OSError as error:
        raise tokenloom.ModelError(f"cannot read the model {model}: {error.strerror}") from None
    return digest.hexdigest()[:8]


def short_hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()[:8]


def _describe(value: Any) -> Any:
    if tokenloom.is_python_type(value):
        return {"type": TypeAdapter(value).json_schema()}
    if isinstance(value, BaseModel):
        return {type(value).__qualname__: dict(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, tokenloom.Grammar):
        raise TypeError("give a grammar's text, schema or type, and not a compiled one")
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    if isinstance(value, Path | bytes):
        return str(value)
    return {type(value).__qualname__: vars(value)}
