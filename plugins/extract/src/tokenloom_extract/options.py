from typing import Any

import tokenloom
from tokenloom_values import Conventions


class ExtractOptions(Conventions):
    instructions: str | None = tokenloom.option(None, "what the texts are, and anything else the model needs")
    examples: tuple[tuple[str, Any], ...] = tokenloom.option(
        (), "pairs of a text and its values, as the text spells them", flags=[]
    )
    min_confidence: float = tokenloom.option(
        0.0, "leave out optional values that are less sure than this", ge=0, le=1
    )
    piece_tokens: int = tokenloom.option(2048, "a longer text is read in overlapping pieces", ge=32)
