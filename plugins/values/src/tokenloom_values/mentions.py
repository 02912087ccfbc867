from typing import Any, NamedTuple


class Mention(NamedTuple):
    """A phrase of the text, and its value."""

    start: int
    end: int
    """With `start`, the phrase with its sign, brackets, scale and zone, but no currency outside it."""
    value: Any
    """As JSON data: an int, a float, a decimal string or an ISO string."""
    rival: Any = None
    """The other reading, if two remain. An integer's may be a fraction."""
    option: str | None = None
    """The option that would decide between them."""
    note: str | None = None
    """The assumption that the value rests on."""
