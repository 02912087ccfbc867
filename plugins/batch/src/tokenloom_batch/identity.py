"""How to tell one job from another. Stored records hold these hashes, so their recipe must not change."""

import hashlib
import json
import os
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError, TypeAdapter

import tokenloom

# These size and place a model. The other load options, such as `rope_scale`, change what it writes.
_PLACEMENT = {
    *("n_ctx", "n_threads", "n_threads_batch", "n_batch", "n_parallel", "n_rollback", "cache_ram"),
    *("flash_attn", "swa_full", "load_mode", "fit", "fit_margin", "fit_min_ctx", "n_gpu_layers"),
    *("devices", "split_mode", "main_gpu", "tensor_split", "override_tensor", "load_mtp", "kernels"),
}
# Stages' fields that the first release lacked. At these values they are left out, so that its jobs resume.
_ADDED_LATER = {("Penalties", "prompt"): True, ("Dry", "prompt"): True}
_MODEL_SAMPLES, _SAMPLE_BYTES = 64, 2**14


def described(
    settings: Mapping[str, Any], load: Mapping[str, Any], registry: tokenloom.Registry
) -> dict[str, Any]:
    """All that shapes a record, as JSON data that is the same for flags and for keywords."""
    loading = tokenloom.LoadOptions(**load).model_dump(exclude_defaults=True, exclude=_PLACEMENT)
    # These change the speed and never the answer, so a job may be resumed with others.
    speed = {"drafter", "fuse", *drafting_options(registry)}
    shaping = {name: value for name, value in {**loading, **settings}.items() if name not in speed}
    try:
        data: dict[str, Any] = json.loads(json.dumps(dict(sorted(shaping.items())), default=_describe))
    except (TypeError, ValueError, RecursionError, PydanticUserError) as error:
        raise tokenloom.OptionError(f"the job's settings cannot be recorded for resuming: {error}") from None
    return data


def drafting_options(registry: tokenloom.Registry) -> set[str]:
    groups = registry.all("request_options").values()
    return {name for group in groups for name in group.fields_serving("drafter")}


def is_known_by_text(option: str) -> bool:
    """Stored jobs know an option of such a name by its file's text, and any other by its value."""
    return option.endswith("_file")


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
    if tokenloom.kit.is_python_type(value):
        return {"type": TypeAdapter(value).json_schema()}
    if isinstance(value, BaseModel):
        name = type(value).__qualname__
        return {name: {key: each for key, each in value if _ADDED_LATER.get((name, key), ...) is not each}}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, tokenloom.Grammar):
        raise TypeError("give a grammar's text, schema or type, and not a compiled one")
    if callable(value):
        return getattr(value, "__qualname__", type(value).__qualname__)
    if isinstance(value, Path | bytes | date):
        return str(value)
    return {type(value).__qualname__: vars(value)}
