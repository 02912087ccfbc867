"""`limits.md`, from the messages that name a limit, and from the limits that no message names."""

import ast
import importlib
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from markup import code, number, prose, table
from sources import PACKAGES, modules

HEAD = """\
# Limits

Input past a limit is refused with an error that names it. The model and its other requests go on.
Here are those messages, with the module that gives each; a word in italics stands for a part that varies.
After a package's messages come its other bounds, some of which shorten the work with no error. The ranges of
options are [with the options](options.md)."""

_LIMIT = re.compile(r"_?(MAX|MOST)_[A-Z_]+|[A-Z_]+_(LIMIT|LIMIT_MB|SECONDS)")


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _limits_in(node: ast.AST) -> set[str]:
    return {_name(each) for each in ast.walk(node) if _LIMIT.fullmatch(_name(each))}


def _globals(module: str, tree: ast.Module) -> dict[str, Any]:
    """With the limits that its functions import."""
    found = dict(vars(importlib.import_module(module)))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and any(_LIMIT.fullmatch(alias.name) for alias in node.names):
            exec(ast.unparse(node), found)
    return found


def _number(node: ast.expr, known: dict[str, Any]) -> str:
    return f"**{number(eval(ast.unparse(node), known))}**"


def _is_number(node: ast.expr) -> bool:
    """Whether it is a limit, or arithmetic on one, and not a text cut to one."""
    if isinstance(node, ast.BinOp):
        sides = [side for side in (node.left, node.right) if not isinstance(side, ast.Constant)]
        return bool(sides) and all(map(_is_number, sides))
    return bool(_LIMIT.fullmatch(_name(node)))


def _worded(text: ast.JoinedStr, known: dict[str, Any], phrases: dict[str, ast.JoinedStr]) -> str:
    words = []
    for part in text.values:
        if isinstance(part, ast.Constant):
            words.append(prose(part.value))
        elif _is_number(part.value):
            words.append(_number(part.value, known))
        elif (phrase := phrases.get(_name(part.value))) and phrase is not text:
            words.append(_worded(phrase, known, phrases))
        else:
            words.append(f"*{_name(part.value).strip('_')}*" if _name(part.value) else "…")
    return "".join(words)


def _messages(scope: ast.AST, known: dict[str, Any]) -> Iterator[tuple[str, set[str]]]:
    """Each message in a function or a statement, with the limits that it names."""
    nodes = sorted(ast.walk(scope), key=lambda node: getattr(node, "lineno", 0))
    texts = [node for node in nodes if isinstance(node, ast.JoinedStr)]
    inserted = {text: [part.value for part in text.values if hasattr(part, "conversion")] for text in texts}
    # A message may be put together from phrases that were assigned before it.
    phrases = {
        _name(node.targets[0]): node.value
        for node in nodes
        if isinstance(node, ast.Assign) and any(map(_is_number, inserted.get(node.value, ())))
    }
    used = {phrases.get(_name(value)) for values in inserted.values() for value in values}
    options = {
        node.args[0]: f"{code(keyword.value.value)}: "
        for node in nodes
        if isinstance(node, ast.Call) and node.args
        for keyword in node.keywords
        if keyword.arg == "option" and isinstance(keyword.value, ast.Constant)
    }
    for text, values in inserted.items():
        parts = [phrases.get(_name(value)) or value for value in values]
        limits = [part for part in parts if _is_number(part) or part in used]
        if limits and text not in used:
            yield options.get(text, "") + _worded(text, known, phrases), set().union(*map(_limits_in, limits))
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(attr="check"), [_, limit, ast.Constant(unit)]) if _is_number(limit):
                yield f"more than the limit of {_number(limit, known)} {unit}", _limits_in(limit)


def _scopes(node: ast.Module | ast.ClassDef) -> Iterator[ast.stmt]:
    for statement in node.body:
        yield from _scopes(statement) if isinstance(statement, ast.ClassDef) else [statement]


def _constants(tree: ast.Module) -> Iterator[tuple[str, str]]:
    """With their docstrings. A private one counts only if it has one."""
    for statement, following in pairwise([*tree.body, None]):
        if isinstance(statement, ast.Assign):
            meaning = getattr(following.value, "value", "") if isinstance(following, ast.Expr) else ""
            for name in sorted(_limits_in(statement.targets[0])):
                if name.startswith(("MAX_", "MOST_")) or (meaning and name.startswith("_MAX_")):
                    yield name, meaning


def _subject(name: str) -> str:
    return re.sub("^(MAX|MOST|TG)_|_LIMIT.*", "", name.strip("_")).replace("_", " ").lower()


def _package(package: Path) -> Iterator[str]:
    messages, constants, named = {}, [], set()
    for module, tree in modules(package):
        if not _limits_in(tree):
            continue
        place, known = code(module.partition(".")[2] or module), _globals(module, tree)
        for scope in _scopes(tree):
            for message, names in _messages(scope, known):
                subject = ", ".join(map(_subject, sorted(names)))
                messages.setdefault(message, (place, subject, message))
                named |= {(name, known.get(name)) for name in names}
        constants += [(place, name, known[name], meaning) for name, meaning in _constants(tree)]
    # The value is None where a module reaches a limit through another, as in `limits.MAX_PAGES`.
    rows = [
        (place, code(name), number(value), prose(meaning))
        for place, name, value, meaning in constants
        if not named & {(name, value), (name, None)}
    ]
    if messages or rows:
        yield f"## {package.name}"
        yield table(("Module", "Limit on", "Message"), messages.values())
        yield table(("Module", "Bound", "Value", "Meaning"), rows)


def blocks() -> Iterator[str]:
    yield HEAD
    for package in PACKAGES:
        yield from _package(package)
