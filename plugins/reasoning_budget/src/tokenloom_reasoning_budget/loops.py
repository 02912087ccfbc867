import re

SHORTEST_LOOP = 8
LONGEST_LOOP = 2048

_LETTER = re.compile(rb"[A-Za-z\x80-\xff]")


def is_looping(text: bytearray, repeats: int) -> bool:
    """Whether `text` ends with one passage `repeats` times in a row. Rules and digits are no passage."""
    ending = text[-SHORTEST_LOOP:]
    longest = min(LONGEST_LOOP, len(text) // repeats)
    first, last = max(len(text) - longest - SHORTEST_LOOP, 0), max(len(text) - SHORTEST_LOOP, 0)
    while (index := text.rfind(ending, first, last)) >= 0 and _LETTER.search(ending):
        length = len(text) - SHORTEST_LOOP - index
        if text.endswith(text[-length * repeats : -length]):
            return True
        last = index + SHORTEST_LOOP - 1
    return False
