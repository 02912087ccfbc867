"""Fits the weights of extraction's cues, and writes them to the plugin's `weights.json`.

It extracts from the `fit` part of every set with the present weights, and notes each question that is weighed
and its right answer. Later questions depend on earlier answers, so run it twice after a large change.
"""

import argparse
import json
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from extraction_cases import SETS, Case, folded
from harness import GRANITE
from scipy import optimize, sparse

import tokenloom
from tokenloom_documents import Document, read_document
from tokenloom_extract.page.source import Source
from tokenloom_extract.reading.brief import Brief
from tokenloom_extract.reading.document import Reading
from tokenloom_extract.shapes import Node
from tokenloom_extract.weighing.weights import Candidate, Weights

WEIGHTS = Path(str(files("tokenloom_extract.weighing") / "weights.json"))


class Question(NamedTuple):
    groups: tuple[str, ...]
    nodes: Sequence[Node]
    candidates: Sequence[Candidate]
    row: tuple[int, int] | None = None


Answered = tuple[Question, int | None]


class Noting(Weights):
    def __init__(self, table: dict[str, dict[str, float]]) -> None:
        super().__init__(table)
        self.questions: list[Question] = []

    def weigh(self, *question: Any) -> float:
        self.questions.append(Question(*question))
        return super().weigh(*question)


class Key:
    """The right answers for one case."""

    def __init__(self, case: Case, brief: Brief, source: Source) -> None:
        self._source = source
        self._due: dict[Node, Any] = {}
        self._lists: dict[Node, tuple[Node, tuple[Any, ...]]] = {}
        for path, node in brief.shape.root.parts():
            self._due[node] = _at(case.expect, path)
            for inner, member in node.item.parts() if node.item and node.item.members else ():
                self._lists[member] = node, inner
        self._rows = {node: self._rows_of(node) for node, _ in self._lists.values()}

    def answers(self, questions: list[Question]) -> Iterator[Answered]:
        for question in questions:
            # A line that is no row has no right cells.
            with suppress(KeyError):
                yield question, self._answer(question)

    def _answer(self, question: Question) -> int | None:
        node, group = question.nodes[0], question.groups[0]
        if group in ("line", "line again"):
            return 0 if question.candidates[0].value in self._rows[node] else None
        if group == "member":
            dues = [self._due[each] or [] for each in question.nodes]
        elif node not in self._lists:
            dues = [[self._due[node]]] * len(question.candidates)
        elif group in ("part", "part again"):
            dues = [[_at(item, self._lists[node][1]) for item in self._items_at(question)]] * len(
                question.candidates
            )
        else:
            owner, path = self._lists[node]
            item = self._rows[owner][self._source.layout.line_at(question.row[0])]
            dues = [[_at(item, path)]] * len(question.candidates)
        for number, (candidate, due) in enumerate(zip(question.candidates, dues, strict=True)):
            readings = [candidate.value, *(mention.rival for mention in candidate.mentions.values())]
            if {*map(folded, filter(_is_given, readings))} & {*map(folded, filter(_is_given, due))}:
                return number
        is_missed = question.candidates[-1].value is None and any(map(_is_given, dues[-1]))
        return len(dues) - 1 if is_missed else None

    def _items_at(self, question: Question) -> list[Any]:
        """The items that have the value with which this one began."""
        items = self._due[self._lists[question.nodes[0]][0]] or []
        if question.row is None:
            return items
        return [item for item in items if self._held(question.row, item, whole=True)]

    def _rows_of(self, node: Node) -> dict[int, Any]:
        """An item's row is the first line that has most of its values, and no other item."""
        layout, rows = self._source.layout, dict[int, Any]()
        for item in self._due[node] or ():
            free = [line for line in range(len(layout.lines)) if line not in rows]
            held = {line: self._held(layout.line_span(line), item) for line in free}
            values = sum(map(_is_given, item.values()))
            if held and (best := max(held.values())) >= min(2, values) and best >= values / 2:
                rows[max(held, key=held.__getitem__)] = item
        return rows if 2 * len(rows) > len(self._due[node] or ()) else {}

    def _held(self, span: tuple[int, int], item: dict[str, Any], *, whole: bool = False) -> int:
        text = " ".join(self._source.text[slice(*span)].casefold().split())
        kinds = ("decimal", "date", "time")
        figures = {folded(each.value) for kind in kinds for each in self._source.mentions(kind, span)}
        values = [folded(value) for value in item.values() if _is_given(value)]
        words = [str(each) if whole else str(each)[:9] for each in values]
        return sum(
            value in figures or (len(word) > 2 and word in text) or word == text
            for value, word in zip(values, words, strict=True)
        )


def _at(data: Any, path: tuple[Any, ...]) -> Any:
    for step in path:
        data = (data or {}).get(step)
    return data


def _is_given(value: Any) -> bool:
    return value is not None


def prior_of(group: str, name: str, *, is_general: bool) -> float:
    """How strongly a weight is held to zero. A special group only corrects its general one."""
    if ":" in name:
        return 0.5
    return 2.0 if is_general else 4.0 if "line" in group else 8.0


def fitted(answered: list[Answered]) -> dict[str, dict[str, float]]:
    """Maximum likelihood under a normal prior. "None of them" has the score zero."""
    sums: dict[tuple[str, ...], dict[str, int]] = defaultdict(dict)
    places, sizes, ends, owners, right, count = array("i"), array("d"), [0], [], [], 0
    for number, (question, answer) in enumerate(answered):
        own = sums[question.groups]
        for index, candidate in enumerate(question.candidates):
            for name, size in candidate.cues.items():
                if size:
                    places.append(own.setdefault(name, count))
                    sizes.append(size)
                    count += places[-1] == count
            ends.append(len(places))
            owners.append(number)
            right.append(index == answer)
    # A cue's weight in a question is the sum of its weights in the question's groups.
    columns: dict[tuple[str, str], int] = {}
    terms = [
        (place, columns.setdefault((group, name), len(columns)))
        for groups, own in sums.items()
        for name, place in own.items()
        for group in groups[: 1 if ":" in name else None]
    ]
    summing = sparse.csr_array((np.ones(len(terms)), tuple(zip(*terms, strict=True))))
    cues, chosen = sparse.csr_array((sizes, places, ends)), np.array(right, float)
    general = {question.groups[0] for question, _ in answered}
    prior = np.array([prior_of(group, name, is_general=group in general) for group, name in columns])
    owner = np.array(owners)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        scores = cues @ (summing @ weights)
        tops = np.zeros(len(answered))
        np.maximum.at(tops, owner, scores)
        odds = np.exp(scores - tops[owner])
        totals = np.exp(-tops) + np.bincount(owner, odds, len(answered))
        value = (np.log(totals) + tops).sum() - scores @ chosen + prior @ weights**2 / 2
        return value, summing.T @ (cues.T @ (odds / totals[owner] - chosen)) + prior * weights

    found = optimize.minimize(
        loss, np.zeros(len(columns)), jac=True, method="L-BFGS-B", options={"maxiter": 1500}
    )
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for (group, name), weight in sorted(zip(columns, found.x, strict=True)):
        if round(weight, 2):
            table[group][name] = round(float(weight), 2)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=GRANITE)
    parser.add_argument("--without", nargs="*", default=[], choices=SETS, help="sets to leave out")
    given = parser.parse_args()
    model = tokenloom.load(given.model, n_ctx=8192)
    table, answered = json.loads(WEIGHTS.read_text("utf-8")), list[Answered]()
    for name in [name for name in SETS if name not in given.without]:
        for case in SETS[name]("fit"):
            brief = Brief(model, case.shape, {})
            brief.weights = weights = Noting(table)
            is_text = isinstance(case.source, str)
            document = Document(case.source) if is_text else read_document(case.source)
            reading = Reading(brief, Source(document, brief.options))
            reading.ask(brief.keys)
            model.generate(reading.prompt, **reading.request)
            answered += Key(case, brief, reading.source).answers(weights.questions)
        print(f"{name}: {len(answered)} questions so far", flush=True)
    WEIGHTS.write_text(json.dumps(fitted(answered), indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    main()
