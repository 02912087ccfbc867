"""Reads one piece of a text. It runs inside the decode loop, as a search whose branches are the fields."""

import math
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import regex

import tokenloom

from . import parsing
from .deciding import LEAST_SCORE, Finding, assign, overlap
from .index import Index, opening_of
from .options import ExtractOptions
from .parsing import Parsed, Span
from .probing import MAX_VALUE_TOKENS, Probe, log_mass
from .prompting import Prompter, as_written, spelled
from .shapes import Node, Path, checker_of
from .writing import OneValue

T = TypeVar("T")
Steps: TypeAlias = Generator[Iterable[tokenloom.Branch], None, T]
Found: TypeAlias = "Finding | dict[str, Found] | list[Found] | None"

MAX_ITEMS = 256
_ROUNDS, _ROUNDS_IF_NEEDED = 2, 8
_MOST_AT_ONCE = 64
_LEAST_ITEM_SCORE = -4.0
_SURE_OF_NULL = 3.0
# A model that must copy something, and finds nothing, copies such a word.
_FILLERS = frozenset("a an and at by for from in is it of on or the to with".split())  # noqa: SIM905
_FILLER_TOLL = 3.0
_LINE_TOLL = 0.7
_LABEL_REACH = 32


class Reading:
    def __init__(
        self,
        model: tokenloom.Model,
        root: Node,
        prompter: Prompter,
        grammars: Mapping[Node, tokenloom.Grammar[Any]],
        options: ExtractOptions,
        text: str,
        offset: int,
    ) -> None:
        self.prompt = prompter.prompt(text)
        self.claims: dict[Node, list[Finding]] = {}
        """For each single value, all that it might be."""
        self.lists: dict[Node, list[Found]] = {}
        self._model, self._vocab, self._grammars = model, model.vocab, grammars
        self._parts = {node: path for path, node in root.parts(prompter.root_path)}
        self._text, self._offset = text, offset
        self._parsed: dict[str, dict[Span, Parsed]] = {}
        self._indexes: dict[Node, Index] = {}
        self._index_fields(root, Index.of_text(self._vocab, text), options)

    @property
    def request(self) -> dict[str, Any]:
        return {"search": _Reader(steps=self._run), "samplers": "greedy", "drafter": "none"}

    def _index_fields(self, parent: Node, runs: Index, options: ExtractOptions) -> None:
        for _, node in parent.parts():
            if node.item:
                self._index_fields(node.item, runs, options)
            elif node.kind == "label":
                entries = [(label, (number, number)) for number, label in enumerate(node.labels)]
                self._indexes[node] = Index.of_entries(self._vocab, entries)
            elif node.kind == "string":
                self._indexes[node] = runs
            elif node.kind not in ("free", "boolean"):
                if node.kind not in self._parsed:
                    self._parsed[node.kind] = parsing.find(node.kind, self._text, options)
                spans = filter(self._admission(node), self._parsed[node.kind])
                entries = [(" ".join(self._text[slice(*span)].split()), span) for span in spans]
                self._indexes[node] = Index.of_entries(self._vocab, entries)

    def _run(self, root: tokenloom.Branch) -> tokenloom.SearchSteps:
        self._root = root
        yield [root]
        yield from self._read_singles()
        for node, path in self._parts.items():
            if node.kind == "array":
                self.lists[node], _ = yield from self._read_list(node, _key(path), [])
            elif node not in self._indexes:
                finding = yield from self._single(node, _key(path), [])
                self.claims[node] = [finding] if finding else []
        root.push(min(self._vocab.end_tokens))
        yield [root]
        return [(root, 0.0)]

    def _read_singles(self) -> Steps[None]:
        """Each field is asked by itself. One that then has no value gets its next likeliest path tried."""
        nodes = [node for node in self._parts if node in self._indexes]
        probes = {node: self._probe(node, _key(self._parts[node]), []) for node in nodes}
        chosen: dict[Node, Finding] = {}
        for turn in range(_ROUNDS_IF_NEEDED):
            due = [node for node in nodes if _is_promising(node, probes[node], chosen.get(node), turn)]
            if not due:
                break
            yield from self._follow([probes[node] for node in due])
            self.claims |= {node: self._findings(node, probes[node]) for node in due}
            chosen = assign(self.claims)

    def _read_list(self, node: Node, key: str, used: list[Span]) -> Steps[tuple[list[Found], str]]:
        """Items are read in turn, each after those before it, until the model would close the list."""
        assert node.item is not None
        items: list[Found] = []
        written: list[str] = []
        opening = '{"' if node.item.members else '"'
        while len(items) < node.schema.get("maxItems", math.inf):
            if len(items) == MAX_ITEMS:
                raise tokenloom.GenerationError(f"a list went past {MAX_ITEMS} items: lower piece_tokens")
            before = f"{key} [{', '.join(written)}"
            more = before + ", " * bool(items)
            ends = [before + "]}", before + '], "', *[f"{key} null"] * (not items)]
            goes_on = yield from self._odds(more + opening, ends)
            if goes_on < (0 if items else LEAST_SCORE) and len(items) >= node.schema.get("minItems", 0):
                break
            taken = len(used)
            item, text = yield from self._read(node.item, more.removesuffix(" "), used)
            if not any(findings_in(item)) or (text in written and len(used) == taken):
                break
            items.append(item)
            written.append(text)
        return items, f"[{', '.join(written)}]"

    def _read(self, node: Node, key: str, used: list[Span]) -> Steps[tuple[Found, str]]:
        """A part of a list's item, and how the answer spells it."""
        if node.item:
            return (yield from self._read_list(node, key, used))
        if node.members:
            members: dict[str, Found] = {}
            written: list[str] = []
            for name, member in node.members.items():
                inner = _spaced(key) + "{" + ", ".join([*written, f"{spelled(name)}:"])
                members[name], text = yield from self._read(member, inner, used)
                written.append(f"{spelled(name)}: {text}")
                if member.needed and members[name] is None:
                    return None, "null"
            return members, "{" + ", ".join(written) + "}"
        finding = yield from self._single(node, key, used)
        if finding is None:
            return None, "null"
        if finding.span is None:
            return finding, spelled(as_written(finding.value))
        start, end = (place - self._offset for place in finding.span)
        used += [] if node.overlapping and not key.endswith(("[", ",")) else [(start, end)]
        return finding, spelled(" ".join(self._text[start:end].split()))

    def _single(self, node: Node, key: str, used: list[Span]) -> Steps[Finding | None]:
        if node.kind == "boolean":
            return self._affirm(node, key)
        return self._write(node, key) if node.kind == "free" else self._pick(node, key, used)

    def _affirm(self, node: Node, key: str) -> Steps[Finding | None]:
        true, false, null = (_spaced(key) + word for word in ("true", "false", "null"))
        if not node.is_certain and (yield from self._odds(null, [true, false])) > 0:
            return None
        odds = yield from self._odds(true, [false])
        return Finding(odds > 0, None, -math.log1p(math.exp(-abs(odds))))

    def _pick(self, node: Node, key: str, used: list[Span]) -> Steps[Finding | None]:
        is_item = key.endswith(("[", ","))
        probe = self._probe(node, key, [] if node.overlapping and not is_item else used)
        for _ in range(_ROUNDS + 1):
            if probe.best_untried > max(probe.best, probe.floor):
                yield from self._follow([probe])
        last = self._offset + (used[-1][1] if used else 0)

        def rank(finding: Finding) -> tuple[float, float]:
            """An item's values stand together, and the next item comes after them."""
            start = finding.span[0] if finding.span else last
            between = self._text[min(start, last) - self._offset : max(start, last) - self._offset]
            lines = len(regex.findall(r"\n\s*", between))
            toll = _LINE_TOLL * min(lines, 4) if start < last or not _opens_item(key) else 0
            return finding.score - toll, -max(start - last, 2 * (last - start))

        best = max(self._findings(node, probe, by_label=False), key=rank, default=None)
        least = LEAST_SCORE if not node.is_certain else _LEAST_ITEM_SCORE if is_item else -math.inf
        return best if best and rank(best)[0] > least else None

    def _write(self, node: Node, key: str) -> Steps[Finding | None]:
        """A value in the model's own words."""
        if not node.is_certain and (yield from self._odds(_spaced(key) + '"', [_spaced(key) + "null"])) < 0:
            return None
        plan = {"grammar": self._grammars[node], "samplers": [OneValue()], "logprobs": 0}
        branch = self._root.start(self._tokens(key), aside=True, max_tokens=2 * MAX_VALUE_TOKENS, **plan)
        branch.run_on()
        yield [branch]
        result = _result_of(branch)
        if "value" not in result.notes:
            raise tokenloom.GenerationError(
                f"the model did not end the value after {key[-80:]}: set a max_length"
            )
        steps = [event.logprob or 0.0 for event in result.events or ()][1:]
        # A text has many wordings, so its figure is the mean of its tokens'.
        return Finding(result.notes["value"], None, sum(steps) / max(len(steps), 1))

    def _odds(self, answer: str, others: list[str]) -> Steps[float]:
        """The log-odds of an answer against the others, at the token where they part."""
        tokens, rivals = self._tokens(answer), list(map(self._tokens, others))
        shared = min(len(tokens) - 1, *(tokenloom.common_prefix(tokens, rival) for rival in rivals))
        branch = self._root.start(tokens[:shared], aside=True)
        yield [branch]
        if branch.outcome is not None:
            _result_of(branch)
        row = branch.logits
        against = {rival[shared] for rival in rivals} - {tokens[shared]}
        branch.drop()
        return row.item(tokens[shared]) - log_mass(row, np.array(list(against), np.intp))

    def _follow(self, probes: list[Probe]) -> Steps[None]:
        for first in range(0, len(probes), _MOST_AT_ONCE):
            branches = [probe.start(self._root) for probe in probes[first : first + _MOST_AT_ONCE]]
            yield branches
            for branch in branches:
                _result_of(branch)

    def _probe(self, node: Node, key: str, used: list[Span]) -> Probe:
        suits, index = self._admission(node), self._indexes[node]
        opening = b'"' if key.endswith("[") else opening_of(self._vocab)
        if key.endswith("[") and len(self._vocab.longest_matches(b' ["')) == 1:
            key, opening = key.removesuffix(" ["), b' ["'
        elif opening == b'"':
            key = _spaced(key)

        def admits(span: Span) -> bool:
            return node.kind == "label" or (suits(span) and not any(overlap(span, each) for each in used))

        if node.is_certain:
            return Probe(self._tokens(key), opening, index, admits, -math.inf, math.inf)
        # Where no other field competes for the words, only the model can say that there is no value.
        competes = node in self._parts and node.kind != "label" and not node.overlapping
        return Probe(self._tokens(key), opening, index, admits, LEAST_SCORE - 1, _SURE_OF_NULL * competes)

    def _admission(self, node: Node) -> Callable[[Span], bool]:
        """Bounds, lengths and patterns pick among the runs, where they would otherwise fail the result."""
        keywords = ("pattern", "minLength", "maxLength", "minimum", "maximum", "multipleOf")
        limits = {
            name: value
            for name, value in node.schema.items()
            if name in keywords or name.startswith("exclusiveM")
        }
        checker = checker_of(limits) if limits else None
        form = _FORMS.get(node.schema.get("format", ""))

        def suits(span: Span) -> bool:
            value = self._meaning(node, span).value
            if node.kind == "string" and not regex.search(form or r"[\p{L}\p{N}\p{S}%]", value):
                return False
            return checker is None or checker.is_valid(float(value) if node.kind == "decimal" else value)

        return suits

    def _meaning(self, node: Node, span: Span) -> Parsed:
        if node.kind == "label":
            return Parsed(list(node.labels.values())[span[0]])
        return Parsed(self._text[slice(*span)]) if node.kind == "string" else self._parsed[node.kind][span]

    def _findings(self, node: Node, probe: Probe, *, by_label: bool = True) -> list[Finding]:
        findings: list[Finding] = []
        for places, logprob in probe.values.items():
            for span in sorted(places, key=lambda span: -self._naming(node, span)) if by_label else places:
                value, note = self._meaning(node, span)
                place = None if node.kind == "label" else (span[0] + self._offset, span[1] + self._offset)
                score = logprob - _FILLER_TOLL * (
                    node.kind == "string" and _FILLERS.issuperset(value.split())
                )
                findings.append(Finding(value, place, score, note, probe.null_logit))
        return findings

    def _naming(self, node: Node, span: Span) -> int:
        """How many words of the field's name stand just before this place."""
        before = self._text[max(span[0] - _LABEL_REACH, 0) : span[0]].rpartition("\n")[2].lower()
        name = str(self._parts[node][-1]).lower()
        return len({*regex.findall(r"\p{L}+", name)} & {*regex.findall(r"\p{L}+", before)})

    def _tokens(self, answer: str) -> list[int]:
        tokens = [*self.prompt, *self._vocab.tokenize(answer)]
        if len(tokens) + _LABEL_REACH > self._model.n_ctx:
            raise tokenloom.OptionError("the answer outgrew the context: raise n_ctx, or lower piece_tokens")
        return tokens


_FORMS = {
    "email": r"^[^\s@]+@[^\s@]+\.\w+\Z",
    "uri": r"^\w[\w+.-]*:\S+\Z",
    "uuid": r"^\p{AHex}{8}(-?\p{AHex}{4}){3}-?\p{AHex}{12}\Z",
    "ipv4": r"^\d+(\.\d+){3}\Z",
}


class _Reader(tokenloom.Search):
    scores: ClassVar[bool] = False
    steps: Any

    def run(self, root: tokenloom.Branch) -> tokenloom.SearchSteps:
        steps: tokenloom.SearchSteps = self.steps(root)
        return steps


def findings_in(found: Found) -> Iterable[Finding]:
    if isinstance(found, Finding):
        yield found
    elif found is not None:
        for part in found.values() if isinstance(found, dict) else found:
            yield from findings_in(part)


def _is_promising(node: Node, probe: Probe, chosen: Finding | None, turn: int) -> bool:
    if chosen is None and node.is_certain:
        return bool(probe.untried)
    return (turn < _ROUNDS or node.kind == "label") and probe.best_untried > (
        chosen.score if chosen else LEAST_SCORE
    )


def _opens_item(key: str) -> bool:
    return bool(regex.search(r'[\[,](?: ?\{"(?:[^"\\]|\\.)*":)*\Z', key[-500:]))


def _key(path: Path) -> str:
    return " ".join(f"{{{spelled(name)}:" for name in path)


def _spaced(key: str) -> str:
    return key if key.endswith("[") else key + " "


def _result_of(branch: tokenloom.Branch) -> tokenloom.Result[Any]:
    outcome = branch.outcome
    branch.drop()
    if not isinstance(outcome, tokenloom.Result):
        raise outcome or tokenloom.GenerationError("a field was left unread")
    return outcome
