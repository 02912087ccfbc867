"""Bounds on what reaches llguidance, whose compiler can overflow the stack or exhaust memory."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import tokenloom

T = TypeVar("T")

MAX_JSON_DEPTH = 120
MAX_LINKS = 50_000
MAX_PATTERN_OPERATORS = 4_000

# llguidance recurses along references. One link of such a chain took under 10 KB of stack.
_STACK_PER_LINK = 16 * 2**10
_LINKS_ON_ANY_STACK = 24
_stack_size_lock = threading.Lock()


def pattern_problem(pattern: str) -> str | None:
    """Memory grows with the square of a pattern's optional parts."""
    if sum(map(pattern.count, "?*{(")) > MAX_PATTERN_OPERATORS:
        return f"the pattern has more than the limit of {MAX_PATTERN_OPERATORS} groups and repeats"
    return None


def schema_links(node: Any, path: tuple[str | int, ...] = ()) -> int:
    """Checks a schema's depth and patterns. Returns how many of its nodes lead to a `$ref`,
    which bounds how deep references can take the compiler."""
    if len(path) > MAX_JSON_DEPTH:
        raise _refusal(f"the schema is nested deeper than the limit of {MAX_JSON_DEPTH}", path[:6])
    links = 0
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(child, dict | list):
            links += schema_links(child, (*path, key))
        if key == "$ref":
            links += 1
        elif key in ("pattern", "patternProperties") and isinstance(child, str | dict):
            for pattern in [child] if isinstance(child, str) else child:
                if problem := pattern_problem(pattern):
                    raise _refusal(problem, (*path, key))
    return links + bool(links)


def _refusal(reason: str, path: tuple[str | int, ...]) -> tokenloom.GrammarError:
    return tokenloom.GrammarError(reason, pointer=tokenloom.json_pointer(path))


def check_links(links: int) -> None:
    if links > MAX_LINKS:
        raise tokenloom.GrammarError(
            f"the grammar has more than the limit of {MAX_LINKS} rules and references"
        )


def with_stack_for(links: int, work: Callable[[], T]) -> T:
    """Runs `work` on a stack that holds a chain of that many links."""
    check_links(links)
    if links <= _LINKS_ON_ANY_STACK:
        return work()
    pool = ThreadPoolExecutor(1)
    try:
        with _stack_size_lock:
            usual = threading.stack_size(16 * 2**20 + links * _STACK_PER_LINK)
            try:
                future = pool.submit(work)
            except RuntimeError as error:
                raise tokenloom.GrammarError(f"too little memory to compile the grammar: {error}") from error
            finally:
                threading.stack_size(usual)
        return future.result()
    finally:
        pool.shutdown(wait=False)
