"""A text in plain characters, and what it shows of its language and country."""

import unicodedata
from bisect import bisect_left, bisect_right
from functools import cache, cached_property
from typing import Any

import regex
from babel import Locale

from . import locales
from .conventions import Conventions

TIGHT = "\u00a0"
"""Stands for every space that is meant to hold its neighbours together."""
BLANK = "\ue000"
"""Stands in for characters that have been read already."""
WORD = r"\p{L}[\p{L}\p{M}]*+"
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー"
RANGE = r"(?:[-–—~〜&]|to|through|until|till|and|or|bis|und|au|al|et)"
CURRENCY = (
    rf"(?:(?<!\p{{L}})(?:\p{{Lu}}{{0,3}}\p{{Sc}}(?:\p{{Lu}}{{2}}\b)?"
    rf"|(?:{locales.any_of(sign for sign in locales.countries() if sign.isalpha())})(?!\p{{L}})\.??)"
    r"|\p{Sc})"
)

_INVISIBLE = regex.compile(r"[\p{Cf}]")
_VARIANT = regex.compile(r"[[\p{Nd}\p{Zs}！-～]--[ -~，]]|[‐‑‒’٬\r\ue000]|(?<=\d)，(?=\d{3}(?!\d))", regex.V1)
_PLAIN = dict(zip("‐‑‒’٬\r\ue000\u00a0\u2007\u2009\u202f", "--–''\n?" + TIGHT * 4, strict=True))
_PRICE = regex.compile(
    r"(?P<sign>\p{Lu}{0,3}\p{Sc})|(?<!\p{L})(?P<sign>\p{L}{2,3})[.):]{0,2}\s{0,2}-?\d[\d,.']{0,20}[.,]\d\d(?!\d)"
    r"|[.,]\d\d\s?(?P<sign>\p{Lu}{3}|(?![a-zA-Z]+\b)\p{L}{2,3})\b|\b(?P<sign>\p{Lu}{3})\s?\d|\((?P<sign>\p{L}{2,3})\)"
)
_ALSO_WORDS = {
    "ALL",
    "AMD",
    "BAM",
    "BOB",
    "COP",
    "CUP",
    "GEL",
    "KGS",
    "MAD",
    "MOP",
    "PEN",
    "PHP",
    "RUB",
    "TOP",
    "TRY",
}
_SAMPLE, _FEWEST_LETTERS, _FIRM = 20_000, 12, 0.9


class Document:
    def __init__(self, text: str, conventions: Conventions) -> None:
        self.conventions = conventions
        text = text.replace("\r\n", "\u200b\n")
        self._dropped = [match.start() - count for count, match in enumerate(_INVISIBLE.finditer(text))]
        self.text = _VARIANT.sub(lambda match: _plain(match[0]), _INVISIBLE.sub("", text))

    def place(self, start: int, end: int) -> tuple[int, int]:
        """Where a run of the plain text stands in the original."""
        return start + bisect_right(self._dropped, start), end + bisect_left(self._dropped, end)

    @cached_property
    def languages(self) -> tuple[str, ...]:
        """Empty unless they are given or beyond doubt."""
        if self.conventions.languages:
            return self.conventions.languages
        # Each word counts once, or a table's repeated unit would outweigh the prose.
        words = " ".join(dict.fromkeys(regex.findall(rf"\p{{L}}{WORD}", self.text[:_SAMPLE].lower())))
        if len(words) < _FEWEST_LETTERS:
            return ()
        language, chance = _identifier().classify(words)
        language = {"no": "nb", "tl": "fil"}.get(language, language)
        return (language,) if chance >= _FIRM and language in locales.LANGUAGES else ()

    @cached_property
    def countries(self) -> list[set[str]]:
        """For each currency that the text names, the countries that use it."""
        signs = {match["sign"] for match in _PRICE.finditer(self.text)} - _ALSO_WORDS
        known = locales.countries()
        return [users for sign in signs if (users := known.get(sign) or known.get(sign[-1]))]

    @cached_property
    def locales(self) -> list[Locale]:
        """The main locale of each language, and its variants in the countries of the text's currencies."""
        if not self.languages:
            return []
        countries = set().union(*self.countries)
        variants = [locale for country in countries for locale in locales.locales_in(country, self.languages)]
        return [*map(locales.cldr, self.languages), *variants]

    @cached_property
    def date_orders_of_money(self) -> set[str]:
        countries = set().union(*self.countries)
        return {locales.date_order(locale) for country in countries for locale in locales.locales_in(country)}

    def number_symbols(self, name: str) -> set[str]:
        return {locales.number_symbol(locale, name) for locale in self.locales}


def blanked(text: str, spans: list[tuple[int, int]]) -> str:
    characters = list(text)
    for start, end in spans:
        characters[start:end] = BLANK * (end - start)
    return "".join(characters)


def _plain(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    plain = _PLAIN.get(character) or unicodedata.normalize("NFKC", character)
    # The regex module may know digits that are newer than Python's tables.
    return plain if len(plain) == 1 and not regex.match(r"\d", plain) else "?"


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    # Dialects without data of their own would only take certainty from their neighbours.
    identifier.set_languages(sorted({*locales.LANGUAGES, "no", "tl"}.intersection(identifier.nb_classes)))
    return identifier
