"""The arithmetic of a page: which numbers are products, and which are sums of others."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, permutations
from typing import Any, NamedTuple

import regex

from tokenloom_values import Mention

from .layout import Layout, Span

Traits = dict[str, float]

_CENTS = regex.compile(r"[.,]\d\d(?!\d)\D*\Z")
_PERCENT = regex.compile(r" ?%")
# How many amounts away a sum may stand from its parts.
_NEAR, _FAR = 10, 25
_MOST_FACTORS = 8
_COLUMN_GAP = 4
_LARGEST = 1e12


def cents_of(value: Any) -> int:
    return round(max(-_LARGEST, min(float(value), _LARGEST)) * 100)


class Number(NamedTuple):
    span: Span
    value: float
    line: int
    is_amount: bool

    @property
    def cents(self) -> int:
        return cents_of(self.value)


class Sums:
    def __init__(self, layout: Layout, mentions: Sequence[Mention]) -> None:
        text = layout.text
        mentions = [each for each in mentions if abs(float(each.value)) < _LARGEST]
        cents = {each.start for each in mentions if _CENTS.search(text, each.start, each.end)}
        self.lines: dict[int, list[Number]] = defaultdict(list)
        for start, end, value, *_ in mentions:
            is_amount = start in cents if len(cents) > 1 else abs(float(value)) >= 10
            line = layout.line_at(start)
            self.lines[line].append(
                Number((start, end), float(value), line, is_amount and not _PERCENT.match(text, end))
            )
        self.amounts = [number for line in self.lines.values() for number in line if number.is_amount]
        self.counts = Counter(number.cents for number in self.amounts)
        self.first_lines = {number.cents: number.line for number in reversed(self.amounts)}
        self.at: dict[Span, Traits] = defaultdict(dict)
        """What holds of a number where it stands."""
        self.of: dict[int, Traits] = defaultdict(dict)
        """What holds of an amount, in cents, wherever it stands."""
        self.products: dict[int, Number] = {}
        """For a line with a quantity and a price, their product. It may stand on the next line."""
        self.first_run: list[Number] = []
        for line in list(self.lines):
            self._find_product(line)
        self._find_runs(layout)
        self._find_pairs()
        self._rank()

    def amounts_in(self, line: int) -> list[Number]:
        return [number for number in self.lines.get(line, ()) if number.is_amount]

    def _find_product(self, line: int) -> None:
        own, after = self.lines[line][-_MOST_FACTORS:], self.lines.get(line + 1, [])
        for products in (own, after[-1:] if len(after) <= 2 else []):
            triples = ((*pair, product) for pair in permutations(own, 2) for product in products)
            found = [triple for triple in triples if _multiplies(*triple)]
            if found:
                count, price, self.products[line] = max(found, key=_plausibility)
                for number, name in ((count, "count"), (price, "price"), (self.products[line], "product")):
                    self.at[number.span][name] = 1
                self.at[self.products[line].span]["of several"] = abs(count.value) != 1
                return

    def _find_runs(self, layout: Layout) -> None:
        """Amounts in a row of one column that add up to a later one."""
        order = {number: index for index, number in enumerate(self.amounts)}
        runs = []
        for column in self._columns(layout):
            totals = [0, *accumulate(number.cents for number in column)]
            starts: dict[int, int] = {}
            for last, number in enumerate(column):
                for total in self.amounts[order[number] + 1 : order[number] + 1 + _FAR]:
                    first = starts.get(totals[last + 1] - total.cents)
                    if (
                        first is not None
                        and total.line > number.line
                        and total.cents not in (0, number.cents, column[first].cents)
                    ):
                        runs.append((column, first, last, total))
                        break
                starts.setdefault(totals[last], last)
        for column, first, last, total in runs:
            self.of[total.cents]["sum"] = self.at[total.span]["sum here"] = 1
            if abs(column[first].value) > 0.7 * abs(total.value) and last - first < 4:
                self.of[column[first].cents]["major part"] = 1
        if runs:
            # The items' own sum: of those that start highest on the page, the longest.
            column, first, last, total = max(
                runs, key=lambda run: (-run[0][run[1]].line // 2, run[2] - run[1], -run[3].line)
            )
            self.first_run, self.of[total.cents]["first sum"] = column[first : last + 1], 1
        for number in self.first_run:
            self.at[number.span]["in first run"] = 1

    def _columns(self, layout: Layout) -> Iterator[list[Number]]:
        """Each line's last amount, the products, and each set of amounts that end under one another."""
        yield list({number.line: number for number in self.amounts}.values())
        yield list(dict.fromkeys(self.products.values()))
        column: list[Number] = []
        edge = -math.inf
        for place, number in sorted((layout.column(number.span), number) for number in self.amounts):
            if place - edge > _COLUMN_GAP:
                yield sorted(column)
                column = []
            column.append(number)
            edge = place
        yield sorted(column)

    def _find_pairs(self) -> None:
        """Two amounts near a third that add up to it. The smaller may be a tax, going by its rate."""
        for index, total in enumerate(self.amounts):
            near = self.amounts[max(index - _NEAR, 0) : index + _NEAR // 2]
            for pair in combinations((each for each in near if each is not total and each.cents), 2):
                if pair[0].cents + pair[1].cents != total.cents:
                    continue
                minor, major = sorted(pair, key=lambda number: abs(number.value))
                if pair[1].span < total.span:
                    self.of[total.cents]["sum"] = self.at[total.span]["sum here"] = 1
                    self.of[major.cents]["major part"] = self.of[minor.cents]["minor part"] = 1
                elif pair[0].span < total.span:
                    # Cash stands between the total and the change.
                    self.of[total.cents]["tendered"] = self.of[pair[0].cents]["settled"] = 1
                if 0.02 < minor.value / major.value < 0.28:
                    for number, name in ((total, "gross"), (major, "net"), (minor, "tax")):
                        self.of[number.cents][name] = 1

    def _rank(self) -> None:
        sums = [number.cents for number in self.amounts if "sum here" in self.at[number.span]]
        for cents, count in self.counts.items():
            self.of[cents] |= {
                "amount": 1,
                "repeats": math.log(count),
                "round": not cents % 500,
                "zero": not cents,
            }
        for name, among in (("largest", self.counts), ("largest sum", sums), ("last sum", sums[-1:])):
            if among:
                self.of[max(among, key=abs)][name] = 1
        for cents in sums:
            self.of[cents]["final sum"] = "major part" not in self.of[cents]
        largest = max(map(abs, self.counts), default=0)
        for cents in self.counts:
            self.of[cents]["size"] = abs(cents) / (largest or 1)


def _multiplies(count: Number, price: Number, product: Number) -> bool:
    # The price may have been rounded to cents.
    slack = 0.011 + min(0.005 * abs(count.value), 0.002 * abs(product.value))
    is_third = product.is_amount and product.value != 0 and product is not count and product is not price
    return is_third and abs(abs(count.value * price.value) - abs(product.value)) <= slack


def _plausibility(found: tuple[Number, ...]) -> tuple[bool, int, int, int]:
    """A price is seldom 1, a product stands to the right, and a quantity is a whole number."""
    count, price, product = found
    is_count = (not count.is_amount) + (count.value == round(count.value)) + (abs(count.value) == 1)
    return abs(price.value) != 1, product.span[0], is_count, -abs(count.span[0] - price.span[0])
