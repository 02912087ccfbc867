"""Numbers that are spelled out, in words or in CJK numerals."""

import unicodedata
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache
from importlib import import_module

import regex
from number_parser import parse_number, parse_ordinal  # type: ignore[import-untyped]
from number_parser.parser import SUPPORTED_LANGUAGES  # type: ignore[import-untyped]

from . import locales
from .document import WORD, Document

NUMERALS = "〇零一二两兩三四五六七八九十百千万萬亿億兆壹贰叁肆伍陆柒捌玖拾佰仟"
HANGUL_SCALES = "십백천만억조"
_WORTH = dict(zip("两兩兆" + HANGUL_SCALES, (2, 2, 10**12, 10, 100, 1000, 10**4, 10**8, 10**12), strict=True))
_MOST_WORDS = 24

_WORD = regex.compile(WORD)
_LEAD = regex.compile(r"(?ri)\b(?:(?P<half>half(?: an?)?[ -])|(?P<quarter>(?:a )?quarter (?:of )?a )|an? )")
_HALF = regex.compile(r"(?i) and a half\b(?: (?P<scale>\p{L}+))?")
# Fractions, which number-parser does not read.
_PART_BEFORE = regex.compile(r"(?ri)\b(?:सा(?:\u095d|ढ\u093c?)े|सवा|पौने|point|punto|coma)[ -]")
_PART_AFTER = regex.compile(
    r"(?i)[ -](?:half|halves|quarters?|thirds?|\p{L}+(?<!mon|pa|clo|leng|dea|bir|ba|mou|boo)ths"
    r"|and an? (?:quarter|third)|y medi[oa]"
    r"|coma|punto|с половиной|з половиною|цел[аы]\p{L}+|o'clock)\b"
)


def cjk_number(phrase: str) -> Decimal | None:
    """Reads 三百五十, 二〇二六 and 1億2000万."""
    # In 三万五, the last digit may count thousands or ones.
    if regex.search(r"[百千万萬亿億][1-9一二三四五六七八九]$", phrase):
        return None
    if regex.search(rf"[.点][十百千万萬亿億兆拾佰仟{HANGUL_SCALES}]", phrase):
        return None
    parts: list[tuple[Decimal, int]] = []
    digits = ""
    for character in phrase.replace(",", "").replace("点", "."):
        worth = 0 if character == "." else _WORTH.get(character) or int(unicodedata.numeric(character, 0))
        if worth < 10:
            digits += "." if character == "." else str(worth)
            continue
        if digits.count(".") > 1 or not (
            digits or parts or worth == 10 or (len(phrase) > 1 and worth < 10**4)
        ):
            return None
        amount = Decimal(digits or 0)
        while parts and parts[-1][1] <= worth:
            if parts[-1][1] == worth:
                return None
            amount += parts.pop()[0]
        parts.append(((amount if amount or digits else Decimal(1)) * worth, worth))
        digits = ""
    if digits.count(".") > 1:
        return None
    return plain(sum((amount for amount, _ in parts), Decimal(digits or 0))) if parts else Decimal(digits)


def plain(number: Decimal) -> Decimal:
    """Without the places that scaling has left over."""
    return Decimal(format(number.normalize(), "f"))


@lru_cache(maxsize=4096)
def spelled(phrase: str, language: str) -> int | None:
    """The value of a phrase that is made of number words."""
    if language not in SUPPORTED_LANGUAGES or not all(
        word in _vocabulary(language) for word in phrase.split()
    ):
        return None
    number: int | None = parse_number(phrase, language)
    return number if number is not None and number < 10**24 else None


@cache
def _vocabulary(language: str) -> dict[str, int | None]:
    """Joining words have no value. The library's own lookup drops vowel signs, and takes other words too."""
    info = import_module(f"number_parser.data.{language}").info
    groups = [group for group in info.values() if isinstance(group, dict)]
    words = {locales.key(word): value for group in groups for word, value in group.items()}
    bare = {
        regex.sub("\u0301", "", unicodedata.normalize("NFD", word)): value for word, value in words.items()
    }
    return {**dict.fromkeys(info["SKIP_TOKENS"]), **bare, **words}


def number_words(document: Document, text: str) -> Iterator[tuple[int, int, Decimal]]:
    """Each run of number words. Runs of different languages may overlap."""
    words = [(match, locales.key(match[0])) for match in _WORD.finditer(text)]
    for language in SUPPORTED_LANGUAGES:
        if language in ("en", "es") and document.languages and language not in document.languages:
            continue
        vocabulary = _vocabulary(language)
        runs: list[list[tuple[regex.Match[str], str]]] = []
        for match, word in words:
            if word in vocabulary or (language == "en" and word in ("point", "dozen")):
                if runs and regex.fullmatch(r"[ \u00a0\n-]", text[runs[-1][-1][0].end() : match.start()]):
                    runs[-1].append((match, word))
                elif vocabulary.get(word, word == "dozen" or None) is not None:
                    runs.append([(match, word)])
        for run in runs:
            # "once" and "dos" are Spanish only where the text is.
            is_doubtful = language == "es" and not document.languages and len(run) == 1 < len(words)
            if len(run) <= _MOST_WORDS and not is_doubtful:
                yield from _read_run(text, run, language)


def _read_run(
    text: str, run: list[tuple[regex.Match[str], str]], language: str
) -> Iterator[tuple[int, int, Decimal]]:
    vocabulary = _vocabulary(language)
    while run and vocabulary.get(run[-1][1]) is None and run[-1][1] != "dozen":
        run = run[:-1]
    if not run:
        return
    start, end, words = run[0][0].start(), run[-1][0].end(), [word for _, word in run]
    share = Decimal(1)
    if (vocabulary.get(words[0]) or 0) >= 1000 and text[max(start - 2, 0) : start].rstrip().isdigit():
        return
    if language != "es" and (
        words[0] == "dozen" or vocabulary.get(words[0]) in (100, *(10**n for n in range(3, 22)))
    ):
        if language == "en" and (lead := _LEAD.match(text, max(start - 20, 0), start)):
            start, words = lead.start(), ["one", *words]
            share /= 2 if lead["half"] else 4 if lead["quarter"] else 1
        elif language == "en" or vocabulary[words[0]] > 1000:  # type: ignore[operator]
            return
    number = _english(words) if language == "en" else spelled(" ".join(words), language)
    if number is None:
        # "between five and ten"
        if joints := [index for index, (_, word) in enumerate(run) if vocabulary.get(word, 0) is None]:
            yield from _read_run(text, run[: joints[-1]], language)
            yield from _read_run(text, run[joints[-1] + 1 :], language)
        return
    value, end = with_half(text, end, number * share)
    following = regex.compile(rf"-({WORD})").match(text, end)
    is_ordinal = (
        following and language == "en" and len(following[1]) < 12 and parse_ordinal(following[1], "en")
    )
    if not (is_ordinal or _PART_BEFORE.match(text, max(start - 9, 0), start) or _PART_AFTER.match(text, end)):
        yield start, end, plain(value)


def with_half(text: str, end: int, number: Decimal) -> tuple[Decimal, int]:
    """Takes in a following "and a half", with its scale."""
    if not (half := _HALF.match(text, end)):
        return number, end
    scale = 12 if half["scale"] == "dozen" else _vocabulary("en").get((half["scale"] or "").lower()) or 0
    if scale == 12 or scale >= 100:
        return plain((number + Decimal("0.5")) * scale), half.end()
    # In "a million and a half", the half is of the scale.
    unit = 10 ** (number.adjusted() // 3 * 3) if number >= 1000 and not number % 1000 else 1
    return number + Decimal(unit) / 2, end + len(" and a half")


def _english(words: list[str]) -> Decimal | None:
    scale = 1
    if words[-1] == "dozen":
        words, scale = words[:-1], 12
    whole, _, places = " ".join(words).partition(" point ")
    digits = [spelled(word, "en") for word in places.split()]
    if len(digits) > 1 and (digits[-1] or 0) >= 1000:
        scale = digits.pop() or 1
    if (number := spelled(whole, "en")) is None or any(digit is None or digit > 9 for digit in digits):
        return None
    return Decimal(f"{number}.{''.join(map(str, digits))}") * scale
