"""Which of a repository's GGUF files a quantization names."""

import re
from collections.abc import Iterable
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


def choose_projector(files: Iterable[str]) -> str | None:
    """A repository may hold its projector in several types. Those of 8 or 16 bits come first."""
    names = sorted(file for file in files if re.search(r"mmproj[^/]*\.gguf$", file, re.IGNORECASE))
    ranked = (
        name for kind in ("q8_0", "[-._]f16", "bf16", "") for name in names if re.search(kind, name.lower())
    )
    return next(ranked, None)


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
