import datetime
from typing import Literal

from pydantic import field_validator

import tokenloom


class Conventions(tokenloom.Options):
    """How a text writes its values. What is not given is found from the text.

    The first evidence that applies decides:

    - `languages`: the words of the first 20,000 characters, if py3langid is at least 90% sure of one
      language. English is always understood. Without a language, month and scale names are read where they
      cannot be English words: `5 ago 2019` is a date, and `5 ago` is not.
    - `decimal_mark`: unambiguous numbers, if over three quarters agree. Then, only for a group mark:
      `$1,250`, `1,250` in a language such as English, or `1.250` in one such as German if the text names a
      currency.
    - `date_order`: a weekday beside the date; unambiguous dates with the same separator; dots, which mean day
      first; the language, unless it is English; currencies whose countries all write the day first, such as
      `£` and `CHF`. The euro decides with a note, and `$` never does. A date that fits only another order
      than the given one gets a note.
    - `today`: for a missing year, the text's full dates if they agree, and else the present day. Both get a
      note. A date crosses New Year where that is near: counted from December, `5 January` is in the next
      year.

    Without evidence for a mark or an order, or where that for an order conflicts, a `Mention` has a `rival`.
    """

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
        None, "the day from which 'tomorrow' or '14 March' is counted; without it, such a date gets a note"
    )

    @field_validator("languages")
    @classmethod
    def _are_known(cls, languages: tuple[str, ...]) -> tuple[str, ...]:
        for language in languages:
            from .locales import LANGUAGES

            if language not in LANGUAGES:
                raise ValueError(tokenloom.kit.unknown_name("language", language, LANGUAGES))
        return languages
