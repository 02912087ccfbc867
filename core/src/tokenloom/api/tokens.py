from collections.abc import Sequence


def common_prefix(first: Sequence[object], second: Sequence[object]) -> int:
    """How many leading tokens two runs share."""
    same, most = 0, min(len(first), len(second))
    # Slices compare at the speed of C, which counts for long prompts.
    while same < most:
        middle = (same + most + 1) // 2
        if list(first[same:middle]) == list(second[same:middle]):
            same = middle
        else:
            most = middle - 1
    return same
