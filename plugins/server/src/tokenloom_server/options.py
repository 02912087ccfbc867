from typing import Annotated

from pydantic import AfterValidator, Field

import tokenloom
from tokenloom import option


def _origin(text: str) -> str:
    return text.lower().removesuffix("/")


_Origin = Annotated[str, Field(pattern=r"^(\*|[A-Za-z][\w+.-]*://[^/\s]+/?)$"), AfterValidator(_origin)]


class ServerOptions(tokenloom.Options):
    """Who may call the server, and how much it holds: keywords of `create_app`, and flags of `serve`."""

    api_keys: tokenloom.Texts = option((), "a key that requests must bring", flags=["--api-key"], repr=False)
    allow_hosts: tokenloom.Texts = option(
        (), "another name by which clients reach the server", flags=["--allow-host"]
    )
    cors_origins: tuple[_Origin, ...] = option(
        (), "a site, such as https://example.com, whose pages may call the server", flags=["--cors-origin"]
    )
    max_queue: int = option(
        128, "sequences that may wait for a model's slots; a search counts each branch", ge=0
    )
    reader_seconds: float = option(
        30, "how long a client may leave a stream unread, or pause in a body", gt=0, le=86_400
    )
    body_memory: int = option(
        256, "megabytes of request bodies held at once; one of up to 256 kB, or alone, always fits", ge=1
    )
    models_max: int = option(4, "the most models loaded at once", ge=1)
    any_model_name: bool = option(False, "the first model answers to any plain name", flags=[])
    allow_llama_grammars: bool = option(
        False, "take grammars whose work has no limit: gbnf:llama:, and any engine's unbounded_kinds"
    )
