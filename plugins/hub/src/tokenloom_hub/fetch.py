"""From `owner/repo[@revision][:quant]` to a local GGUF. A name that was resolved once needs no network.

Environment:
    HF_HOME: Hugging Face's folder, by default `~/.cache/huggingface`. Downloads go to its `hub/`, and
        converted models and resolved names to its `assets/tokenloom/`.
    HF_HUB_CACHE: Replaces `HF_HOME/hub`.
    HF_ASSETS_CACHE: Replaces `HF_HOME/assets`.
    HF_TOKEN: The access token for gated and private repositories.
    HF_ENDPOINT: The address of a mirror of the Hub.
    HF_HUB_OFFLINE: With `1`, an `hf:` name is resolved among the cached files. That also happens with no
        connection, and when the Hub answers 408, 429 or 5xx.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError

import tokenloom

from .choose import UNQUANTIZED, candidates, choose, choose_projector, gguf_models, is_draft_head
from .repository import OutOfReachError, Repository, from_repository, origin_of
from .steps import locked

_NAME = re.compile(
    r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?:@(?P<revision>\w(?:[\w/+-]|\.(?!\.))*))?(?::(?P<quant>[\w./-]+))?",
    re.ASCII,
)


def fetch(name: str) -> Path:
    with _explained(name) as (repo, revision, quant):
        folder = _folder_of(repo, revision)
        link = _link(folder, quant)

        def obtain(repository: Repository) -> Path:
            with locked(folder):
                paths = _obtain(repository, quant, folder)
                # The cache may hold only some of the files, so a choice among them is not kept.
                if not repository.offline or paths[0].parent == folder:
                    _remember(link, paths)
            return paths[0]

        return _known(link) or from_repository(repo, revision, obtain)


def fetch_projector(name: str) -> Path | None:
    """It does not fetch the model, since `--mmproj` may name a repository for a local one."""
    with _explained(name) as (repo, revision, quant):
        folder = _folder_of(repo, revision)
        link, converted_link = _link(folder, quant, "+projector"), folder / "resolved" / "+projector"
        if known := _known(link):
            return known
        # Releases also linked a downloaded projector there, which may be another model's.
        if (known := _known(converted_link)) and known.parent == folder:
            return known
        origin = origin_of(model) if (model := _known(_link(folder, quant))) else None

        def obtain(repository: Repository) -> Path | None:
            model = origin[1] if origin else _model_meant(repository, quant)
            with locked(folder):
                if file := choose_projector(repository.files, model):
                    path = repository.download(file)
                    if not repository.offline:
                        _remember(link, [path])
                    return path
                from .conversions import converted_projector

                if made := converted_projector(repository, folder) if repository.has_checkpoint else None:
                    _remember(converted_link, [made])
                return made

        # The model's own commit comes first. It may be gone, or older than the repository's projector.
        with suppress(RevisionNotFoundError, OutOfReachError):
            if origin and (found := from_repository(repo, origin[0], obtain)):
                return found
        return from_repository(repo, revision, obtain)


def _model_meant(repository: Repository, quant: str | None) -> str:
    """Its file, or else words that describe it."""
    if quant and quant in repository.files:
        return quant
    chosen = None
    with suppress(tokenloom.ModelError):
        chosen = choose(candidates(gguf_models(repository.files), quant, heads_will_do=False), quant)
    return chosen[0] if chosen else quant or repository.name.partition("/")[2]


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


def _link(folder: Path, quant: str | None, ending: str = "") -> Path:
    return folder / "resolved" / ((quant or "default").lower().replace("/", "--").replace(".", "_") + ending)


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
    # A release could take shards from two commits, which then lie in two folders.
    return paths[0] if all(path.is_file() and path.parent == paths[0].parent for path in paths) else None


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
