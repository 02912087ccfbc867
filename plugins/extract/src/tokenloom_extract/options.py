import datetime
from typing import Any, Literal

import tokenloom


class ExtractOptions(tokenloom.Options):
    instructions: str | None = tokenloom.option(None, "what the texts are, and anything else the model needs")
    examples: tuple[tuple[str, Any], ...] = tokenloom.option(
        (), "pairs of a text and its values, as the text spells them", flags=[]
    )
    date_order: Literal["DMY", "MDY", "YMD"] | None = tokenloom.option(
        None, "how to read a date such as 03/04/2026; without it, such a date is flagged"
    )
    decimal_mark: Literal[".", ","] | None = tokenloom.option(
        None, "how to read a number such as 1,250; without it, such a number is flagged"
    )
    languages: tokenloom.Texts = tokenloom.option(
        ("en",), "the languages of dates and number words, as codes such as de", min_length=1, max_length=16
    )
    today: datetime.date | None = tokenloom.option(
        None, "the day from which 'tomorrow' or '14 March' is counted; without it, such a date is flagged"
    )
    min_confidence: float = tokenloom.option(
        0.0, "leave out optional values that are less sure than this", ge=0, le=1
    )
    piece_tokens: int = tokenloom.option(1024, "a longer text is read in overlapping pieces", ge=32)
