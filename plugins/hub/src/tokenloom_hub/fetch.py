"""From `owner/repo[@revision][:quant]` to a local GGUF. A name that was resolved once needs no network."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

import tokenloom

from .choose import UNQUANTIZED, candidates, choose, choose_projector, gguf_models, is_draft_head
from .repository import Repository
from .steps import locked

_NAME = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w(?:[\w/+-]|\.(?!\.))*))?(?::(?P<quant>[\w./-]+))?",
    re.ASCII,
)


def fetch(name: str) -> Path:
    with _explained(name) as (repo, revision, quant):
        folder = _folder_of(repo, revision)
        link = folder / "resolved" / (quant or "default").lower().replace("/", "--").replace(".", "_")
        if known := _known(link):
            return known
        repository = Repository(repo, revision)
        with locked(folder):
            paths = _obtain(repository, quant, folder)
            # The cache may hold only some of the files, so a choice among them is not kept.
            if not repository.offline or paths[0].parent == folder:
                _remember(link, paths)
        return paths[0]


def fetch_projector(name: str) -> Path | None:
    with _explained(name) as (repo, revision, _):
        folder = _folder_of(repo, revision)
        link = folder / "resolved" / "+projector"
        if known := _known(link):
            return known
        repository = Repository(repo, revision)
        with locked(folder):
            if file := choose_projector(repository.files):
                path: Path | None = repository.download(file)
            else:
                from .conversions import converted_projector

                path = converted_projector(repository, folder) if repository.has_checkpoint else None
            if path:
                _remember(link, [path])
        return path


@contextmanager
def _explained(name: str) -> Iterator[tuple[str, str | None, str | None]]:
    """Gives the name's repository, revision and quantization, and makes any failure a clear error."""
    parsed = _NAME.fullmatch(name.strip())
    if parsed is None:
        raise tokenloom.ModelError(f"expected hf:owner/repo[@revision][:quant], got 'hf:{name}'")
    repo, revision, quant = parsed["repo"], parsed["revision"], parsed["quant"]
    try:
        yield repo, revision, quant
    except tokenloom.Error as error:
        raise tokenloom.ModelError(f"hf:{name}: {error}") from error
    except GatedRepoError as error:
        raise tokenloom.ModelError(f"{repo} is gated: accept its terms, then set HF_TOKEN") from error
    except RepositoryNotFoundError as error:
        raise tokenloom.ModelError(f"{repo} does not exist, or is private and needs HF_TOKEN") from error
    except RevisionNotFoundError as error:
        raise tokenloom.ModelError(f"{repo} has no branch, tag or commit {revision or 'main'}") from error
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise tokenloom.ModelError(f"cannot fetch hf:{name}: {type(error).__name__}: {reason}") from error


def _folder_of(repo: str, revision: str | None) -> Path:
    pinned = f"@{quote(revision, safe='')}" if revision else ""
    return Path(constants.HF_ASSETS_CACHE, "tokenloom", repo.replace("/", "--") + pinned).absolute()


def _remember(link: Path, paths: list[Path]) -> None:
    link.parent.mkdir(exist_ok=True)
    draft = link.with_suffix(".partial")
    draft.write_text(json.dumps({"files": [str(path.absolute()) for path in paths]}), "utf-8")
    draft.replace(link)


def _known(link: Path) -> Path | None:
    if not link.is_file():
        return None
    stored = json.loads(link.read_text(encoding="utf-8"))
    # A bare list is from a release that could take a draft head for the model.
    unchecked = isinstance(stored, list)
    paths = [Path(path) for path in (stored if unchecked else stored["files"])]
    if unchecked and is_draft_head(paths[0].name):
        return None
    return paths[0] if all(path.is_file() for path in paths) else None


def _obtain(repository: Repository, quant: str | None, folder: Path) -> list[Path]:
    heads_will_do = not (repository.offline or repository.has_checkpoint)
    models = candidates(gguf_models(repository.files), quant, heads_will_do=heads_will_do)
    if chosen := choose(models, quant):
        return [repository.download(file) for file in chosen]
    if repository.has_checkpoint and (not models or str(quant).lower() == UNQUANTIZED):
        from .conversions import converted

        return [converted(repository, quant, folder)]
    place = "the Hub is out of reach, and the cache" if repository.offline else "the repository"
    if not models:
        raise tokenloom.ModelError(f"{place} has neither a model's GGUF nor a Transformers checkpoint")
    problem = f"no GGUF is {quant}" if quant else "name a quantization after a colon"
    offered = "offline, the cache has" if repository.offline else "available"
    raise tokenloom.ModelError(f"{problem}; {offered}: {', '.join(models)}")
