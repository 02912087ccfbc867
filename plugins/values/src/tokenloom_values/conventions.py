import datetime
from typing import Literal

from pydantic import field_validator

import tokenloom


class Conventions(tokenloom.Options):
    """How a text writes its values. What is not given is found from the text."""

    date_order: Literal["DMY", "MDY", "YMD"] | None = tokenloom.option(
        None, "how to read a date such as 03/04/2026; without it, the text's own evidence decides"
    )
    decimal_mark: Literal[".", ","] | None = tokenloom.option(
        None, "how to read a number such as 1,250; without it, the text's own evidence decides"
    )
    languages: tokenloom.Texts = tokenloom.option(
        (), "the languages of dates and number words, as codes such as de", max_length=16
    )
    today: datetime.date | None = tokenloom.option(
        None, "the day from which 'tomorrow' or '14 March' is counted; without it, such a date is flagged"
    )

    @field_validator("languages")
    @classmethod
    def _are_known(cls, languages: tuple[str, ...]) -> tuple[str, ...]:
        for language in languages:
            from .locales import LANGUAGES

            if language not in LANGUAGES:
                raise ValueError(tokenloom.kit.unknown_name("language", language, LANGUAGES))
        return languages
