"""From `owner/repo[:quant]` to a local GGUF. A name that was resolved once needs no network again."""

import json
import re
from pathlib import Path

import huggingface_hub
from filelock import FileLock
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

import tokenloom

from .choose import UNQUANTIZED, choose, gguf_models

_NAME = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>[\w./-]+))?", re.ASCII)
_INDEX = "model.safetensors.index.json"
_SMALL_FILES = (
    *("config.json", "generation_config.json", _INDEX),
    *("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"),
)
# Raised whenever the converter's output changes, so that an old conversion is not reused.
_CONVERTED = "converted-1-"


def fetch(name: str) -> Path:
    parsed = _NAME.fullmatch(name.strip())
    if parsed is None:
        raise tokenloom.ModelError(f"expected hf:owner/repo or hf:owner/repo:quant, got 'hf:{name}'")
    repo, quant = parsed["repo"], parsed["quant"]
    try:
        return _fetch(repo, quant)
    except tokenloom.Error as error:
        raise tokenloom.ModelError(f"hf:{name}: {error}") from error
    except GatedRepoError as error:
        raise tokenloom.ModelError(f"{repo} is gated: accept its terms, then set HF_TOKEN") from error
    except RepositoryNotFoundError as error:
        raise tokenloom.ModelError(f"{repo} does not exist, or is private and needs HF_TOKEN") from error
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise tokenloom.ModelError(f"cannot fetch hf:{name}: {type(error).__name__}: {reason}") from error


def _fetch(repo: str, quant: str | None) -> Path:
    folder = Path(constants.HF_ASSETS_CACHE, "tokenloom", repo.replace("/", "--"))
    link = folder / "resolved" / (quant or "default").lower().replace("/", "--").replace(".", "_")
    if known := _known(link):
        return known
    files = huggingface_hub.list_repo_files(repo)
    link.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        paths = _obtain(repo, quant, files, folder)
        draft = link.with_suffix(".partial")
        draft.write_text(json.dumps([str(path.absolute()) for path in paths]), encoding="utf-8")
        draft.replace(link)
    return paths[0]


def _known(link: Path) -> Path | None:
    if not link.is_file():
        return None
    paths = [Path(path) for path in json.loads(link.read_text(encoding="utf-8"))]
    outdated = paths[0].name.startswith("converted-") and not paths[0].name.startswith(_CONVERTED)
    return paths[0] if not outdated and all(path.is_file() for path in paths) else None


def _download(repo: str, file: str) -> Path:
    return Path(huggingface_hub.hf_hub_download(repo, file))


def _obtain(repo: str, quant: str | None, files: list[str], folder: Path) -> list[Path]:
    models = gguf_models(files)
    if chosen := choose(models, quant):
        return [_download(repo, file) for file in chosen]
    has_checkpoint = "model.safetensors" in files or _INDEX in files
    if has_checkpoint and (not models or str(quant).lower() == UNQUANTIZED):
        return [_convert(repo, (quant or "Q8_0").upper(), files, folder)]
    if not models:
        raise tokenloom.ModelError("the repository has neither GGUF files nor a safetensors checkpoint")
    problem = f"no GGUF is {quant}" if quant else "name a quantization after a colon"
    raise tokenloom.ModelError(f"{problem}; available: {', '.join(models)}")


def _convert(repo: str, quant: str, files: list[str], folder: Path) -> Path:
    from .checkpoint import Checkpoint
    from .convert import FILE_TYPES, convert

    if quant not in (*FILE_TYPES, UNQUANTIZED.upper()):
        raise tokenloom.ModelError(
            f"the repository has no GGUF, and a checkpoint converts to {', '.join(FILE_TYPES)}. "
            f"For {quant}, run: tokenloom quantize hf:{repo} OUTPUT.gguf {quant}"
        )
    # Reading the small files first refuses an unsupported checkpoint before its weights download.
    checkpoint = Checkpoint({file: _download(repo, file) for file in _SMALL_FILES if file in files})
    quant = quant if quant in FILE_TYPES else checkpoint.precision
    target = folder / f"{_CONVERTED}{quant}.gguf"
    if not target.is_file():
        shards = sorted(set(checkpoint.json(_INDEX).get("weight_map", {}).values())) or ["model.safetensors"]
        convert(checkpoint, [_download(repo, shard) for shard in shards], target, name=repo, quant=quant)
    return target
