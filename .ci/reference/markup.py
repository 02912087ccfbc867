"""Markdown that reads alike in MkDocs and in a repository's viewer."""

import html
import inspect
import re
from collections.abc import Iterable, Sequence


def code(text: object) -> str:
    # The two disagree on how to escape a bar between backticks.
    if re.search("[|`]", str(text)):
        return f"<code>{_escaped(str(text)).replace('`', '&#96;')}</code>"
    return f"`{text}`"


def prose(text: str | None) -> str:
    """Plain text on one line. Only its backticks are markup."""
    parts = re.split("`([^`]+)`", re.sub(r"\s+", " ", text or ""))
    return "".join(code(part) if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _escaped(text: str) -> str:
    return re.sub(r"[\\*\[]|\b_", r"\\\g<0>", html.escape(text, quote=False)).replace("|", "&#124;")


def number(value: float) -> str:
    if value != int(value):
        return str(value)
    whole = int(value)
    return f"2^{whole.bit_length() - 1}" if whole > 2**32 and whole.bit_count() == 1 else f"{whole:,}"


def docstring(thing: object) -> str:
    """Its own, and not one that it inherits."""
    return inspect.cleandoc(thing.__doc__ or "")


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith(".")) if text else ""


def link(title: str, page: str) -> str:
    return f"[{title}]({page}#{re.sub('[^a-z0-9_ -]', '', title.lower()).replace(' ', '-')})"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    columns = [(head, "---", *cells) for head, *cells in zip(heads, *rows, strict=True) if any(cells)]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))
