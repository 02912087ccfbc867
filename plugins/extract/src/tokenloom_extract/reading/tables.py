"""Which lines of a document are the rows of a list.

A line is likely a row if it is like the others, stands under their header, multiplies out, or is needed for a
sum on the page. Repeated headers, page numbers and sums carried forward are passed over. Cells may be
separated by a page's layout, tabs, runs of spaces or bars. A list whose items hold lists, or whose values are
spread over prose or over a line each, has no table.
"""

import math
from collections.abc import Mapping

import regex

from ..page.lines import Lines
from ..page.source import Source
from ..shapes import NUMBER_KINDS, Node
from ..weighing.cues import likeness
from ..weighing.weights import Candidate, Cues, logit
from .brief import Brief

_LEAST_ROW_CHANCE = 0.45
_NEIGHBOURS = 6
_MOST_SEEDS = 24
_WORD = regex.compile(r"\p{L}{3}|\p{Han}")
_MARKS = {"[AN]": NUMBER_KINDS, "D": ("date", "date-time"), "T": ("time",)}


class Table:
    """Each line is judged alone, and then again beside the lines that were found likely."""

    def __init__(
        self, brief: Brief, source: Source, lines: Lines, node: Node, seeds: Mapping[int, float] | None
    ) -> None:
        """`seeds` has how much of the first item the model would take from each line."""
        assert node.item is not None
        self._layout, self._sums, self._lines = source.layout, source.sums, lines
        self._members = [member for _, member in node.item.parts()]
        self._seeds = dict(sorted((seeds or {}).items(), key=lambda seed: -seed[1])[:_MOST_SEEDS])
        special = "priced line" if seeds is None else "other line"

        def chance_of(line: int, cues: Cues, *groups: str) -> float:
            rivals = [Candidate(line, cues=cues)]
            return 1 - brief.weights.weigh(groups, [node], rivals, self._layout.line_span(line))

        self._alone = {}
        for line in lines.eligible:
            cues = (
                self._own_cues(line) | self._sum_cues(line) | ({} if seeds is None else self._seed_cues(line))
            )
            self._alone[line] = chance_of(line, cues, "line", special)
        self._likely = [line for line, chance in self._alone.items() if chance > 0.5]
        self._total = sum(map(lines.cents, self._likely))
        chances = {
            line: chance_of(line, self._second_cues(index), "line again", f"{special} again")
            for index, line in enumerate(lines.eligible)
        }
        self.best = max(chances.values(), default=0.0)
        self.rows = {
            line: each for line, each in chances.items() if self.best > 0.5 and each > _LEAST_ROW_CHANCE
        }

    def _own_cues(self, line: int) -> Cues:
        layout, lines, members = self._layout, self._lines, self._members
        form, header, cells = lines.forms[line], lines.headers[line], len(layout.lines[line])
        text = layout.phrase(layout.line_span(line))
        heads = [] if header is None or header == line else layout.lines[header]
        heading = lines.heading(line) if heads else ""
        near = range(max(line - _NEIGHBOURS, 0), min(line + _NEIGHBOURS + 1, len(lines.forms)))
        alike = [lines.likeness(line, each) for each in near if each != line]
        lacking = sum(
            max(sum(member.kind in kinds for member in members) - len(regex.findall(mark, form)), 0)
            for mark, kinds in _MARKS.items()
        )
        return {
            "row": 1,
            "most alike": max(alike, default=0),
            "alike": math.log1p(sum(alike)),
            "cells": math.log(min(cells, 6)),
            "cells for its fields": min(form.count("|") + 1 - len(members), 0) if "|" in form else 0,
            "parts for its fields": min(len(form.replace("|", "")) - len(members), 0),
            "one cell": "|" not in form,
            "long prose": "|" not in form and len(text) > 55,
            "has a header": bool(heads),
            "fills its header": bool(heads) and cells >= len(heads) - 1,
            "is a header": header == line,
            "header names": sum(likeness(member.name, heading)[0] for member in members) / len(members),
            "names": sum(likeness(member.name, text)[0] for member in members) / len(members),
            "lacks values": min(lacking, 3) / 2,
            "amount": "A" in form,
            "numbers": math.log1p(form.count("A") + form.count("N")),
            "words": bool(_WORD.search(text)),
            "colon": bool(regex.search(r":(?!\d)", text)),
            "percent": "%" in text,
            "total word": bool(regex.search(r"(?i)total|summe?\b", text)),
            "depth": line / len(lines.forms),
        }

    def _seed_cues(self, line: int) -> Cues:
        lines, seeds, header = self._lines, self._seeds, self._lines.headers[line]
        alike = sum(mass * lines.likeness(line, seed) for seed, mass in seeds.items())
        beside = [
            mass for seed, mass in seeds.items() if header is not None and lines.headers[seed] == header
        ]
        return {
            "seed": math.log(seeds.get(line, 0) + 0.01),
            "like the seeds": math.log(alike + 0.02),
            "under the seeds' header": sum(beside),
        }

    def _sum_cues(self, line: int) -> Cues:
        sums, amount, cents = self._sums, self._lines.amount(line), self._lines.cents(line)
        here, anywhere = sums.at.get(amount.span, {}) if amount else {}, sums.of.get(cents, {})
        is_product, run = line in sums.products, sums.first_run
        # Discounts and taxes add up with the items too, but have a header of their own.
        is_apart = bool(sums.products) and self._lines.heading(line) not in self._lines.product_headings
        is_in_the_run = "in first run" in here and not is_apart
        return {
            "negative": cents < 0,
            "product": is_product,
            "first product": line == next(iter(sums.products), None),
            "product of several": here.get("of several", 0),
            "no product where others have": bool(sums.products) and not is_product,
            "repeated later": sums.counts[cents] > 2 and sums.first_lines[cents] >= line,
            "apart from the products": is_apart,
            "in the first run": is_in_the_run,
            "outside the first run": bool(run) and not is_in_the_run,
            "after the first run": bool(run) and line > run[-1].line,
            "is a sum": "sum here" in here,
            "equals a sum": "sum" in anywhere,
            "is tax": "tax" in anywhere,
            "tendered": "tendered" in anywhere,
            "first amount": bool(sums.amounts) and sums.amounts[0].line == line,
        }

    def _second_cues(self, index: int) -> Cues:
        lines, alone, on_the_page = self._lines, self._alone, self._sums.counts
        line, reach = lines.eligible[index], 2 * _NEIGHBOURS
        before, after = (
            lines.eligible[max(index - reach, 0) : index],
            lines.eligible[index + 1 : index + reach],
        )
        near, cents, is_likely = before + after, lines.cents(line), alone[line] > 0.5
        others, without = len(self._likely) - is_likely, self._total - cents * is_likely
        adds_up_with, adds_up_without = (
            others > 0 and without + cents in on_the_page,
            others > 1 and without in on_the_page,
        )

        def best(among: list[int]) -> float:
            return max((alone[each] for each in among), default=0)

        return {
            "row": 1,
            "alone": logit(alone[line]),
            "the likeliest": not self._likely and alone[line] >= best(near),
            "like a row": max((lines.likeness(line, each) * alone[each] for each in near), default=0),
            "like no row": max((lines.likeness(line, each) * (1 - alone[each]) for each in near), default=0),
            "between rows": min(best(before[-3:]), best(after[:3])),
            "best near": best(near),
            "under a row's header": best(
                [each for each in near if lines.headers[each] == lines.headers[line]]
            ),
            "sum needs it": bool(cents) and adds_up_with and not adds_up_without,
            "sum is spoilt by it": bool(cents) and adds_up_without and not adds_up_with,
            "is the rows' sum": bool(cents) and cents == without,
        }
