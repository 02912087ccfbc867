"""`options.md`, from the option classes."""

from collections.abc import Iterator

from field_tables import field_table
from markup import code, docstring

import tokenloom
from tokenloom_batch.options import JobOptions
from tokenloom_chat import Chat
from tokenloom_extract import ExtractOptions

REGISTRY = tokenloom.Registry.discover()
_REQUEST = {"generation": tokenloom.kit.GenerateOptions, **REGISTRY.all("request_options")}
GROUPS = {
    **{f"Request: {title}": group for title, group in _REQUEST.items()},
    **{f"Chat: {title}": group for title, group in Chat.option_groups.items()},
    "Loading a model": tokenloom.LoadOptions,
    "Extraction": ExtractOptions,
    **{f"Jobs: {group.__name__.removesuffix('Options').lower()}": group for group in JobOptions.__bases__},
}
_KINDS = {"samplers": "samplers", "drafters": "drafter", "searches": "search"}

HEAD = """\
# Options

An option is a keyword in Python, and most have a flag on the command line. Request, chat and extraction
options are also fields of an HTTP request's body.

| Groups | Taken by |
|---|---|
| Request | `generate`, `stream`, `chat`, and their batch and asyncio forms |
| Chat | `chat`, `achat` and `chat_many` |
| Loading a model | `tokenloom.load` |
| Extraction | `extract` and its other forms |
| Jobs | `run_job` and `extract_files` |

An option marked *local* names a file, a model or code, so a server takes it from its operator and from no
request. The options of one command alone are [with that command](commands.md)."""


def blocks() -> Iterator[str]:
    yield HEAD
    for title, group in GROUPS.items():
        yield from (f"## {title}", docstring(group), field_table(group, has_flags=True))
    for kind, keyword in _KINDS.items():
        yield f"## {kind.capitalize()}"
        yield f"The option `{keyword}` takes these by name, or as objects."
        names: dict[type[tokenloom.Options], list[str]] = {}
        for name, provided in REGISTRY.all(kind).items():
            names.setdefault(provided, []).append(name)
        for provided, aliases in names.items():
            yield from (f"### {', '.join(map(code, aliases))}", docstring(provided), field_table(provided))
