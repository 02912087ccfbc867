"""A list whose items are read in turn, each after those before it."""

import math
from collections.abc import Iterator
from dataclasses import replace

import tokenloom

from ..asking.asker import Asker, Steps, spaced
from ..asking.prompting import quoted, spelled
from ..page.layout import Parts, overlap
from ..shapes import Node
from ..weighing.cues import place_cues, score_cues
from ..weighing.weights import Candidate, Cues, clipped, logit, missed
from .brief import Brief
from .choosing import uncopied
from .claims import Claim, claim
from .findings import LEAST_CHANCE, Finding, Found, findings_in, is_an_item, nested
from .passage import Passage

MAX_ITEMS = 256
LEAST_FIRST_ODDS = -3.0
"""The log-odds under which the model is believed that a list is empty."""
MOST_STRAYS = 2
_MOST_OPTIONS = 6
_ITEM_ROOM = " ." * 64


class Serial:
    def __init__(self, brief: Brief, asker: Asker, passage: Passage) -> None:
        self._brief, self._asker, self._passage = brief, asker, passage
        self._layout = passage.source.layout
        self.used: list[Parts] = []
        """The places of the values so far. No later one shares their words."""
        self.emptiness = 1.0
        """The chance that nothing which was passed over was an item."""

    def goes_on(self, node: Node, key: str, written: list[str]) -> Steps[tuple[float, str]]:
        """The log-odds of another item, and the answer up to it. Early items give way in a full context."""
        assert node.item is not None
        if len(written) == MAX_ITEMS:
            raise tokenloom.GenerationError(f"a list went past {MAX_ITEMS} items: lower piece_tokens")
        shown = written
        while len(shown) > 1 and not self._asker.has_room(key + ", ".join(shown) + _ITEM_ROOM):
            shown = shown[len(shown) // 2 :]
        before = f"{key} [{', '.join(shown)}"
        more = before + ", " * bool(shown)
        ends = [before + "]}", before + '], "', *[f"{key} null"] * (not shown)]
        odds = yield from self._asker.odds(more + ('{"' if node.item.members else '"'), ends)
        is_short = len(written) < node.schema.get("minItems", 0)
        return max(clipped(odds), 0 if is_short else -math.inf), more.removesuffix(" ")

    def options(self, node: Node, key: str, *, shares: bool = False) -> Steps[Claim]:
        def is_free(parts: Parts) -> bool:
            return shares or not any(overlap(parts, each) for each in self.used)

        return claim(self._brief, self._asker, self._passage, node, key, rounds=2, is_free=is_free)

    def items(self, node: Node, key: str) -> Steps[tuple[list[Found], str]]:
        """Also gives the list as the answer spells it."""
        assert node.item is not None
        items: list[Found] = []
        written: list[str] = []
        # What the model makes up can be cut short. What the text has must not be dropped.
        is_copied = any(member.is_copied for _, member in node.item.parts())
        while is_copied or len(items) < node.schema.get("maxItems", math.inf):
            odds, more = yield from self.goes_on(node, key, written)
            if odds < (0 if written or not is_copied else LEAST_FIRST_ODDS):
                self.emptiness /= 1 + math.exp(odds)
                break
            first, found = len(self.used), dict[Node, Found]()
            cues: Cues = {"goes on": odds, "first item": not written, "items": math.log1p(len(written))}
            text = yield from self._read(node.item, more, found, first, cues)
            found |= self._reconsidered(found)
            chance = max(
                (each.confidence for part in found.values() for each in findings_in(part)), default=0
            )
            if not chance or (text in written and len(self.used) == first):
                break
            written.append(text)
            if is_an_item(found, chance if is_copied else 1):
                items.append(nested(node.item, found))
            else:
                self.emptiness *= 1 - chance
                if len(written) - len(items) > MOST_STRAYS:
                    break
        return items, f"[{', '.join(written)}]"

    def _read(self, node: Node, key: str, found: dict[Node, Found], first: int, cues: Cues) -> Steps[str]:
        """Adds a part of an item to `found`, and spells it. The item's own places are `used[first:]`."""
        if node.members:
            written: list[str] = []
            for member in node.members.values():
                inner = spaced(key) + "{" + ", ".join([*written, f"{spelled(member.name)}:"])
                text = yield from self._read(member, inner, found, first, cues)
                written.append(f"{spelled(member.name)}: {text}")
            return "{" + ", ".join(written) + "}"
        if node.item:
            items, text = yield from self.items(node, key)
            found[node] = items or Finding(None, self.emptiness)
            return text
        shares = node.overlapping and not key.endswith(("[", ","))
        options = yield from self.options(node, key, shares=shares)
        found[node] = finding = (
            self._pick(node, options, first, cues) if node.is_copied else uncopied(self._brief, node, options)
        )
        if not finding.parts:
            return spelled(quoted(finding.value))
        self.used += [] if shares else [finding.parts]
        return spelled(self._layout.phrase(*finding.parts))

    def _pick(self, node: Node, options: Claim, first: int, cues: Cues) -> Finding:
        """An item's values stand together, and the next item comes after them."""
        own, last = self.used[first:], self.used[-1][-1][1] if self.used else self._passage.bounds[0]
        if not (candidates := options.candidates[:_MOST_OPTIONS]):
            return Finding(None, 1.0)
        cues = cues | {
            "null": clipped(options.null_logit),
            "opens an item": not own,
            "form": self._layout.is_form,
        }
        for each in candidates:
            each.places.sort(key=lambda parts: max(parts[0][0] - last, 2 * (last - parts[0][0])))
            start = each.places[0][0][0]
            distance = min(abs(start - place) for place in [parts[0][0] for parts in own] or [last])
            each.cues = {
                "value": 1,
                **cues,
                **score_cues(each.score),
                **place_cues(self._layout, each.places[0], node),
            }
            each.cues["from its item" if own else "from the last item"] = math.log1p(distance / 20)
            each.cues["backwards"] = start < last and not own
        row = own[0][0] if own else None
        absent = self._brief.weights.weigh(("part",), [node], [*candidates, missed(cues)], row)
        best = max(candidates, key=lambda each: each.chance)
        if best.chance < LEAST_CHANCE and not node.is_certain and (own or options.null_logit > 0):
            return Finding(None, absent)
        return Finding.of(best, best.places[0], self._layout)

    def _reconsidered(self, found: dict[Node, Found]) -> Iterator[tuple[Node, Found]]:
        """A value is the likelier, the more of its item was found. A heading has words, and no figures."""
        copied = {node: each for node, each in found.items() if node.is_copied and isinstance(each, Finding)}
        chances = {node: each.confidence if each.parts else 0 for node, each in copied.items()}
        figures = [chance for node, chance in chances.items() if node.is_parsed]
        shared = {
            "value": 1.0,
            "no figures": bool(figures) and not any(figures),
            "form": self._layout.is_form,
        }
        for node, each in copied.items():
            if each.parts:
                others = [chances[other] for other in chances if other is not node] or [each.confidence]
                cues = shared | {"alone": logit(each.confidence)}
                cues |= {"others": sum(others) / len(others), "best other": max(others)}
                none = self._brief.weights.weigh(("part again",), [node], [Candidate(each.value, cues=cues)])
                yield node, replace(each, confidence=1 - none)


def merge(items: list[Found], more: list[Found]) -> None:
    """An item that two pieces both hold is kept once, in its fuller reading."""
    earlier = range(max(len(items) - 4 * len(more) - 64, 0), len(items))
    for item in more:
        twin = next((index for index in earlier if _are_twins(items[index], item)), None)
        if twin is None:
            items.append(item)
        else:
            items[twin] = max(items[twin], item, key=_fullness)


def _are_twins(first: Found, second: Found) -> bool:
    ours, theirs = list(findings_in(first)), list(findings_in(second))
    if places := [each.parts for each in ours if each.parts]:
        shared = sum(any(overlap(parts, other.parts) for other in theirs) for parts in places)
        return 2 * shared >= len(places)
    return [each.value for each in ours] == [each.value for each in theirs]


def _fullness(item: Found) -> int:
    return sum(end - start for each in findings_in(item) for start, end in each.parts)
