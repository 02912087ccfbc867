"""Finite automata over characters, for what a pattern alone cannot say: "and", "not" and lengths."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable
from itertools import pairwise
from typing import NamedTuple, TypeVar

from .regex import (
    EVERYTHING,
    Anchor,
    Characters,
    Choice,
    Inexpressible,
    Ranges,
    Regex,
    Repeat,
    complement,
    ranges_of,
    union,
)

K = TypeVar("K", bound=Hashable)

MAX_STATES = 4000
_MAX_STEPS = 400_000


class State(NamedTuple):
    accepting: bool
    moves: dict[int, Ranges]
    """The characters that lead to each next state."""


Automaton = dict[int, State]
"""It starts at 0, and every state can reach an end. It is empty if it matches nothing."""


def explore(
    start: K,
    moves: Callable[[K], Iterable[tuple[Ranges, K]]],
    accepting: Callable[[K], bool],
    limit: int = MAX_STATES,
) -> Automaton:
    keys, numbers = [start], {start: 0}
    states, sources = [], defaultdict(list)
    for number, key in enumerate(keys):
        targets: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for ranges, target in moves(key):
            if target not in numbers:
                numbers[target] = len(keys)
                keys.append(target)
            targets[numbers[target]] += ranges
        if len(keys) > limit:
            raise Inexpressible(f"more than {limit} states")
        states.append(State(accepting(key), {target: union(ranges) for target, ranges in targets.items()}))
        for index in targets:
            sources[index].append(number)
    queue = [number for number, state in enumerate(states) if state.accepting]
    live = set(queue)
    for number in queue:
        queue += [source for source in sources[number] if source not in live]
        live.update(sources[number])
    return {
        number: State(state.accepting, {target: r for target, r in state.moves.items() if target in live})
        for number, state in enumerate(states)
        if number in live
    }


def with_length(automaton: Automaton, least: int, most: int | None) -> Automaton:
    def moves(key: tuple[int, int]) -> Iterable[tuple[Ranges, tuple[int, int]]]:
        count = min(key[1] + 1, least) if most is None else key[1] + 1
        if most is None or count <= most:
            yield from ((ranges, (target, count)) for target, ranges in automaton[key[0]].moves.items())

    return automaton and explore((0, 0), moves, lambda key: automaton[key[0]].accepting and key[1] >= least)


def all_but(words: Collection[str]) -> Automaton:
    """A trie of the words. State 1 is every text that has left it."""
    following: list[dict[str, int]] = [{}, {}]
    ends = set()
    for word in words:
        state = 0
        for character in word:
            state = following[state].setdefault(character, len(following))
            if state == len(following):
                following.append({})
        ends.add(state)

    def moves(state: int) -> Iterable[tuple[Ranges, int]]:
        yield from ((ranges_of(each), target) for each, target in sorted(following[state].items()))
        yield complement(ranges_of(following[state])), 1

    return explore(0, moves, lambda state: state not in ends, limit=len(following))


def searching(wanted: Iterable[Regex], unwanted: Iterable[Regex] = (), limit: int = MAX_STATES) -> Automaton:
    """The strings that hold a match of every wanted pattern and of no unwanted one."""
    graph = _Graph()
    goals = [(graph.add_search(tree), True) for tree in wanted]
    goals += [(graph.add_search(tree), False) for tree in unwanted]
    sets = {ranges for ranges, _ in graph.reading.values()} | {EVERYTHING}
    cuts = sorted({cut for ranges in sets for low, high in ranges for cut in (low, high + 1)})
    within: dict[int, list[Ranges]] = defaultdict(list)
    for ranges in sets:
        for low, high in ranges:
            for index in range(bisect_left(cuts, low), bisect_left(cuts, high + 1)):
                within[index].append(ranges)
    # Characters that no pattern tells apart move together.
    alike: dict[frozenset[Ranges], list[tuple[int, int]]] = defaultdict(list)
    for index, (low, end) in enumerate(pairwise(cuts)):
        if within[index]:
            alike[frozenset(within[index])].append((low, end - 1))
    readers = [
        (tuple(ranges), {node for node, (read, _) in graph.reading.items() if read in owners})
        for owners, ranges in alike.items()
    ]

    def moves(key: tuple[_Place, ...]) -> Iterable[tuple[Ranges, tuple[_Place, ...]]]:
        for ranges, nodes in readers:
            places = tuple(
                graph.settle([graph.reading[node][1] for node in place.nodes & nodes], found)
                for place, ((_, found), _) in zip(key, goals, strict=True)
            )
            if all(p.nodes or p.matches for p, (_, want) in zip(places, goals, strict=True) if want):
                yield ranges, places

    start = tuple(graph.settle([first], found, at_start=True) for (first, found), _ in goals)
    verdicts = [want for _, want in goals]
    return explore(start, moves, lambda key: [place.matches for place in key] == verdicts, limit)


class _Place(NamedTuple):
    nodes: frozenset[int]
    matches: bool
    """Whether the text so far would match if it ended here."""


class _Graph:
    """A nondeterministic automaton. A node reads a character or passes on, perhaps through an anchor."""

    def __init__(self) -> None:
        self.reading: dict[int, tuple[Ranges, int]] = {}
        self._passing: list[list[int]] = []
        self._anchors: dict[int, bool] = {}
        self._steps = 0

    def add_search(self, tree: Regex) -> tuple[int, int]:
        found = self._node()
        self.reading[found] = EVERYTHING, found
        first = self._add(tree, found)
        # A pattern that can only match at the start needs no later tries, and so can fail early.
        if self.settle([first], found) != _Place(frozenset(), False):
            skip = self._node()
            first = self._node(first, skip)
            self.reading[skip] = EVERYTHING, first
        return first, found

    def settle(self, nodes: list[int], found: int, *, at_start: bool = False) -> _Place:
        reached = self._closure(nodes, {True} if at_start else set())
        if found in reached:
            return _Place(frozenset([found]), True)
        ends = self._closure([n for n in reached if n in self._anchors], {False, at_start})
        return _Place(frozenset(n for n in reached if n in self.reading), found in ends)

    def _closure(self, nodes: list[int], open_anchors: set[bool]) -> set[int]:
        reached = set()
        while nodes:
            if (node := nodes.pop()) not in reached:
                reached.add(node)
                if node not in self._anchors or self._anchors[node] in open_anchors:
                    nodes += self._passing[node]
        self._spend(len(reached))
        return reached

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MAX_STEPS:
            raise Inexpressible("too many states")

    def _node(self, *following: int) -> int:
        self._spend(20)
        self._passing.append(list(following))
        return len(self._passing) - 1

    def _add(self, tree: Regex, then: int) -> int:
        match tree:
            case Characters(ranges):
                self.reading[node := self._node()] = ranges, then
            case Anchor(at_start):
                self._anchors[node := self._node(then)] = at_start
            case Choice(items):
                node = self._node(*(self._add(item, then) for item in items))
            case Repeat(item, least, most):
                node = self._node(then)
                if most is None:
                    self._passing[node].append(self._add(item, node))
                for _ in range((most or least) - least):
                    node = self._node(then, self._add(item, node))
                for _ in range(least):
                    node = self._add(item, node)
            case _:
                node = self._node(then)
                for item in reversed(tree.items):
                    node = self._add(item, node)
        return node
