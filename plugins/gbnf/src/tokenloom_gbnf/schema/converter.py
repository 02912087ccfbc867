"""A rule for each value that a schema describes."""

from collections import deque
from collections.abc import Container
from functools import reduce
from typing import Any, NamedTuple

from tokenloom import GrammarError
from tokenloom_json_schema import derivable, normal
from tokenloom_json_schema.normal import NOTHING, NormalForm, Pattern, Shape, Term, both, finder, node_of

from ..parser import MAX_RULES
from . import regex, scalars
from .automaton import all_but, searching
from .rules import EMPTY, Rules, joined, literal, spelt

LAYOUTS = ("free", "line", "compact", "indent")

_BLANKS = r'([ \t]{1,20} | ([ \t]{0,8} "\r"? "\n"){1,3} [ \t]{0,80})?'
_MAX_INDENTS = 12
_MAX_COMBINED = 20_000
_MAX_COUNTING_RULES = 5000
_MAX_KEY_PATTERNS = 16
_LONG_BODY = 200
_MAX_CHAIN = 100
_LLAMA_MAX_REPEAT = 1000
_TOO_LARGE = (
    f"the schema makes too large a grammar: the limits are {MAX_RULES:,} rules, "
    f"and {_MAX_COMBINED:,} combinations of subschemas"
)


class _Value(NamedTuple):
    term: Term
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
    with normal.reading():
        form = NormalForm(schema)
        root = _Value(form.root, 0 if layout == "indent" else None)
        writer = _Writer(form, layout, for_llama, impossible=set())
        text = writer.write(root)
        if not (causes := writer.impossible_values()):
            return text
        if root in causes:
            raise normal.unsatisfiable(form.root, {value.term: cause for value, cause in causes.items()}.get)
        # Left in, they would let a model start on something that it can never finish.
        return _Writer(form, layout, for_llama, causes).write(root)


class _Writer:
    def __init__(self, form: NormalForm, layout: str, for_llama: bool, impossible: Container[_Value]) -> None:
        self._form, self._layout, self._impossible = form, layout, impossible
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
            self._combined += len(value.term) > 1
            if len(self._rules) > MAX_RULES or self._combined > _MAX_COMBINED:
                raise GrammarError(_TOO_LARGE, pointer="")
            options = self._options[self._names[value]] = [o for o in self._options_of(value) if o]
            self._rules.define(self._names[value], " | ".join(dict.fromkeys(o.body for o in options)))
        return self._rules.text()

    def impossible_values(self) -> dict[_Value, Term | None]:
        """Each with another that it cannot do without, if there is one."""
        ways = [(name, each.needs) for name, options in self._options.items() for each in options]
        possible = derivable(ways)
        lacking = {name: value for value, name in self._names.items() if name not in possible}
        causes = {name: lacking[need].term for name, needs in ways for need in needs if need in lacking}
        return {value: causes.get(name) for name, value in lacking.items()}

    def _name(self, term: Term, indents: int | None) -> str | None:
        value = _Value(term, indents if term else None)
        if value in self._impossible or NOTHING[0] in term:
            return None
        if value not in self._names:
            keys = [key for key in node_of(term).path if isinstance(key, str)] if term else ["any"]
            self._names[value] = self._rules.reserve(keys[-1] if keys else "value")
            self._queue.append(value)
        return self._names[value]

    def _options_of(self, value: _Value) -> list[_Option | None]:
        options: list[_Option | None] = []
        for shape in self._form.shapes(value.term):
            for node, keyword in shape.loose:
                cause = "branches that may overlap" if keyword == "oneOf" else ""
                raise scalars.refusal((node,), keyword, cause=cause)
            if shape.values is None:
                options.append(self._typed(shape, *value))
            else:
                options += [_Option(self._fixed(each)) for each in shape.values.values()]
        return options

    def _typed(self, shape: Shape, term: Term, indents: int | None) -> _Option | None:
        kind = shape.kind
        if kind in ("object", "array"):
            return self._object(shape, term, indents) if kind == "object" else self._array(shape, indents)
        if kind in ("string", "number"):
            body = (scalars.string if kind == "string" else scalars.number)(self._rules, term, shape)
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
            written = spelt(value)
            if isinstance(value, float) and value % 1 == 0:
                return f"({literal(str(int(value)))} | {literal(written)})"
            return literal(written)
        marks = self._marks("{}" if isinstance(value, dict) else "[]", None)
        if isinstance(value, dict):
            members = [joined(literal(spelt(k)), marks.colon, self._fixed(v)) for k, v in value.items()]
        else:
            members = list(map(self._fixed, value))
        return (
            joined(marks.opening, f" {marks.comma} ".join(members), marks.closing) if value else marks.empty
        )

    def _array(self, shape: Shape, indents: int | None) -> _Option | None:
        least, most = scalars.count_range(shape)
        n_first = max(1, len(shape.prefix))
        marks = self._marks("[]", indents if not shape.prefix and shape.items is not None else None)
        names: list[str] = []
        for index in range(n_first + 1):
            name = None if index == most else self._name(shape.item(index), marks.indents)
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

    def _other_members(
        self, shape: Shape, term: Term, names: list[str], marks: _Marks
    ) -> list[tuple[str, str]]:
        """The key and the value of each kind of member that has no declared name."""
        patterns = dict.fromkeys(pattern for others in shape.others for pattern, _ in others.patterns)
        listed = [name for name in dict.fromkeys(n for p in patterns for n in p.names) if name not in names]
        owners = [pattern for pattern in patterns if not pattern.names]
        by_name = {name: [pattern for pattern in owners if finder(pattern.exact)(name)] for name in listed}
        for pattern in patterns:
            for name in by_name.keys() & pattern.names:
                by_name[name].append(pattern)

        def value_for(matched: list[Pattern]) -> str | None:
            found: Term = ()
            for others in shape.others:
                own = [term for pattern, term in others.patterns if pattern in matched]
                found = reduce(both, own or [others.rest or ()], found)
            return self._name(found, marks.indents)

        members = [(literal(spelt(n)), v) for n, matched in by_name.items() if (v := value_for(matched))]
        names = names + listed
        if not owners:
            if (value := value_for([])) and (declared := tuple(sorted(names))) not in self._other_keys:
                # Telling other keys from these takes up to a rule for each character.
                if len(self._rules) + sum(map(len, names)) > 2 * MAX_RULES:
                    raise GrammarError(_TOO_LARGE, pointer="")
                self._other_keys[declared] = scalars.quoted(self._rules, all_but(set(names)), "key")
            return members + ([(self._other_keys[declared] or "", value)] if value else [])
        with scalars.blaming(term, "patternProperties"):
            if len(owners) > _MAX_KEY_PATTERNS:
                raise regex.Inexpressible(f"more than {_MAX_KEY_PATTERNS} patterns")
            trees = list(map(scalars.tree_of, owners))
            exact = [(regex.Anchor(True), regex.literal(name), regex.Anchor(False)) for name in names]
            taken = [regex.Choice(tuple(map(regex.Sequence, exact)))] if names else []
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

    def _object(self, shape: Shape, term: Term, indents: int | None) -> _Option | None:
        if shape.names:
            raise scalars.refusal(term, "propertyNames")
        required = dict.fromkeys(shape.required)
        names = list(dict.fromkeys([*shape.order, *required, *shape.members]))
        declares = shape.order or any(p.names for others in shape.others for p, _ in others.patterns)
        marks = self._marks("{}", indents if declares else None)
        values = {name: self._name(shape.member(name), marks.indents) for name in names}
        if not all(values[name] for name in required):
            return None
        members = [
            (joined(literal(spelt(name)), marks.colon, value), name in required)
            for name, value in values.items()
            if value
        ]
        kinds = self._other_members(shape, term, names, marks)
        other = " | ".join(joined(key, marks.colon, value) for key, value in kinds)
        least, most = scalars.count_range(shape)
        least = least if least > len(required) else 0
        most = None if not other and most is not None and most >= len(members) else most
        for keyword, count in (("minProperties", least), ("maxProperties", most)):
            # Undeclared keys may repeat, so only one of them is sure to count.
            uncountable = keyword == "minProperties" and other and least > len(required) + 1
            if uncountable or (count or 0) * len(members) > _MAX_COUNTING_RULES:
                raise scalars.refusal(term, keyword, cause="so many keys to count")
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
