"""The members of an object that is not written as JSON."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import tokenloom

from .cursor import Cursor, Run
from .patterns import Choice, Pattern, Repeat, Seq, optional


class MemberSet(NamedTuple):
    """One form that the object can take."""

    declared: Mapping[str, Pattern]
    required: frozenset[str]
    other: Pattern | None


class Members(Pattern):
    """A parser takes any members in any order. One that guards also counts them, which no grammar can."""

    def __init__(
        self,
        sets: Sequence[MemberSet],
        known: Mapping[str, Pattern],
        other: Pattern,
        separator: Pattern | str,
    ) -> None:
        self._sets, self._other, self._separator = sets, other, separator
        self._known = {key: known[key] for key in sorted(known, key=len, reverse=True)}
        self._lenient = self._any_number([*self._known.values(), other])

    def strict(self, key_order: tokenloom.kit.KeyOrder) -> Pattern:
        """For a grammar. Where the order is free, it lets members repeat and leaves them to the guard."""
        options = []
        for each in self._sets:
            every = [*each.declared.values(), *filter(None, [each.other])]
            is_free = key_order == "any" or (key_order == "auto" and each.declared.keys() - each.required)
            options.append(self._any_number(every) if is_free and every[1:] else self._in_order(each))
        return Choice(*options)

    def run(self, cursor: Cursor) -> Run:
        return self._counting(cursor) if cursor.guarding else self._lenient.run(cursor)

    def _counting(self, cursor: Cursor) -> Run:
        used: set[str | None] = set()
        sets = self._sets
        while True:
            is_open = any(each.other for each in sets)
            left: list[tuple[str | None, Pattern]] = [
                (key, pattern)
                for key, pattern in self._known.items()
                if key not in used and (is_open or any(key in each.declared for each in sets))
            ]
            for key, pattern in left + [(None, self._other)] * is_open:
                mark = cursor.mark()
                if (yield from Seq(self._separator if used else "", pattern).run(cursor)):
                    cursor.keep(mark)
                    used.add(key)
                    sets = [each for each in sets if each.other or key in each.declared]
                    break
                if not cursor.back_to(mark):
                    return False
            else:
                return any(each.required <= used for each in sets)

    def _any_number(self, members: Sequence[Pattern]) -> Pattern:
        member = Choice(*members)
        return optional(member, Repeat(Seq(self._separator, member)))

    def _in_order(self, members: MemberSet) -> Pattern:
        separator, other = self._separator, members.other
        listed = [(pattern, key in members.required) for key, pattern in members.declared.items()]
        later = [Seq(separator, each) if required else optional(separator, each) for each, required in listed]
        if other is not None:
            later.append(Repeat(Seq(separator, other)))
        if separator == "":
            return Seq(*later)
        starts: list[Pattern | str] = []
        for index, (first, required) in enumerate(listed):
            starts.append(Seq(first, *later[index + 1 :]))
            if required:
                return Choice(*starts)
        return Choice(*starts, "" if other is None else optional(other, later[-1]))
