import os
from pathlib import Path
from typing import Any

from pydantic import field_validator

import tokenloom
from tokenloom_values import Conventions


class ExtractOptions(Conventions):
    """The keywords of `extract`, `learn`, `evaluate` and their kin, with those of `Conventions`."""

    instructions: str | None = tokenloom.option(None, "what the texts are, and anything else the model needs")
    examples: tuple[tuple[str, Any], ...] = tokenloom.option(
        (), "pairs of a text and its values, as the text spells them; a field left out is absent", flags=[]
    )
    min_confidence: float = tokenloom.option(
        0.0, "leave out optional values that are less sure than this; under 0.27 they always are", ge=0, le=1
    )
    piece_tokens: int = tokenloom.option(
        2048, "a longer text is read in overlapping pieces; less if the context is small", ge=32
    )
    learned: Any = tokenloom.option(None, "what `learn` gave, or its file", local=True)
    cache: Path | None = tokenloom.option(
        None,
        "a file that keeps what the model made of each text, for later calls; it holds parts of them",
        flags=[],
    )

    @field_validator("learned")
    @classmethod
    def _is_learned(cls, given: Any) -> Any:
        if not isinstance(given, str | os.PathLike | None) and not hasattr(given, "knowledge_for"):
            raise ValueError("expected what learn gave, or the path of its file")
        return given
