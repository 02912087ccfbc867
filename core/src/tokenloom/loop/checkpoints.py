"""Where to keep the state of a cache that cannot be cut, so that later prompts and rewinds can go back."""

from collections.abc import Collection

from ..api.backend import Entry
from .positions import cut_within

# Each one splits the prompt's pass, which costs about as much as this many tokens.
_LEAST_GAP = 8
# A template may drop the end of its own opening, and a user may change a prompt's last words.
_BEFORE_END = (8, 64)
REWIND_GAP = 32
"""A sequence that has rewound keeps its state this often."""


def places_in(prompt: list[Entry], cached: int, parting: int, end_tokens: Collection[int]) -> list[int]:
    """In order. `parting` is where the prompt leaves another, so a third is likely to leave it there too."""
    turns = [index + 1 for index in range(cached, len(prompt)) if prompt[index] in end_tokens]
    places: list[int] = []
    for wanted in (parting, *turns[:-3:-1], *(len(prompt) - distance for distance in _BEFORE_END)):
        place = cut_within(prompt, max(wanted, 0))
        # One just after this place is of no use to a prompt that leaves here.
        is_covered = any(0 <= place - other < _LEAST_GAP for other in (cached, *places))
        if cached < place < len(prompt) and not is_covered:
            places.append(place)
    return sorted(places)
