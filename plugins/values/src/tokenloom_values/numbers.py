"""Numbers: their digits, marks, scales and signs."""

import unicodedata
from collections import Counter
from decimal import Context, Decimal
from functools import cached_property

import regex

from . import locales
from .document import BLANK, CURRENCY, TIGHT, UNSPACED, WORD, Document
from .mentions import Mention
from .words import HANGUL_SCALES, NUMERALS, cjk_number, number_words, plain, with_half

_MOST_CHARACTERS = 60
_DOUBT = {0, 1}
_VULGAR = "¼-¾⅐-⅞"
_DIGITS = rf"\d++(?:[.,٫]\d++|['{TIGHT}]\d{{3}}(?!\d))*+"
_TOKEN = regex.compile(
    rf"(?P<cjk>(?:\d[\d.,]{{0,20}}+[{NUMERALS}{HANGUL_SCALES}]|[{NUMERALS}])"
    rf"(?:[\d{NUMERALS}{HANGUL_SCALES}]|[.,点](?=[\d{NUMERALS}])"
    rf"|(?<=[{HANGUL_SCALES}]) (?=\d+[{HANGUL_SCALES}]))*+)"
    rf"|(?:(?P<whole>\d++)[ {TIGHT}-]?)?(?:(?P<vulgar>[{_VULGAR}])"
    rf"|(?P<over>\d\d?)[/⁄](?P<under>\d\d?)(?![.,/]?\d))"
    rf"|(?P<digits>\d{{1,3}}(?: \d{{3}}(?!\d))++(?:[.,]\d++)*+|{_DIGITS}|(?<![\w.,)])\.{_DIGITS})"
    rf"(?:[eE](?P<power>[-+−]?\d\d?)(?!\w)"
    rf"| ?[×x] ?10(?:\^(?P<power>[-−]?\d\d?)|(?P<power>⁻?[⁰¹²³⁴-⁹]{{1,2}}))(?!\d)"
    rf"|(?<![.,]\d+)[€$£](?P<cents>\d\d)(?![.,]?\d|\p{{Sc}})|(?P<no_cents>[.,][-–—]{{1,2}})(?!\w))?"
)
_SHAPES = {
    mark: regex.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?P<group>[{group}' {TIGHT}])"
        r"(?:(?:\d{3}(?P=group))*|(?:\d\d(?P=group))*)\d{3})"
        rf"(?:[{mark}٫](?P<places>\d+))?"
    )
    for mark, group in (".,", ",.")
}
_POINT = str.maketrans(",٫", "..")
_SPACE = rf"[ {TIGHT}]?"
_LETTER = rf"[^\W\d_{UNSPACED}]"
_PIECE_BEFORE = regex.compile(r"(?r)\d[.,:/⁄^']|\d-\d+-|_")
_PIECE_AFTER = regex.compile(rf"[:⁄^']\d|(?<![.,]\d\d)/\d|-\d+-\d|_|[⁰¹²³⁴-⁹]|(?![x×]\d){_LETTER}++\d")
_CHAIN = regex.compile(r"(?<=\d-)[\d.,]+-\d")
_LETTERS_BEFORE = regex.compile(rf"(?r)(?P<digit>\d)?(?P<letters>{_LETTER}+)")
_MONEY_BEFORE = regex.compile(rf"(?r)(?<!\d{_SPACE}(?={CURRENCY}[ {TIGHT}-])){CURRENCY}{_SPACE}-?")
_MONEY_AFTER = regex.compile(rf"\.?{_SPACE}{CURRENCY}")
_SIGN = regex.compile(
    rf"(?r)(?:(?<![^\s(\[=:;,|*~≈<>{UNSPACED}])[-–−]|(?<![\d)]{_SPACE})−{_SPACE}|[负負]|マイナス"
    rf"|(?<![\d%]{_SPACE})\b(?i:minus|negative|menos|moins|минус|мінус) )(?:{CURRENCY}{_SPACE})?"
)
_SIGN_AFTER_MONEY = regex.compile(rf"(?<=(?<!\d{_SPACE}){CURRENCY})[-–](?:(?<!\p{{L}}.)|(?=\d+[.,']\d))")
_LOOSE_SIGN = regex.compile(rf"(?r)(?<=^|[\n\t]|: )[-–] (?:{CURRENCY}{_SPACE})?")
_TRAILING_SIGN = regex.compile(
    rf"(?:{_SPACE}{CURRENCY})?[-−](?![\w\p{{Sc}}{BLANK}-])|{_SPACE}(?P<credit>CR|Cr)\b"
)
_OPENING = regex.compile(rf"(?r)\({_SPACE}(?:{CURRENCY}{_SPACE})?")
_CLOSING = regex.compile(rf"(?:{_SPACE}(?:{CURRENCY}|\p{{L}}\.\p{{L}}\.))?{_SPACE}\)")
_CELL_END = regex.compile(rf"(?:{_SPACE}{CURRENCY})? *(?:[\t\n|]|\Z)")
_ACCOUNTING = regex.compile(r"\(\p{Sc}?\d+[.,]\d[\d.,]+\)")
_TAX_CLASS = regex.compile(r"\d[.,]\d\d ?[AC-JN-SU-Z] *$", regex.MULTILINE)
_SCALE = regex.compile(rf"(?P<gap>[ {TIGHT}\n-]?)(?P<word>{WORD})(?:[ {TIGHT}](?P<next>{WORD}))?(?![²³\d])")
_LINK = regex.compile(rf" ?(?:[-–~]|to|or|bis|à) ?{CURRENCY}?")
_RUPEES = regex.compile(r"(?r)(?:₹|Rs\.?|INR) ?")
_SHARE = regex.compile(r"(?:th)? (?:of|as|the)\b")
_LATER_AMOUNT = regex.compile(r"(?<![\d.,])(\d+(?: \d{3})*)[.,](\d\d)\b")
_ENGLISH_SCALES = {
    "hundred": 2,
    "lakh": 5,
    "lac": 5,
    "crore": 7,
    "mn": 6,
    "bn": 9,
    "tn": 12,
    "mio": 6,
    "mrd": 9,
}


class Numbers:
    def __init__(self, document: Document, text: str) -> None:
        """In `text`, the dates and times are blanked."""
        self._document, self._text = document, text
        self._tokens = [token for token in _TOKEN.finditer(text) if len(token[0]) <= _MOST_CHARACTERS]
        self._written = [
            token["digits"] for token in self._tokens if token["digits"] and self._is_free(token)
        ]

    def mentions(self) -> list[Mention]:
        """Their values are decimals."""
        found: list[Mention] = []
        for token in self._tokens:
            for part in self._parts(token):
                if self._is_free(part) and (mention := self._scaled(part)):
                    last = found[-1] if found else None
                    if last and self._continues(last, mention, part):
                        found[-1] = last._replace(end=mention.end, value=last.value + mention.value)
                        continue
                    if last and self._shares_scale(last, mention, part):
                        factor = mention.value / self._unscaled(part)[0]
                        found[-1] = last._replace(value=plain(last.value * factor))
                    found.append(mention)
        taken = bytearray(len(self._text))
        for mention in found:
            taken[mention.start : mention.end] = b"\1" * (mention.end - mention.start)
        for start, end, value in sorted(
            number_words(self._document, self._text), key=lambda run: run[0] - run[1]
        ):
            if not any(taken[start:end]):
                taken[start:end] = b"\1" * (end - start)
                found.append(Mention(start, end, value))
        return sorted(map(self._signed, found), key=lambda mention: mention[:2])

    def _before(self, pattern: regex.Pattern[str], position: int) -> regex.Match[str] | None:
        return pattern.match(self._text, max(position - 24, 0), position)

    def _is_free(self, token: regex.Match[str]) -> bool:
        """Not a piece of a code or of a longer figure."""
        text, (start, end) = self._text, token.span()
        if self._before(_PIECE_BEFORE, start) or _PIECE_AFTER.match(text, end) or _CHAIN.match(text, start):
            return False
        if token["cjk"] or not (glued := self._before(_LETTERS_BEFORE, start)):
            return True
        if glued["letters"] in "xX":
            return True
        is_amount = len(glued["letters"]) > 2 and regex.search(r"[.,]\d\d$", token[0])
        return not glued["digit"] and bool(is_amount or self._before(_MONEY_BEFORE, start))

    def _continues(self, last: Mention, mention: Mention, token: regex.Match[str]) -> bool:
        """As in "2 million 300 thousand"."""
        is_scaled = self._text[last.end : mention.start] == " " and not self._text[last.end - 1].isdigit()
        if not is_scaled or mention.end == token.end() or last.rival or mention.rival:
            return False
        return bool(1000 <= mention.value < 10 ** last.value.normalize().as_tuple().exponent)

    def _shares_scale(self, last: Mention, mention: Mention, token: regex.Match[str]) -> bool:
        """As in "2-3 million"."""
        if (
            mention.end == token.end()
            or last.rival
            or not _LINK.fullmatch(self._text, last.end, mention.start)
        ):
            return False
        return bool(self._text[last.end - 1].isdigit() and 0 < last.value < self._unscaled(token)[0])

    @cached_property
    def _decimal_mark(self) -> str | None:
        firm: Counter[str] = Counter()
        weak: Counter[str] = Counter()
        for digits in self._written:
            if len(readings := _readings(digits)) == 1:
                # A single place is as often a version or a heading.
                (weak if regex.fullmatch(r"\d+\.\d", digits) else firm).update(readings.keys())
        votes = firm or weak
        return next((mark for mark, other in (".,", ",.") if votes[mark] > 3 * votes[other]), None)

    @cached_property
    def _spaces_group(self) -> set[bool]:
        """What the document's sure numbers show."""
        shown = set()
        for digits in self._written:
            if TIGHT in digits or regex.search(r" 0\d\d", digits):
                shown.add(True)
            # Polish writes 1234,56 beside 12 345,60.
            elif regex.search(r"\d[.,']\d{3}[.,]\d|(?:\d{4}\.|\d{5},)\d\d$", digits):
                shown.add(False)
        return shown

    def _parts(self, token: regex.Match[str]) -> list[regex.Match[str]]:
        """Digits with plain spaces between them are one number, several, or may be either."""
        digits = token["digits"] or ""
        cuts = [token.start() + space.start() for space in regex.finditer(" (?!0)", digits)]
        if not cuts or self._before(_MONEY_BEFORE, token.start()) or self._before(_SIGN, token.start()):
            return [token]
        head, _, tail = digits.partition(" ")
        row = self._text[token.end() : token.end() + 60].partition("\n")[0]
        later = {Decimal(f"{whole.replace(' ', '')}.{cents}") for whole, cents in _LATER_AMOUNT.findall(row)}
        is_product = tail[0] != "0" and any(int(head) * price in later for price in _readings(tail).values())
        bounds = cuts[:1] if is_product else cuts
        spans = zip([token.start(), *(cut + 1 for cut in bounds)], [*bounds, token.end()], strict=True)
        parts = [part for span in spans if (part := _TOKEN.fullmatch(self._text, *span))]
        if is_product or head[0] == "0" or (self._spaces_group == {False} and " 0" not in digits):
            return parts
        if " 0" in digits or self._spaces_group == {True}:
            return [token]
        groups = self._document.number_symbols("group")
        is_usual = "," in tail or (len(cuts) > 1 and len(head) < 3) or any(map(str.isspace, groups))
        return [token] if is_usual and not later and not self._spaces_group else [token, *parts]

    def _unscaled(self, token: regex.Match[str]) -> list[Decimal]:
        """The readings, of which the likelier comes first."""
        if token["cjk"]:
            number = cjk_number(token[0].replace(" ", ""))
            return [] if number is None else [number]
        if token["vulgar"] or token["over"]:
            over, under = map(
                int, regex.findall(r"\d+", unicodedata.normalize("NFKC", token["vulgar"] or token[0]))[-2:]
            )
            # Others are more often pages, scores or days.
            is_fraction = (
                "/" not in token[0] or under in (2, 3, 4, 8, 16) or _SHARE.match(self._text, token.end())
            )
            if not (is_fraction and 0 < over < under):
                return []
            return [int(token["whole"] or 0) + Context(prec=20).divide(over, under)]
        readings = _readings(token["digits"])
        if len(set(readings.values())) > 1:
            group, as_group = (",", ".") if "," in token["digits"] else (".", ",")
            mark = self._document.conventions.decimal_mark or self._decimal_mark
            is_price = group == "," and self._text[token.start() - 1 : token.start()] in tuple("$£¥₹")
            # German and Spanish have a decimal point in some countries, so it takes a currency too.
            is_local = self._document.number_symbols("group") == {group} and (
                group == "," or self._document.countries
            )
            if token["cents"] or token["no_cents"] or (not mark and (is_price or is_local)):
                mark = as_group
            readings = {mark: readings[mark]} if mark else readings
        numbers = list(dict.fromkeys(readings.values()))
        if token["power"]:
            power = int(unicodedata.normalize("NFKC", token["power"]).replace("−", "-"))
            return [number.scaleb(power) for number in numbers]
        return [number + Decimal(f"0.{token['cents']}") for number in numbers] if token["cents"] else numbers

    def _scaled(self, token: regex.Match[str]) -> Mention | None:
        numbers, end = self._unscaled(token), token.end()
        if len(numbers) == 1:
            numbers[0], end = with_half(self._text, end, numbers[0])
        while numbers and (scale := _SCALE.match(self._text, end)):
            if scale["word"].lower() == "dozen":
                numbers, end = [number * 12 for number in numbers], scale.end("word")
                break
            powers, scale_end = self._powers(token, scale)
            if not powers:
                break
            if len(powers) > 1 or scale_end - token.end() > 30:
                return None
            numbers, end = [plain(number.scaleb(min(powers))) for number in numbers], scale_end
        if len(numbers) > 1:
            return Mention(token.start(), end, numbers[0], numbers[1], "decimal_mark")
        letter = regex.match(r"[mB]\b(?![²³/])", self._text[end : end + 2])
        is_sure = not letter or (letter[0] == "B" and self._has_tax_classes)
        note = None if is_sure else f"the letter after {token[0]!r} was not read as a scale"
        return Mention(token.start(), end, numbers[0], note=note) if numbers else None

    def _powers(self, token: regex.Match[str], scale: regex.Match[str]) -> tuple[set[int], int]:
        """The powers of ten that the next word may stand for, and its end. Several mean a doubt."""
        languages, word, end = self._document.languages, locales.key(scale["word"]), scale.end("word")
        own, common = locales.scale_words(languages), locales.scale_words(locales.COMMON)
        if (pair := f"{word} {locales.key(scale['next'] or '')}") in own or pair in common:
            return own.get(pair) or common[pair], scale.end()
        english = locales.scale_words(("en",)).get(word.removesuffix("s") if len(word) > 4 else word)
        extra = _ENGLISH_SCALES.get(word.removesuffix("s"))
        if word == "tn" and scale["gap"] == TIGHT and not languages:
            return {3, 12}, end
        if word == "l" and not scale["gap"] and self._before(_RUPEES, token.start()):
            return {5}, end
        known = own.get(word) or english or ({extra} if extra else set())
        if word in ("kcr", "lcr"):
            return {10 if word == "kcr" else 12}, end
        if not known and word not in common and word != "cr":
            return set(), end
        is_money = bool(self._before(_MONEY_BEFORE, token.start()) or _MONEY_AFTER.match(self._text, end))
        has_cents = bool(regex.search(r"[.,]\d\d$", token[0]))
        is_compact = scale["gap"] == TIGHT or bool(regex.search(r"[.,]\d$", token[0]))
        if word == "cr":
            return {7} if scale["word"] == "Cr" and not has_cents else set(), end
        if len(word) == 2 and scale["word"].isupper() and not (scale["gap"] or is_money or is_compact):
            return set(), end
        if len(word) > 2 or (len(word) == 2 and (known or not word.isascii())):
            is_believed = len(word) > 4 or not word.isascii() or (not languages and (is_money or is_compact))
            return known or (common[word] if is_believed else set() if languages else _DOUBT), end
        # What is left is as often a unit, a size or a tax class.
        if scale["gap"] in ("\n", "-") or (
            has_cents and (scale["gap"] == " " or word == "t" or self._has_tax_classes)
        ):
            return set(), end
        if scale["gap"] == TIGHT and not own.get(word) and word not in "k":
            return (_DOUBT if scale["word"] != "m" or is_money else set()), end
        if is_money or scale["gap"] == TIGHT:
            return known, end
        if word == "k" or scale["word"] == "M":
            return known if not scale["gap"] or is_compact else set(), end
        return _DOUBT if scale["word"] in "BT" and not scale["gap"] and not has_cents else set(), end

    @cached_property
    def _has_tax_classes(self) -> bool:
        return bool(_TAX_CLASS.search(self._text))

    @cached_property
    def _has_accounting_brackets(self) -> bool:
        return bool(_ACCOUNTING.search(self._text))

    def _signed(self, mention: Mention) -> Mention:
        text, start, end = self._text, mention.start, mention.end
        doubt: str | None = None
        is_amount = bool(regex.search(rf"\d[.,٫' {TIGHT}]\d", text[start:end]))
        is_last = _CELL_END.match(text, end)
        if sign := self._before(_SIGN, start) or _SIGN_AFTER_MONEY.match(text, max(start - 1, 0)):
            start = sign.start()
        elif (closing := _CLOSING.match(text, end)) and (opening := self._before(_OPENING, start)):
            is_money = bool(opening[0].strip("( ") or closing[0].strip(") "))
            after = text[closing.end() : closing.end() + 8]
            is_cell = not regex.match(r" ?(?:\p{L}|\d+(?:[ -]\d|$)|\d{3}\b(?![.,]))", after)
            if not (is_amount or is_money or (is_cell and self._has_accounting_brackets)):
                note = f"{text[start:end]!r} was read as positive, though it stands in brackets"
                return mention._replace(note=note) if is_cell and end - start in (2, 3) else mention
            start, end = opening.start(), closing.end()
            doubt = (
                "the brackets may only be an aside"
                if is_money and regex.match(r" \p{Ll}{3}", after)
                else None
            )
        elif (sign := _TRAILING_SIGN.match(text, end)) and (is_amount or _CELL_END.match(text, sign.end())):
            end, doubt = sign.end(), "a credit may count either way" if sign["credit"] else None
        elif is_amount and is_last and (sign := self._before(_LOOSE_SIGN, start)):
            start, doubt = sign.start(), "the dash may be a bullet"
        else:
            return mention
        value, rival = (each and each.copy_negate() for each in (mention.value, mention.rival))
        reason = doubt and f"{text[start:end]!r} was read as negative, but {doubt}"
        return Mention(start, end, value, rival, mention.option, reason)


def _readings(digits: str) -> dict[str, Decimal]:
    """By decimal mark."""
    return {
        mark: Decimal(
            regex.sub(r"[^\d.]", "", digits.replace("." if mark == "," else ",", "").translate(_POINT))
        )
        for mark, shape in _SHAPES.items()
        if shape.fullmatch(digits)
    }
