from collections.abc import Callable
from pathlib import Path

import tokenloom


def _hugging_face(name: str) -> Path:
    """hf:owner/repo[@revision][:quant], a GGUF from the Hugging Face Hub or a checkpoint converted to one."""
    from .fetch import fetch

    return fetch(name)


@tokenloom.hookimpl
def tokenloom_model_sources() -> dict[str, Callable[[str], Path]]:
    return {"hf": _hugging_face}
