from typing import Any, NamedTuple


class Mention(NamedTuple):
    """A phrase of the text, and its value."""

    start: int
    end: int
    value: Any
    """As JSON data: an int, a float, a decimal string or an ISO string."""
    rival: Any = None
    """The other reading, if two remain."""
    option: str | None = None
    """The option that would decide between them."""
    note: str | None = None
    """The assumption that the value rests on."""
