"""What Babel and dateparser know of languages and countries."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import regex
from babel import Locale, localedata
from babel.core import get_global
from dateparser.data import language_order  # type: ignore[import-untyped]

LANGUAGES: tuple[str, ...] = tuple(language_order)
COMMON = (*LANGUAGES[:42], "ms")
"""The most written languages, whose words are tried on a text that does not show its own."""

Table = dict[str, set[int]]
"""From a word to its meanings."""


def key(word: str) -> str:
    return unicodedata.normalize("NFC", " ".join(word.lower().split())).rstrip(".॰׳")


def table(pairs: Iterable[tuple[str, int]]) -> Table:
    meanings: Table = defaultdict(set)
    for word, meaning in pairs:
        meanings[key(word)].add(meaning)
    return dict(meanings)


def any_of(words: Iterable[str]) -> str:
    return "|".join(regex.escape(word, literal_spaces=True) for word in sorted(words, key=len, reverse=True))


def phrases(language: str) -> dict[str, Any]:
    return dict(import_module(f"dateparser.data.date_translation_data.{language}").info)


@cache
def cldr(name: str) -> Locale:
    name = name.replace("-", "_")
    return Locale.parse(name if localedata.exists(name) else "en")


@lru_cache(maxsize=256)
def calendar_words(part: str, languages: tuple[str, ...]) -> Table:
    """The names of "months", from 1, or of "days", from 0 for Monday."""

    def pairs() -> Iterator[tuple[str, int]]:
        for language in languages:
            for number, name in getattr(cldr("en"), part)["format"]["wide"].items():
                yield from ((word, number) for word in phrases(language).get(name.lower(), ()))
            # Loading every locale would take seconds.
            if language in COMMON or len(languages) < len(COMMON):
                for widths in getattr(cldr(language), part).values():
                    for width in ("wide", "abbreviated"):
                        yield from ((word, number) for number, word in widths[width].items())

    return table((word, number) for word, number in pairs() if len(key(word)) > 2 or not word.isascii())


@lru_cache(maxsize=256)
def scale_words(languages: tuple[str, ...]) -> Table:
    """Words such as "million", with their powers of ten."""
    return table(
        (match[2].replace("'", ""), len(size) - len(match[1]))
        for language in languages
        for width in ("short", "long")
        for patterns in cldr(language).compact_decimal_formats[width].values()
        for size, pattern in patterns.items()
        if (match := regex.fullmatch(r"(0+)\s?([^0;]+)", pattern.pattern.replace("\u200f", "")))
    )


@cache
def date_fillers() -> set[str]:
    """The words between the parts of a date, such as "de"."""
    patterns = " ".join(cldr(language).date_formats["long"].pattern for language in COMMON)
    words = regex.findall(r"\p{L}+", " ".join(regex.findall(r"'(.*?)'", patterns)))
    return {"of", "the", "ค.ศ", *words}


@lru_cache(maxsize=256)
def day_periods(languages: tuple[str, ...]) -> Table:
    """Words such as "pm" and "in the evening", with the hours that they cover."""

    def pairs() -> Iterator[tuple[str, int]]:
        for locale in map(cldr, languages):
            hours = {"am": range(12), "pm": range(12, 24)}
            for name, (rule, *_) in locale.day_period_rules.get(None, {}).items():
                if "from" in rule:
                    # People stretch these periods, and the night always runs past midnight.
                    first, last = rule["from"] // 3600, rule["before"] // 3600
                    length = 11 if name == "night1" and first > 12 else (last - first) % 24
                    hours[name] = (
                        range(first - 1, first + length + 1) if length < 11 else range(first, first + 12)
                    )
            for width in ("wide", "abbreviated"):
                for name, word in locale.day_periods["format"][width].items():
                    yield from ((word, hour % 24) for hour in hours.get(name, ()))

    return table(pairs())


def names_of_utc() -> set[str]:
    zones = [cldr(language).time_zones.get("Etc/UTC", {}) for language in COMMON]
    return {zone[width]["standard"] for zone in zones for width in ("short", "long") if width in zone}


def date_order(locale: Locale) -> str:
    return "".join(dict.fromkeys(regex.findall("[DMY]", locale.date_formats["short"].pattern.upper())))


def number_symbol(locale: Locale, name: str) -> str:
    return str(locale.number_symbols["latn"][name])


@cache
def countries() -> dict[str, set[str]]:
    """From each sign and code of a currency in use to the countries that use it."""
    found = defaultdict(set, {"Rs": {"IN", "LK", "PK"}, "Fr": {"CH"}})
    for country, currencies in get_global("territory_currencies").items():
        writers = [cldr(language) for language in ("en", *_main_language(country)) if language in COMMON]
        for code in (code for code, _, until, is_tender in currencies if is_tender and not until):
            for sign in (code, *(locale.currency_symbols.get(code, code) for locale in writers)):
                if not regex.fullmatch(r"\p{L}", sign := sign.strip(".\u200f")):
                    found[sign].add(country)
    return dict(found)


def locales_in(country: str, languages: Iterable[str] = ()) -> list[Locale]:
    """Those of the given languages, or else of English and the country's main language."""
    names = [f"{language}_{country}" for language in languages or ("en", *_main_language(country))]
    return [cldr(name) for name in names if localedata.exists(name)]


def _main_language(country: str) -> list[str]:
    spoken = get_global("territory_languages").get(country, {})
    return sorted(spoken, key=lambda language: -spoken[language]["population_percent"])[:1]
