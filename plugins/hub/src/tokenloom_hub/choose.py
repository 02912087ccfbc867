"""Which of a repository's GGUF files a quantization names."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath

import tokenloom

PREFERRED_QUANTS = ("Q4_K_M", "Q8_0")
_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_NOT_MODELS = re.compile(r"mmproj|imatrix", re.IGNORECASE)


def gguf_models(files: Iterable[str]) -> dict[str, list[str]]:
    """Each model's name, and the files that make it up in order."""
    models = {}
    for file in sorted(files):
        if not file.lower().endswith(".gguf") or _NOT_MODELS.search(PurePosixPath(file).name):
            continue
        if part := _PART.fullmatch(file):
            numbers = range(1, int(part[2]) + 1)
            models[part[1]] = [f"{part[1]}-{number:05}-of-{part[2]}.gguf" for number in numbers]
        else:
            models[file[: -len(".gguf")]] = [file]
    return models


def choose(models: dict[str, list[str]], quant: str | None) -> list[str]:
    if quant is None and len(models) == 1:
        return next(iter(models.values()))
    for wanted in [quant] if quant else PREFERRED_QUANTS:
        stem = re.escape(wanted.lower().removesuffix(".gguf"))
        exact = [name for name, files in models.items() if wanted in files or wanted == name]
        matching = exact or [
            name for name in models if re.search(rf"(^|[-._/]){stem}($|[-./])", name.lower())
        ]
        if len(matching) == 1:
            return models[matching[0]]
        if matching:
            raise tokenloom.ModelError(f"{wanted!r} fits several models; name one of: {', '.join(matching)}")
    problem = f"no GGUF is quantized as {quant!r}" if quant else "name a quantization after a colon"
    raise tokenloom.ModelError(f"{problem}; available: {', '.join(models)}")
