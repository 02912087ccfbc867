"""Which of a repository's GGUF files a quantization names."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

import tokenloom

UNQUANTIZED = "unquantized"
_PREFERRED = {None: ("Q4_K_M", "Q8_0"), UNQUANTIZED: ("BF16", "F16", "FP16", "F32", "FP32")}
# A model made with an importance matrix may say so in its name, but it also names its quantization.
_NOT_MODELS = re.compile(r"mmproj|^(?!.*q\d_).*imatrix", re.IGNORECASE)
_HEADS = "eagle3?|dflash|dspark"
_LEADING_HEAD = re.compile(rf"(^|/)({_HEADS}|mtp)[-._/]", re.IGNORECASE)
# Inside a name, llama.cpp takes only a lower-case mtp for a head: "MTP" marks a whole model that has one.
_INNER_HEAD = re.compile(rf"[-._]((?i:{_HEADS})|mtp)($|[-._])")
_TYPE = re.compile(
    r"(?<![a-z\d])(ud-)?([it]?q\d(_[a-z\d]{1,3}(?![a-z\d]))*|(bf|mxfp|fp?)(4|8|16|32))(?![a-z\d])"
)
_SIZE = re.compile(r"[ae]?[\d.]+b")
_GENERAL_WORDS = {"mmproj", "projector", "projectors", "vision", "model", "ggml", "gguf"}


def is_draft_head(name: str) -> bool:
    return bool(_LEADING_HEAD.search(name) or _INNER_HEAD.search(name))


def candidates(
    models: dict[str, list[str]], quant: str | None, *, heads_will_do: bool
) -> dict[str, list[str]]:
    """Leaves out draft heads, unless `quant` names one or the repository is one of heads."""
    named = {name: files for name, files in models.items() if quant in (name, *files)}
    whole = {name: files for name, files in models.items() if not is_draft_head(name)}
    if named or whole or not heads_will_do:
        return named or whole
    return {name: files for name, files in models.items() if not _LEADING_HEAD.search(name)} or models


def gguf_models(files: Iterable[str]) -> dict[str, list[str]]:
    """Each model's name, and the files that make it up in order."""
    models = {}
    for file in sorted(files):
        if not file.lower().endswith(".gguf") or _NOT_MODELS.search(PurePosixPath(file).name):
            continue
        if split := tokenloom.kit.SplitGguf.of(file):
            models[split.stem] = split.files
        else:
            models[file[: -len(".gguf")]] = [file]
    return models


def choose_projector(files: Sequence[str], model: str) -> str | None:
    """The one whose folder and name suit the model's file. Among its types, 8 or 16 bits come first."""
    names = sorted(file for file in files if re.search(r"mmproj[^/]*\.gguf$", file, re.IGNORECASE))
    if not names or model in names:
        return model if names else None
    models = [_words(name) for name in gguf_models(files) if not is_draft_head(name)] or [set()]
    own = _words(model) | set.intersection(*models)
    has_size, has_folder = any(map(_SIZE.fullmatch, own)), bool(_words(model.rpartition("/")[0]))

    def is_anothers(name: str) -> bool:
        # Offline the other models may be unknown, and a folder or a size still tells.
        telling = set.union(*models, _words(name.rpartition("/")[0] if has_folder else ""))
        return any(word in telling or (has_size and _SIZE.fullmatch(word)) for word in _words(name) - own)

    shared = {name: len(_words(name) & own) for name in names if not is_anothers(name)}
    best = [name for name, count in shared.items() if count == max(shared.values())]
    if len({frozenset(_words(name) & own) for name in best}) != 1:
        raise tokenloom.ModelError(
            f"no projector is plainly that of {model}: give --mmproj hf:owner/repo:FILE, "
            f"with one of: {', '.join(names)}"
        )
    ranked = (
        name for kind in ("q8_0", "[-._]f16", "bf16", "") for name in best if re.search(kind, name.lower())
    )
    return next(ranked)


def _words(path: str) -> set[str]:
    """Those that can tell one model from another."""
    return set(re.findall(r"(?:[a-z\d]|(?<=\d)\.(?=\d))+", _TYPE.sub("", path.lower()))) - _GENERAL_WORDS


def choose(models: dict[str, list[str]], quant: str | None) -> list[str] | None:
    """None if no model fits."""
    if quant is None and len(models) == 1:
        return next(iter(models.values()))
    for wanted in _PREFERRED.get(quant and quant.lower(), [str(quant)]):
        stem = re.escape(wanted.lower().removesuffix(".gguf"))
        exact = [name for name, files in models.items() if wanted in files or wanted == name]
        matching = exact or [
            name for name in models if re.search(rf"(^|[-._/]){stem}($|[-./])", name.lower())
        ]
        if len(matching) == 1:
            return models[matching[0]]
        if matching:
            raise tokenloom.ModelError(f"{wanted!r} fits several models; name one of: {', '.join(matching)}")
    return None
