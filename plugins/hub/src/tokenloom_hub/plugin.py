from collections.abc import Callable
from pathlib import Path

import tokenloom


def _hugging_face(name: str) -> Path:
    """hf:owner/repo[@revision][:quant], a GGUF from the Hugging Face Hub or a checkpoint converted to one."""
    from .fetch import fetch

    return fetch(name)


def _hugging_face_projector(name: str) -> Path | None:
    """The projector that an hf: name's repository holds, or one converted from its checkpoint."""
    from .fetch import fetch_projector

    return fetch_projector(name)


@tokenloom.hookimpl
def tokenloom_projector_sources() -> dict[str, Callable[[str], Path | None]]:
    return {"hf": _hugging_face_projector}


@tokenloom.hookimpl
def tokenloom_model_sources() -> dict[str, Callable[[str], Path]]:
    return {"hf": _hugging_face}
