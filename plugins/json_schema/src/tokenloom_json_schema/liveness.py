"""Which parts of a grammar or a schema can ever end."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeVar

T = TypeVar("T", bound=Hashable)


def derivable(ways: Iterable[tuple[T, Iterable[T]]]) -> set[T]:
    """The names that have a way which needs only other such names, found in linear time."""
    waiting: dict[T, list[tuple[T, set[T]]]] = defaultdict(list)
    ready = []
    for name, needs in ways:
        for other in (needed := set(needs)):
            waiting[other].append((name, needed))
        if not needed:
            ready.append(name)
    found: set[T] = set()
    while ready:
        found.add(done := ready.pop())
        for name, needed in waiting.pop(done, ()):
            needed.discard(done)
            if not needed:
                ready.append(name)
    return found
