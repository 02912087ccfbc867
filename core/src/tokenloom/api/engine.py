"""What grammar engines and grammar transforms implement."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

from .errors import GrammarError
from .matcher import Grammar
from .vocab import Vocab

Layout = Literal["auto", "line", "indent", "compact", "free"]
"""The whitespace of JSON output."""
KeyOrder = Literal["auto", "any", "schema"]
"""The order in which a JSON object's keys may be written."""

JSON_SCHEMA = "json_schema"
"""The `GrammarSource.kind` of every JSON Schema."""


@dataclass(frozen=True)
class GrammarSource:
    """A grammar on its way to an engine, with its prefix taken apart."""

    engine: str
    kind: str
    """The second part of the prefix, such as `regex`. Every JSON Schema has the kind `json_schema`."""
    text: str
    """The grammar after its prefix."""
    layout: Layout = "free"
    """For JSON Schema. An engine never sees `auto`, and may treat `indent` as `line`."""
    root: str | None = None
    """The rule to start from, if the request names one."""
    python_type: Any = None
    """The type that the schema was made from, if any."""
    key_order: KeyOrder = "schema"
    generating: bool = False
    """For JSON Schema: whether a model is to write the text, so that it need not admit every valid one."""

    def json(self) -> Any:
        """The text as JSON data."""
        try:
            return json.loads(self.text, parse_constant=_refuse_constant)
        except json.JSONDecodeError as error:
            found = repr(rest) if (rest := self.text[error.pos : error.pos + 20]) else "the end"
            reason = f"malformed JSON: {error.msg}, found {found}"
            raise GrammarError(reason, line=error.lineno, column=error.colno) from None
        except RecursionError:
            raise GrammarError("the JSON is nested too deeply", pointer="") from None
        except ValueError as error:
            raise GrammarError(f"malformed JSON: {error}", pointer="") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


class GrammarEngine(ABC):
    """Compiles the grammars that have its prefix. For a costly table of tokens, use `Vocab.memo`."""

    kinds: Sequence[str] = ("",)
    """What may follow the engine's prefix. The empty kind is the prefix alone."""
    unbounded_kinds: Sequence[str] = ()
    """Those of its named kinds whose work has no limit. A server takes them only if its operator says so."""
    json_schema_rank = 0
    """Of the engines with the kind `json_schema`, the highest rank gets dicts and types."""
    rounds_integers = False
    """Whether it holds a schema's numbers as doubles. Another engine then gets those that list a long one."""
    takes_root = False
    """Whether the engine honours `GrammarSource.root`."""

    def claim(self, text: str) -> tuple[int, str] | None:
        """For a grammar with no prefix: how sure the engine is that it is its own, and its kind."""
        return None

    @abstractmethod
    def compile(self, source: GrammarSource, vocab: Vocab) -> Grammar:
        """Raises `GrammarError` for anything that it cannot enforce."""


GrammarTransform = Callable[[GrammarSource, Vocab, Callable[[GrammarSource], Grammar]], Grammar]
"""Gets a source and the next step. May change the source before it, and wrap the grammar after."""
