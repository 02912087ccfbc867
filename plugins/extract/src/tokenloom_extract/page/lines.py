"""The lines that could be rows of a table: their forms, their headers and their amounts."""

from difflib import SequenceMatcher
from functools import lru_cache

import regex

from .source import Source
from .sums import Number

_LONGEST_ROW = 300
_HEADER_REACH = 8
_LETTERS = regex.compile(r"\p{L}+")
_FIGURE = regex.compile(r"[ADT]|(?:^|\|)N(?:$|\|)")


class Lines:
    def __init__(self, source: Source) -> None:
        self._source, self._layout, self._sums = source, source.layout, source.sums
        self.forms = [self._form_of(line) for line in range(len(self._layout.lines))]
        """A letter for each run of Words, Number, Amount, Date and Time, and a bar between cells."""
        for line, product in self._sums.products.items():
            if product.line != line and product.line not in self._sums.products:
                self.forms[line], self.forms[product.line] = self.forms[line] + "|A", ""
        self.eligible = [line for line in range(len(self.forms)) if self._could_be_a_row(line)]
        self.headers = self._find_headers()
        """For each line, the header that it stands under or is."""
        self.product_headings = set(map(self.heading, self._sums.products))

    def heading(self, line: int) -> str:
        header = self.headers[line]
        return "" if header is None else self._layout.phrase(self._layout.line_span(header))

    def amount(self, line: int) -> Number | None:
        """The one that a sum of the rows would take."""
        amounts = self._sums.amounts_in(line)
        summed = [each for each in amounts if "in first run" in self._sums.at.get(each.span, ())]
        return self._sums.products.get(line) or next(reversed(summed or amounts), None)

    def cents(self, line: int) -> int:
        return amount.cents if (amount := self.amount(line)) else 0

    def likeness(self, line: int, other: int) -> float:
        return _ratio(self.forms[line], self.forms[other]) ** 3

    def _form_of(self, line: int) -> str:
        source, span = self._source, self._layout.line_span(line)
        if span[1] - span[0] >= _LONGEST_ROW:
            return ""
        marks = {each.span: "A" if each.is_amount else "N" for each in self._sums.lines.get(line, ())}
        for kind, letter in (("date", "D"), ("time", "T")):
            marks |= {(each.start, each.end): letter for each in source.mentions(kind, span)}
        words = [found.span() for found in _LETTERS.finditer(source.text, *span)]
        marks |= {word: "W" for word in words if not any(start <= word[0] < end for start, end in marks)}
        marks |= {(cell.end, cell.end): "|" for cell in self._layout.lines[line][:-1]}
        return regex.sub(r"W[WN]*W", "W", "".join(marks[each] for each in sorted(marks)))[:40]

    def _could_be_a_row(self, line: int) -> bool:
        """It has an amount or several cells, or is like a neighbour."""
        form = self.forms[line]
        if len(form) < 2 or (form == "W|W" and ":" in self._layout.quote((self._layout.line_span(line),))):
            return False
        has_a_twin = self.forms[max(line - 2, 0) : line + 3].count(form) > 1
        return "A" in form or form.count("|") > 1 or has_a_twin

    def _find_headers(self) -> list[int | None]:
        """A header has several cells and no figures. In a table of words, it is the first such line."""
        lines, headers = self._layout.lines, list[int | None]()
        header: int | None = None
        for line, form in enumerate(self.forms):
            if "|" in form and not _FIGURE.search(form):
                if (
                    header is None
                    or len(lines[line]) > len(lines[header])
                    or line in self._layout.after_blank
                ):
                    header = line
                elif line - header > _HEADER_REACH and len(lines[line]) > 2:
                    header = header if regex.search("[A|]", self.forms[line - 1]) else line
            headers.append(header)
        return headers


@lru_cache(maxsize=4096)
def _ratio(first: str, second: str) -> float:
    return SequenceMatcher(None, first, second).ratio()
