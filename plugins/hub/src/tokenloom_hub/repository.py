"""One revision of a repository: on the Hub, or what Hugging Face's cache has of it if the Hub is away."""

from pathlib import Path

import huggingface_hub
from huggingface_hub.errors import CacheNotFound, HfHubHTTPError, LocalEntryNotFoundError

import tokenloom

# A checkpoint has one of these, or an index of its shards.
WEIGHTS = ("model.safetensors", "pytorch_model.bin")


class Repository:
    def __init__(self, name: str, revision: str | None) -> None:
        self.name, self._revision = name, revision
        self.offline = False
        try:
            self.files = huggingface_hub.list_repo_files(name, revision=revision)
        except HfHubHTTPError:
            raise
        # The errors of a failed connection differ with huggingface_hub's HTTP library.
        except Exception:
            self.offline, self.files = True, self._cached_files()
            if not self.files:
                raise

    @property
    def has_checkpoint(self) -> bool:
        return any(file.removesuffix(".index.json") in WEIGHTS for file in self.files)

    def download(self, file: str) -> Path:
        try:
            path = huggingface_hub.hf_hub_download(
                self.name, file, revision=self._revision, local_files_only=self.offline
            )
        except LocalEntryNotFoundError as error:
            raise tokenloom.ModelError(f"{file} is not in the cache, and the Hub is out of reach") from error
        return Path(path)

    def _cached_files(self) -> list[str]:
        try:
            cache = huggingface_hub.scan_cache_dir()
        except CacheNotFound:
            return []
        return sorted(
            file.file_path.relative_to(revision.snapshot_path).as_posix()
            for repo in cache.repos
            if (repo.repo_type, repo.repo_id) == ("model", self.name)
            for revision in repo.revisions
            if (self._revision or "main") in {revision.commit_hash, *revision.refs}
            for file in revision.files
        )
