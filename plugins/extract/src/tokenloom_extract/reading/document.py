"""Reads one document. It runs inside the decode loop, as a search whose branches are the questions."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any, ClassVar

import tokenloom

from ..asking.asker import Asker, Steps, together
from ..asking.prompting import keys_of
from ..page.layout import Span
from ..page.lines import Lines
from ..page.pieces import pieces_of
from ..page.source import Source
from ..shapes import Node
from .brief import Brief
from .choosing import choose
from .claims import Claim, claim, classify, discount_leaning, joined
from .contest import Contest
from .describing import describe
from .findings import Finding, Found
from .passage import Passage
from .rows import read_rows
from .serial import Serial, merge
from .suggestions import widen
from .tables import Table

_MOST_SEED_FIELDS = 4
Seeds = dict[int, float]
"""For each line, how much of a list's first item the model would take from it."""


class Reading:
    def __init__(self, brief: Brief, source: Source) -> None:
        self._brief, self._keys, self.source = brief, brief.keys, source
        pieces = pieces_of(source.text, brief.model.vocab, brief.piece_tokens)
        self.pieces = [piece for piece in pieces if source.text[slice(*piece)].strip()]
        self.found: dict[Node, Found] = {node: Finding(None, 1.0) for node in self._keys}
        self.claims: dict[Node, Claim] = {}
        """All that was weighed for each single value and list of copied values."""
        self.prompt: list[int] | None = None
        """None if there is nothing to ask."""
        self._prompt: dict[Span, list[int]] = {}

    def ask(self, wanted: Collection[Node]) -> None:
        """Does what needs no model, so that the decode loop does not wait for it."""
        source, nodes = self.source, [node for node in self._keys if node in wanted]
        self._singles = [node for node in nodes if not node.item]
        self._contested = [node for node in nodes if node.item and node.item.is_copied]
        self._others = [node for node in nodes if node.item and not node.item.is_copied]
        self._tabular = [node for node in self._others if source.layout.is_form and _is_flat(node)]
        self._lines = Lines(source) if self._tabular else None
        for node in self._singles:
            source.mentions_by_place(node)
        self.prompt = self.prompt_of(self.pieces[0]) if self.pieces and nodes else None

    @property
    def request(self) -> dict[str, Any]:
        return {"search": _Reader(steps=self._run), "samplers": "greedy", "drafter": "none"}

    def prompt_of(self, piece: Span) -> list[int]:
        if piece not in self._prompt:
            text, is_form = self.source.text[slice(*piece)], self.source.layout.is_form
            self._prompt = {piece: self._brief.prompter.prompt(text, is_form=is_form)}
        return self._prompt[piece]

    def _run(self, root: tokenloom.Branch) -> tokenloom.kit.SearchSteps:
        yield [root]
        yield from self._read(root)
        root.push(min(self._brief.model.vocab.end_tokens))
        yield [root]
        return [(root, 0.0)]

    def _read(self, root: tokenloom.Branch) -> Steps[None]:
        brief, source = self._brief, self.source
        claims: dict[Node, list[Claim]] = {node: [] for node in self._singles}
        contest = Contest(brief, source, {node: self._keys[node] for node in self._contested})
        # A paper's one list of priced lines shows in its sums. A small model often looks for it elsewhere.
        is_priced = [brief.roles.get(node) for node in self._tabular] == ["lines"]
        seeds: dict[Node, Seeds] = {node: defaultdict(float) for node in self._tabular if not is_priced}
        for asker, passage in self._passages(root):
            found = yield from together(self._claim(asker, passage, node) for node in claims)
            for earlier, each in zip(claims.values(), found, strict=True):
                earlier.append(each)
            if not source.layout.is_form:
                yield from classify(asker, passage, dict(zip(claims, found, strict=True)))
            yield from contest.read(asker, passage)
            if self._lines and self._lines.eligible:
                yield from together(self._seed(asker, passage, *each) for each in seeds.items())
        singles = {node: joined(node, each) for node, each in claims.items()}
        # In a form, labels and layout say more of whether a value is there.
        yield from together(
            discount_leaning(brief, asker, passage, node, each)
            for node, each in singles.items()
            if each.candidates and node.kind != "free" and not (source.layout.is_form and node.is_copied)
        )
        describe(brief, source, singles)
        self.found |= choose(brief, source.layout, singles) | contest.decide()
        self.claims = singles | contest.claims
        yield from self._read_objects(root, asker, seeds)

    def _passages(self, root: tokenloom.Branch) -> Iterator[tuple[Asker, Passage]]:
        model = self._brief.model
        for piece in self.pieces:
            yield Asker(model, root, self.prompt_of(piece)), Passage(self.source, piece, model.vocab)

    def _claim(self, asker: Asker, passage: Passage, node: Node) -> Steps[Claim]:
        found = yield from claim(self._brief, asker, passage, node, self._keys[node])
        if node.kind == "string" and self.source.layout.is_form:
            yield from widen(asker, passage, node, self._brief.roles.get(node), found)
        return found

    def _seed(self, asker: Asker, passage: Passage, node: Node, seeds: Seeds) -> Steps[None]:
        assert node.item is not None
        inner = keys_of(node.item)
        members = [member for member in inner if member.is_copied][:_MOST_SEED_FIELDS]
        keys = {member: f"{self._keys[node]} [{inner[member]}" for member in members}
        claims = yield from together(
            claim(self._brief, asker, passage, *each, rounds=1) for each in keys.items()
        )
        for each in (each for found in claims for each in found.candidates[:5]):
            mass = math.exp(each.logprob) / len(each.places) / len(members) / len(self.pieces)
            for parts in each.places[:4]:
                seeds[self.source.layout.line_at(parts[0][0])] += mass

    def _read_objects(self, root: tokenloom.Branch, asker: Asker, seeds: dict[Node, Seeds]) -> Steps[None]:
        """A list is read from its table's rows, or in turn if that gives no whole item."""
        brief, source, lines = self._brief, self.source, self._lines
        tables = {node: Table(brief, source, lines, node, seeds.get(node)) for node in self._tabular if lines}
        items: dict[Node, list[Found]] = {node: [] for node in self._others}
        for node in tables:
            if node.item and lines and (rows := _undisputed(node, tables)):
                items[node] = yield from read_rows(brief, source, asker, node.item, rows, lines.headers)
        emptiness = {node: 1 - tables[node].best if node in tables else 1.0 for node in items}
        serial = [node for node in items if not items[node]]
        for own, passage in self._passages(root) if serial else ():
            readers = {node: Serial(brief, own, passage) for node in serial}
            lists = yield from together(readers[node].items(node, self._keys[node]) for node in serial)
            for node, (more, _) in zip(serial, lists, strict=True):
                merge(items[node], more)
                emptiness[node] *= readers[node].emptiness
        self.found |= {node: each or Finding(None, emptiness[node]) for node, each in items.items()}


def _is_flat(node: Node) -> bool:
    """Whether its items are objects that hold no list, and something of the text."""
    members = [member for _, member in node.item.parts()] if node.item else []
    return any(member.is_copied for member in members) and not any(member.item for member in members)


def _undisputed(node: Node, tables: dict[Node, Table]) -> dict[int, float]:
    """A line that two lists want goes to the surer."""
    own = tables[node].rows
    rivals = [own] if node.overlapping else [it.rows for other, it in tables.items() if not other.overlapping]
    return {line: own[line] for line in own if max(rivals, key=lambda rows: rows.get(line, 0)) is own}


class _Reader(tokenloom.Search):
    scores: ClassVar[bool] = False
    steps: Any

    def run(self, root: tokenloom.Branch) -> tokenloom.kit.SearchSteps:
        steps: tokenloom.kit.SearchSteps = self.steps(root)
        return steps
