"""From a repository's checkpoint to a GGUF in our cache. A file gets its name only when it is whole."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import tokenloom

from .checkpoint import Checkpoint, UnsupportedError, precision, read_json
from .choose import UNQUANTIZED
from .convert import FILE_TYPES, convert
from .converter import Converter
from .repository import WEIGHTS, Repository
from .steps import scratch

# The newest comes last. An older conversion stays in use, as a batch job knows its model by its bytes.
_GENERATIONS = ("converted-1-", "converted-2-")
_SETTINGS = re.compile(
    r"((additional_chat_templates|tokenizer|\d+_\w+)/)?\w[^/]*\.(json|jinja|txt|tiktoken|model(\.v\d+)?)"
    r"|README\.md|tokenizer\.jsonl"
)
_ENCODER = re.compile(r"vision|visual|audio|thinker|encoder_config")
_NEEDS_MATRIX = re.compile(r"IQ[12]_.*|IQ3_XX?S|Q2_K_S")


def converted(repository: Repository, quant: str | None, folder: Path) -> Path:
    """The caller holds the lock of `folder`, which is the repository's in our cache."""
    quant = (quant or "Q8_0").upper()
    if quant not in (*FILE_TYPES, UNQUANTIZED.upper()):
        _check_quantization(quant)
    # The small files come first, so that a checkpoint is refused before its weights download.
    settings = _settings(repository)
    exact = precision(read_json(settings, "config.json"))
    quant = exact if quant == UNQUANTIZED.upper() else quant
    if found := _existing(folder, quant, _GENERATIONS):
        return found
    with scratch(folder) as work:
        draft = work / "output"
        if quant in FILE_TYPES:
            _convert(repository, settings, draft, quant, cache=folder.parent)
        else:
            from tokenloom_quantize import quantize

            if not (source := _existing(folder, exact, _GENERATIONS[-1:])):
                source = work / "unquantized"
                _convert(repository, settings, source, exact, cache=folder.parent)
            quantize(source, draft, quant, progress=True)
        return _finished(draft, folder / f"{_GENERATIONS[-1]}{quant}.gguf")


def converted_projector(repository: Repository, folder: Path) -> Path | None:
    """None for a checkpoint that neither sees nor hears."""
    settings = _settings(repository)
    if not any(_ENCODER.search(key) for key in read_json(settings, "config.json")):
        return None
    with scratch(folder) as work:
        converter = Converter(folder.parent, work, repository.name, needed_for="a projector")
        converter.add(settings)
        converter.add({shard: repository.download(shard) for shard in _shards(repository, settings)})
        converter.convert(draft := work / "mmproj.gguf", "Q8_0", "--mmproj")
        return _finished(draft, folder / "projector-1-Q8_0.gguf")


def _settings(repository: Repository) -> dict[str, Path]:
    return {file: repository.download(file) for file in repository.files if _SETTINGS.fullmatch(file)}


def _finished(draft: Path, target: Path) -> Path:
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    return draft.replace(target)


def _existing(folder: Path, quant: str, generations: Sequence[str]) -> Path | None:
    return next(filter(Path.is_file, (folder / f"{prefix}{quant}.gguf" for prefix in generations)), None)


def _check_quantization(quant: str) -> None:
    from tokenloom_native import Quantizer

    if quant not in Quantizer.FILE_TYPES:
        raise tokenloom.ModelError(tokenloom.kit.unknown_name("type", quant, Quantizer.FILE_TYPES))
    if _NEEDS_MATRIX.fullmatch(quant):
        raise tokenloom.ModelError(f"{quant} needs an importance matrix: use tokenloom quantize --imatrix")


def _convert(
    repository: Repository, settings: Mapping[str, Path], target: Path, quant: str, *, cache: Path
) -> None:
    shards = _shards(repository, settings)
    try:
        checkpoint = Checkpoint(settings)
        if not shards[0].endswith(".safetensors"):
            raise UnsupportedError("pickled weights")
        convert(checkpoint, list(map(repository.download, shards)), target, name=repository.name, quant=quant)
    except UnsupportedError as unsupported:
        converter = Converter(cache, target.parent, repository.name, needed_for=str(unsupported))
        converter.add(settings)
        converter.check_architecture()
        converter.add({shard: repository.download(shard) for shard in shards})
        converter.convert(target, quant)


def _shards(repository: Repository, settings: Mapping[str, Path]) -> list[str]:
    for whole in WEIGHTS:
        shards = sorted(set(read_json(settings, f"{whole}.index.json").get("weight_map", {}).values()))
        if absent := [shard for shard in shards if shard not in repository.files]:
            place = "the cache, and the Hub is out of reach" if repository.offline else "the repository"
            raise tokenloom.ModelError(f"{absent[0]} is not in {place}")
        if shards or whole in repository.files:
            return shards or [whole]
    raise tokenloom.ModelError("the checkpoint's index names no weights")
