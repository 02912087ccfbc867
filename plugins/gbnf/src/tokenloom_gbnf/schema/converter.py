"""A rule for each value that a schema describes."""

import json
from collections import deque
from itertools import combinations
from typing import Any, NamedTuple

from tokenloom import GrammarError

from ..analysis import derivable
from ..parser import MAX_RULES
from . import regex, scalars
from .automaton import accepts, all_but, searching
from .parts import Document, Part, Parts, count_range, types_of, values_of
from .rules import EMPTY, Rules, joined, literal, spelt

LAYOUTS = ("free", "line", "compact", "indent")

_BLANKS = r'([ \t]{1,20} | ([ \t]{0,8} "\r"? "\n"){1,3} [ \t]{0,80})?'
_MAX_INDENTS = 12
_MAX_COMBINED = 20_000
_MAX_COUNTING_RULES = 5000
_MAX_KEY_PATTERNS = 16
_MAX_COMPARED_BRANCHES = 300
_LONG_BODY = 200
_MAX_CHAIN = 100
_LLAMA_MAX_REPEAT = 1000
_TOO_LARGE = (
    f"the schema makes too large a grammar: the limits are {MAX_RULES:,} rules, "
    f"and {_MAX_COMBINED:,} combinations of subschemas"
)


class _Value(NamedTuple):
    parts: Parts
    indents: int | None
    """None for a value that stays on one line."""


class _Marks(NamedTuple):
    opening: str
    comma: str
    colon: str
    closing: str
    empty: str
    indents: int | None
    """Those of the values inside."""


class _Option(NamedTuple):
    body: str
    needs: tuple[str, ...] = ()
    """The rules that it cannot do without."""


def convert(schema: Any, layout: str, *, for_llama: bool) -> str:
    document = Document(schema)
    root = _Value(document.parts(schema, ()), 0 if layout == "indent" else None)
    writer = _Writer(document, layout, for_llama, impossible=set())
    text = writer.write(root)
    if impossible := writer.impossible_values():
        if root in impossible:
            raise _unsatisfiable(root, writer.causes(impossible))
        # Left in, they would let a model start on something that it can never finish.
        text = _Writer(document, layout, for_llama, impossible).write(root)
    return text


def _unsatisfiable(value: _Value, causes: dict[_Value, _Value]) -> GrammarError:
    seen = set()
    while value in causes and value not in seen:
        seen.add(value)
        value = causes[value]
    reason = "a $ref cycle with no base: every value would hold another" if value in seen else "no value fits"
    return value.parts[0].error(f"the schema is unsatisfiable: {reason}")


class _Writer:
    def __init__(self, document: Document, layout: str, for_llama: bool, impossible: set[_Value]) -> None:
        self._document, self._layout, self._impossible = document, layout, impossible
        self._for_llama = for_llama
        self._rules = Rules(_LLAMA_MAX_REPEAT if for_llama else 10**9)
        self._names: dict[_Value, str] = {}
        self._options: dict[str, list[_Option]] = {}
        self._queue: deque[_Value] = deque()
        self._other_keys: dict[tuple[str, ...], str | None] = {}
        self._combined = 0
        self._blanks = self._rules.add("ws", _BLANKS) if layout == "free" else ""

    def write(self, root: _Value) -> str:
        self._rules.define("root", joined(self._blanks, self._name(*root) or "", self._blanks))
        while self._queue:
            value = self._queue.popleft()
            self._combined += len(value.parts) > 1
            if len(self._rules) > MAX_RULES or self._combined > _MAX_COMBINED:
                raise GrammarError(_TOO_LARGE, pointer="")
            options = self._options[self._names[value]] = [o for o in self._options_of(value) if o]
            self._rules.define(self._names[value], " | ".join(dict.fromkeys(o.body for o in options)))
        return self._rules.text()

    def impossible_values(self) -> set[_Value]:
        possible = derivable(
            (name, each.needs) for name, options in self._options.items() for each in options
        )
        return {value for value, name in self._names.items() if name not in possible}

    def causes(self, impossible: set[_Value]) -> dict[_Value, _Value]:
        by_name = {self._names[value]: value for value in impossible}
        return {
            value: by_name[need]
            for name, value in by_name.items()
            for option in self._options[name]
            for need in option.needs
            if need in by_name
        }

    def _name(self, parts: Parts, indents: int | None) -> str | None:
        value = _Value(tuple(dict.fromkeys(parts)), indents if parts else None)
        if value in self._impossible:
            return None
        if value not in self._names:
            keys = [key for key in parts[0].path if isinstance(key, str)] if parts else ["any"]
            self._names[value] = self._rules.reserve(keys[-1] if keys else "value")
            self._queue.append(value)
        return self._names[value]

    def _options_of(self, value: _Value) -> list[_Option | None]:
        parts, indents = value
        for keyword in ("anyOf", "oneOf"):
            for part, branches in values_of(parts, keyword):
                rest = tuple(other for other in parts if other is not part)
                choices = [rest + self._document.child(part, keyword, i) for i in range(len(branches))]
                if any(part in choice for choice in choices):
                    raise part.error("this $ref leads back to itself and never to a value", keyword)
                if keyword == "oneOf" and not self._are_disjoint(choices):
                    raise part.refusal("oneOf", "branches that may overlap")
                names = [self._name(choice, indents) for choice in choices]
                return [_Option(name, (name,)) for name in names if name]
        if (listed := scalars.listed_values(parts)) is not None:
            return [_Option(self._fixed(each)) for each in scalars.fitting_values(parts, listed)]
        types = types_of(parts)
        return [self._typed(kind, value) for kind in types if kind != "integer" or "number" not in types]

    def _are_disjoint(self, choices: list[Parts]) -> bool:
        def apart(both: Parts) -> bool:
            types = types_of(both)
            if not types or scalars.listed_values(both) == []:
                return True
            names = (name for _, names in values_of(both, "required") for name in names)
            return types == ["object"] and any(
                not types_of(member := self._member(both, name)) or scalars.listed_values(member) == []
                for name in names
            )

        few = len(choices) <= _MAX_COMPARED_BRANCHES
        return few and all(apart(first + second) for first, second in combinations(choices, 2))

    def _typed(self, kind: str, value: _Value) -> _Option | None:
        if kind in ("object", "array"):
            return self._object(*value) if kind == "object" else self._array(*value)
        if kind == "string":
            body = scalars.string(self._rules, value.parts)
        elif kind in ("number", "integer"):
            body = scalars.number(self._rules, value.parts, integer=kind == "integer")
        else:
            body = '"null"' if kind == "null" else '"true" | "false"'
        return _Option(body) if body else None

    def _marks(self, brackets: str, indents: int | None) -> _Marks:
        left, right, blanks = brackets[0], brackets[1], self._blanks
        space = "" if self._layout == "compact" else " "
        if blanks:
            opening, comma, colon = f'"{left}" {blanks}', f'{blanks} "," {blanks}', f'{blanks} ":" {blanks}'
            return _Marks(opening, comma, colon, f'{blanks} "{right}"', f'{opening} "{right}"', None)
        texts = [left, f",{space}", f":{space}", right, brackets]
        if indents is not None and indents < _MAX_INDENTS:
            line = "\n" + "  " * indents
            texts = [f"{left}{line}  ", f",{line}  ", ": ", line + right, brackets]
        opening, comma, colon, closing, empty = map(literal, texts)
        inner = None if indents is None or indents >= _MAX_INDENTS else indents + 1
        return _Marks(opening, comma, colon, closing, empty, inner)

    def _fixed(self, value: Any) -> str:
        if not isinstance(value, dict | list):
            spellings = [spelt(value) if isinstance(value, str) else json.dumps(value)]
            if isinstance(value, float) and value % 1 == 0:
                return f"({literal(str(int(value)))} | {literal(spellings[0])})"
            return literal(spellings[0])
        marks = self._marks("{}" if isinstance(value, dict) else "[]", None)
        if isinstance(value, dict):
            members = [joined(literal(spelt(k)), marks.colon, self._fixed(v)) for k, v in value.items()]
        else:
            members = list(map(self._fixed, value))
        return (
            joined(marks.opening, f" {marks.comma} ".join(members), marks.closing) if value else marks.empty
        )

    def _item(self, parts: Parts, index: int) -> Parts:
        found: Parts = ()
        for part in parts:
            listed = isinstance(part.keywords.get("items"), list)
            first, rest = ("items", "additionalItems") if listed else ("prefixItems", "items")
            if index < len(part.keywords.get(first, ())):
                found += self._document.child(part, first, index)
            elif rest in part.keywords:
                found += self._document.child(part, rest)
        return found

    def _array(self, parts: Parts, indents: int | None) -> _Option | None:
        least, most = count_range(parts, "Items")
        if most is not None and most < least:
            return None
        lists = [
            v for key in ("items", "prefixItems") for _, v in values_of(parts, key) if isinstance(v, list)
        ]
        n_first = max([1, *map(len, lists)])
        marks = self._marks("[]", indents if not lists and any(values_of(parts, "items")) else None)
        names: list[str] = []
        for index in range(n_first + 1):
            name = None if index == most else self._name(self._item(parts, index), marks.indents)
            if name is None:
                most = index
                break
            names.append(name)
        if most is not None and most < least:
            return None
        tail = EMPTY
        if len(names) > n_first:
            more = joined(marks.comma, names[-1])
            tail = self._rules.repeat(more, max(least - n_first, 0), most and most - n_first)
        for index in range(min(len(names), n_first) - 1, 0, -1):
            tail = self._rules.repeat(joined(marks.comma, names[index], tail), int(index < least), 1)
        options = [joined(marks.opening, names[0], tail, marks.closing)] if names else []
        return _Option(" | ".join(options + [marks.empty] * (not least)), tuple(names[:least]))

    def _member(self, parts: Parts, name: str) -> Parts:
        found: Parts = ()
        for part in parts:
            keys = [("properties", name)] if name in part.keywords.get("properties", ()) else []
            for pattern in part.keywords.get("patternProperties", ()):
                with scalars.blaming(part, "patternProperties"):
                    if accepts(scalars.search_for(regex.parse(pattern)), name):
                        keys.append(("patternProperties", pattern))
            for key in keys:
                found += self._document.child(part, *key)
            if not keys and "additionalProperties" in part.keywords:
                found += self._document.child(part, "additionalProperties")
        return found

    def _other_members(self, parts: Parts, names: list[str], marks: _Marks) -> list[tuple[str, str]]:
        """The key and the value of each kind of member that has no declared name."""
        owners = [(part, p) for part, patterns in values_of(parts, "patternProperties") for p in patterns]

        def value_for(matched: list[tuple[Part, str]]) -> str | None:
            found = [self._document.child(part, "patternProperties", pattern) for part, pattern in matched]
            for part, schema in values_of(parts, "additionalProperties"):
                if all(owner is not part for owner, _ in matched):
                    if schema is False:
                        return None
                    found.append(self._document.child(part, "additionalProperties"))
            return self._name(sum(found, ()), marks.indents)

        if not owners:
            if (value := value_for([])) and (declared := tuple(sorted(names))) not in self._other_keys:
                # Telling other keys from these takes up to a rule for each character.
                if len(self._rules) + sum(map(len, names)) > 2 * MAX_RULES:
                    raise GrammarError(_TOO_LARGE, pointer="")
                self._other_keys[declared] = scalars.quoted(self._rules, all_but(set(names)), "key")
            return [(self._other_keys[declared] or "", value)] if value else []
        with scalars.blaming(owners[0][0], "patternProperties"):
            if len(owners) > _MAX_KEY_PATTERNS:
                raise regex.Inexpressible(f"more than {_MAX_KEY_PATTERNS} patterns")
            trees = [regex.parse(pattern) for _, pattern in owners]
            exact = [(regex.Anchor(True), regex.literal(name), regex.Anchor(False)) for name in names]
            taken = [regex.Choice(tuple(map(regex.Sequence, exact)))] if names else []
            members = []
            # Sets of patterns that some key matches together. The list grows as it is walked.
            groups: list[tuple[int, ...]] = [()]
            for group in groups:
                wanted = [trees[index] for index in group]
                later = range(group[-1] + 1 if group else 0, len(trees))
                groups += [(*group, i) for i in later if scalars.search_for(*wanted, trees[i])]
                if len(groups) > 2 * _MAX_KEY_PATTERNS:
                    raise regex.Inexpressible("so many patterns that overlap")
                if value := value_for([owners[index] for index in group]):
                    unwanted = [tree for index, tree in enumerate(trees) if index not in group]
                    if key := scalars.quoted(self._rules, searching(wanted, unwanted + taken), "key"):
                        members.append((key, value))
            return members

    def _object(self, parts: Parts, indents: int | None) -> _Option | None:
        required = dict.fromkeys(name for _, names in values_of(parts, "required") for name in names)
        declared = [name for _, properties in values_of(parts, "properties") for name in properties]
        names = list(dict.fromkeys([*declared, *required]))
        marks = self._marks("{}", indents if declared else None)
        values = {name: self._name(self._member(parts, name), marks.indents) for name in names}
        if not all(values[name] for name in required):
            return None
        members = [
            (joined(literal(spelt(name)), marks.colon, value), name in required)
            for name, value in values.items()
            if value
        ]
        kinds = self._other_members(parts, names, marks)
        other = " | ".join(joined(key, marks.colon, value) for key, value in kinds)
        least, most = count_range(parts, "Properties")
        least = least if least > len(required) else 0
        most = None if not other and most is not None and most >= len(members) else most
        for keyword, count in (("minProperties", least), ("maxProperties", most)):
            # Undeclared keys may repeat, so only one of them is sure to count.
            uncountable = keyword == "minProperties" and other and least > len(required) + 1
            if uncountable or (count or 0) * len(members) > _MAX_COUNTING_RULES:
                raise next(values_of(parts, keyword))[0].refusal(keyword, "so many keys to count")
        body = self._members(members, other and self._rules.add("member", other), least, most, marks)
        options = [joined(marks.opening, body, marks.closing)] if body else []
        options += [] if required or least else [marks.empty]
        return _Option(" | ".join(options), tuple(values[n] or "" for n in required)) if options else None

    def _members(
        self, members: list[tuple[str, bool]], other: str, least: int, most: int | None, marks: _Marks
    ) -> str | None:
        """One member or more. `rest[n]` is what may follow once n were written, built from the last back."""
        rules = self._rules
        top = max(least, 1) if most is None else min(most, len(members))
        rest: dict[int, str] = {}
        for count in range(min(top, len(members)) + 1):
            fewest, room = max(least - count, int(not count)), None if most is None else most - count
            if fewest > 1 or (room is not None and room < fewest) or (fewest and not other):
                continue
            more = joined(marks.comma, other)
            if count:
                rest[count] = rules.repeat(more, fewest, room) if other else EMPTY
            else:
                rest[count] = joined(other, rules.repeat(more, 0, room and room - 1))
        first_required = next((i for i, (_, needed) in enumerate(members) if needed), len(members))
        # llama.cpp refuses a chain of more than 256 rules that can each begin with the next.
        stride = 1 + len(members) // _MAX_CHAIN if self._for_llama else 1
        for index, (member, needed) in reversed(list(enumerate(members))):
            shared = len(rest) > 1 + (0 in rest) or index <= first_required
            if index % stride == 0:
                rest = {
                    count: rules.add("rest", body)
                    if body != EMPTY and (shared or len(body) > _LONG_BODY)
                    else body
                    for count, body in rest.items()
                }
            after, rest = rest, {}
            for count in range(int(index > first_required), min(top, index) + 1):
                following = min(count + 1, top) if most is None else count + 1
                written = joined(marks.comma if count else "", member)
                options = [joined(written, after[following])] if following in after else []
                if not needed and count in after:
                    same = following == count
                    options = [joined(f"({written})?", after[count])] if same else [*options, after[count]]
                if options:
                    body = " | ".join(options)
                    rest[count] = rules.add("rest", body) if count and options[1:] else body
        return rules.add("members", rest[0]) if 0 in rest else None
