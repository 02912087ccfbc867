"""Jinja's sandbox keeps a template from Python's objects. This one also bounds its time and its texts."""

import re
import time
from collections.abc import Callable, Iterator, Sized
from contextvars import ContextVar
from functools import wraps
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment
from jinja2.visitor import NodeTransformer

MAX_TEXT_CHARACTERS = 2**26
MAX_SECONDS = 5
MAX_INTEGER_BITS = 2**16

# The filters and string methods that can make much of little in one call.
_PADDING = {"center", "ljust", "rjust", "zfill", "slice", "batch"}
_GROWING = {*_PADDING, "expandtabs", "format", "indent", "join", "replace"}
_WIDTH = re.compile(r"(?:%[-+ #.]*+|\{[^{}:]*+:[^{}\d]*+)(\d{1,20})")

_deadline: ContextVar[float] = ContextVar("deadline")


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset(["+", "*", "**", "%"])

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.filters.update({name: _bounded(name, self.filters[name]) for name in _GROWING & {*self.filters}})
        self.filters["within_limits"] = _within_limits
        del self.globals["lipsum"]

    def bounded_template(self, source: str) -> jinja2.Template:
        return self.from_string(_Checks().visit(self.parse(source)).set_environment(self))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            _check_growth("format", left, [])
        if operator == "*":
            for items, count in ((left, right), (right, left)):
                if isinstance(items, str | list | tuple) and isinstance(count, int):
                    check_size(len(items if isinstance(items, str) else str(items)) * count)
        if operator in ("*", "**") and isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            if bits > MAX_INTEGER_BITS:
                raise OverflowError(f"a number is larger than the limit of {MAX_INTEGER_BITS} bits")
        return _within_limits(super().call_binop(context, operator, left, right))

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        # The sandbox hands out `str.format` wrapped.
        text = getattr(getattr(function, "__wrapped__", function), "__self__", None)
        if isinstance(text, str) and function.__name__ == "join" and args:
            args = (list(args[0]), *args[1:])
            _check_growth("join", args[0], [text])
        elif isinstance(text, str) and function.__name__ in _GROWING:
            _check_growth(function.__name__, text, args)
        return _within_limits(super().call(context, function, *args, **kwargs))


class _Checks(NodeTransformer):
    """Checks the limits at each loop and concatenation, which the sandbox has no hook for."""

    def visit_For(self, node: nodes.For) -> nodes.Node:
        self.generic_visit(node)
        node.iter = self._checked(node.iter)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Node:
        return self._checked(self.generic_visit(node))

    def _checked(self, node: nodes.Node) -> nodes.Filter:
        return nodes.Filter(node, "within_limits", [], [], None, None, lineno=node.lineno)


def start_clock() -> None:
    _deadline.set(time.thread_time() + MAX_SECONDS)


def check_size(size: int) -> None:
    if size > MAX_TEXT_CHARACTERS:
        raise OverflowError(f"the text is longer than the limit of {MAX_TEXT_CHARACTERS} characters")


def _within_limits(value: Any) -> Any:
    if time.thread_time() > _deadline.get():
        raise TimeoutError(f"rendering took longer than the limit of {MAX_SECONDS} seconds")
    if isinstance(value, str | list | tuple):
        check_size(len(value))
    return value


def _bounded(name: str, apply: Callable[..., Any]) -> Callable[..., Any]:
    # Some filters get Jinja's context first.
    at = int(hasattr(apply, "jinja_pass_arg"))

    @wraps(apply)
    def bounded(*args: Any, **kwargs: Any) -> Any:
        subject = list(args[at]) if isinstance(args[at], Iterator) else args[at]
        _check_growth(name, subject, [*args[at + 1 :], *kwargs.values()])
        return apply(*args[:at], subject, *args[at + 1 :], **kwargs)

    return bounded


def _check_growth(name: str, subject: Any, arguments: Any) -> None:
    """Refuses a call before it builds its result."""
    sizes = [
        len(each) if isinstance(each, str) else each for each in arguments if isinstance(each, str | int)
    ]
    if name in _PADDING:
        check_size(max(sizes, default=0))
    elif name == "join" and isinstance(subject, Sized):
        check_size(len(subject) * max(sizes, default=0))
    elif not isinstance(subject, str):
        return
    elif name == "format":
        check_size(sum(map(int, _WIDTH.findall(subject))))
    elif name == "replace" and len(arguments) == 2:
        check_size(subject.count(str(arguments[0])) * len(str(arguments[1])))
    elif name in ("indent", "expandtabs"):
        check_size((subject.count("\n" if name == "indent" else "\t") + 1) * max(sizes, default=0))
