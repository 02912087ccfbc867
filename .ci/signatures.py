"""Writes the keywords of core and the standard plugins as typed dicts, from the options themselves.

Run it through `make signatures`. With `--check` it only says whether the file is current.
"""

import sys
from collections.abc import Iterable
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import tokenloom
from tokenloom_chat import Chat

PATH = Path(__file__).parent.parent / "core/src/tokenloom/keywords.py"
SPELT_OUT = ("grammar", "tools")
# What a caller may pass, where that is more than the field holds after validation.
GIVEN = {
    "wrappers": "Sequence[Wrapper]",
    "edits": "Sequence[RequestOptions]",
    "samplers": "Sampler | Sequence[Sampler | str] | None",
    "drafter": "Drafter | str | None",
    "search": "Search | Sequence[Search | str] | None",
}
HEAD = '''"""A request's keywords, for type checkers. `make signatures` writes this."""

from collections.abc import Sequence
from typing import Any, Literal, TypedDict

from .api.drafter import Drafter
from .api.plan import RequestOptions
from .api.sampler import Sampler
from .api.search import Search
from .api.wrappers import Wrapper
'''


def spelled(kind: Any) -> str:
    origin, parts = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        names = list(map(spelled, parts))
        return "Any" if "Any" in names else " | ".join(names)
    if origin is Annotated:
        return "Sequence[str]" if kind == tokenloom.Texts else spelled(parts[0])
    if origin is Literal:
        return f"Literal[{', '.join(map(repr, parts))}]".replace("'", '"')
    return "None" if kind is NoneType else kind.__name__ if kind in (bool, int, float, str) else "Any"


def typed_dict(head: str, about: str, groups: Iterable[type[tokenloom.Options]]) -> str:
    fields = {
        name: field for group in groups for name, field in group.model_fields.items() if name not in SPELT_OUT
    }
    lines = (
        f"    {name}: {GIVEN.get(name) or spelled(field.annotation)}\n" for name, field in fields.items()
    )
    return f'\n\nclass {head}:\n    """{about}"""\n\n{"".join(lines)}'


def main() -> None:
    plugins = tokenloom.Registry.discover().all("request_options").values()
    text = HEAD + typed_dict(
        "Keywords(TypedDict, total=False)", "Those of `generate`.", [tokenloom.kit.GenerateOptions, *plugins]
    )
    text += typed_dict("ChatKeywords(Keywords, total=False)", "Those of `chat`.", Chat.option_groups.values())
    if "--check" not in sys.argv:
        PATH.write_text(text)
    elif PATH.read_text() != text:
        sys.exit(f"{PATH} lacks a keyword, or has one too many: run make signatures")


if __name__ == "__main__":
    main()
