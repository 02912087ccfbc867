"""How the conformance suites fail: with what was expected, and how to mend it."""

import difflib
from collections.abc import Sequence


def expect(holds: object, expected: str, mend: str) -> None:
    __tracebackhide__ = True
    if not holds:
        raise AssertionError(f"Expected {expected}.\nTo mend it: {mend}.")


def expect_right_spelling(plugin: object, known: Sequence[str], *, base: type = object) -> None:
    """Optional methods are found by name, so a misspelt one would never be called."""
    kind = type(plugin)
    own = {*getattr(plugin, "__dict__", ()), *dir(kind)} - {*dir(base), *known}
    absent = [name for name in known if getattr(kind, name, None) is getattr(base, name, None)]
    for name in sorted(own):
        near = difflib.get_close_matches(name.lower(), absent, n=1, cutoff=0.8)
        if near and name[0] != "_" and callable(getattr(kind, name, None) or vars(plugin).get(name)):
            expect(
                near[0] in getattr(plugin, "__dict__", ()),
                f"a method named {near[0]}(), but {kind.__name__} has {name}(), which tokenloom never calls",
                f"rename it to {near[0]}, or to _{name} if it is a helper",
            )
