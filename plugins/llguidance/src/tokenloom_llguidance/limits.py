"""Bounds on what reaches llguidance, whose compiler can overflow the stack or exhaust memory.

It recurses along references, and works out all forced text at once. Its memory grows with the square of a
pattern's optional parts, and its time with the square of a Lark grammar's distinct strings and patterns.
It stops by itself at about 60 nested objects, or 28 parentheses in Lark.
"""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import tokenloom

from .lengths import MAX_DEMANDED, TooLong, least_length, pattern_parts

T = TypeVar("T")

MAX_JSON_DEPTH = 120
MAX_LINKS = 50_000
MAX_PATTERN_OPERATORS = 4_000
MAX_LEXEMES = 10_000
MAX_PARTS = 500_000

# llguidance recurses along references. One link of such a chain took under 10 KB of stack.
_STACK_PER_LINK = 16 * 2**10
_LINKS_ON_ANY_STACK = 24
_FREE_TEXT = ("description", "default", "$comment", "pattern")
_stack_size_lock = threading.Lock()


def operators_in(pattern: str) -> int:
    return sum(map(pattern.count, [*"?*{(", r"\p", r"\P", r"\w", r"\W"]))


def operators_problem(count: int) -> str | None:
    """Memory grows with the square of a pattern's optional parts, and a Unicode class takes kilobytes."""
    if count > MAX_PATTERN_OPERATORS:
        what = "groups, repeats and Unicode classes"
        return f"the pattern has more than the limit of {MAX_PATTERN_OPERATORS} {what}"
    return None


def pattern_problem(pattern: str) -> str | None:
    if problem := operators_problem(operators_in(pattern)):
        return problem
    if "{" in pattern or len(pattern) > MAX_DEMANDED:
        try:
            least_length(pattern_parts(pattern), {})
        except TooLong as error:
            return f"the pattern is too long: {error}"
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
        elif isinstance(child, str) and len(child) > MAX_DEMANDED and key not in _FREE_TEXT:
            raise _refusal(f"the string is too long: {TooLong()}", (*path, key))
        if isinstance(key, str) and len(key) > MAX_DEMANDED:
            raise _refusal(f"a key is too long: {TooLong()}", path)
        if key == "$ref":
            links += 1
        elif key in ("pattern", "patternProperties") and isinstance(child, str | dict):
            for pattern in [child] if isinstance(child, str) else child:
                if problem := pattern_problem(pattern):
                    raise _refusal(problem, (*path, key))
    return links + bool(links)


def _refusal(reason: str, path: tuple[str | int, ...]) -> tokenloom.GrammarError:
    return tokenloom.GrammarError(reason, pointer=tokenloom.kit.json_pointer(path))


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
