"""One commit of a repository: on the Hub, or what Hugging Face's cache has of it if the Hub is away."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import TypeVar

import huggingface_hub
from huggingface_hub import constants
from huggingface_hub.errors import CacheNotFound, HfHubHTTPError, LocalEntryNotFoundError

import tokenloom

# A checkpoint has one of these, or an index of its shards.
WEIGHTS = ("model.safetensors", "pytorch_model.bin")

Found = TypeVar("Found")


class OutOfReachError(tokenloom.ModelError):
    pass


@dataclass
class Repository:
    name: str
    commit: str
    """Every file comes from it, even if the branch moves meanwhile."""
    files: list[str]
    offline: bool = False

    @property
    def has_checkpoint(self) -> bool:
        return any(file.removesuffix(".index.json") in WEIGHTS for file in self.files)

    def download(self, file: str) -> Path:
        try:
            path = huggingface_hub.hf_hub_download(
                self.name, file, revision=self.commit, local_files_only=self.offline
            )
        except (LocalEntryNotFoundError, HfHubHTTPError) as error:
            if isinstance(error, LocalEntryNotFoundError) or _is_outage(error):
                raise OutOfReachError(f"{file} is not in the cache, and the Hub is out of reach") from error
            raise
        return Path(path)


def from_repository(name: str, revision: str | None, obtain: Callable[[Repository], Found]) -> Found:
    """Runs `obtain` on the Hub, or on the cache if the Hub is away at the start or midway."""
    revision = revision or "main"
    try:
        repository = _on_hub(name, revision)
        found = obtain(repository)
    except OutOfReachError:
        if cached := _in_cache(name, revision):
            return obtain(cached)
        raise
    if revision != repository.commit:
        _store_ref(repository, revision)
    return found


def origin_of(path: Path) -> tuple[str, str] | None:
    """The commit of a downloaded file, and its name in the repository."""
    for folder in path.parents:
        if folder.parent.name == "snapshots" and folder.parents[1].name.startswith("models--"):
            return folder.name, path.relative_to(folder).as_posix()
    return None


def _on_hub(name: str, revision: str) -> Repository:
    try:
        commit = str(huggingface_hub.model_info(name, revision=revision).sha)
        return Repository(name, commit, huggingface_hub.list_repo_files(name, revision=commit))
    # The errors of a failed connection differ with huggingface_hub's HTTP library.
    except Exception as error:
        if isinstance(error, HfHubHTTPError) and not _is_outage(error):
            raise
        reason = str(error).strip().partition("\n")[0]
        raise OutOfReachError(f"it is not in the cache, and the Hub is out of reach: {reason}") from error


def _is_outage(error: HfHubHTTPError) -> bool:
    status = error.response.status_code
    return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


def _in_cache(name: str, revision: str) -> Repository | None:
    try:
        repos = huggingface_hub.scan_cache_dir().repos
    except CacheNotFound:
        return None
    for repo in repos:
        for each in repo.revisions if (repo.repo_type, repo.repo_id) == ("model", name) else ():
            if revision in {each.commit_hash, *each.refs} and each.files:
                files = (file.file_path.relative_to(each.snapshot_path).as_posix() for file in each.files)
                return Repository(name, each.commit_hash, sorted(files), offline=True)
    return None


def _store_ref(repository: Repository, revision: str) -> None:
    """A download by commit leaves no note of its branch, by which the cache is searched offline."""
    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.name.replace('/', '--')}")
    ref, draft = folder / "refs" / revision, folder / f"ref-{os.getpid()}.partial"
    # The cache may be read-only.
    with suppress(OSError):
        if (folder / "snapshots" / repository.commit).is_dir():
            ref.parent.mkdir(parents=True, exist_ok=True)
            draft.write_text(repository.commit, "utf-8")
            draft.replace(ref)
