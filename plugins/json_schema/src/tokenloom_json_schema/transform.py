import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from tokenloom import Grammar, GrammarError, GrammarSource, json_pointer

from .cursor import Reader
from .fitting import fitted
from .guard import Guard
from .nodes import is_plain
from .references import draft_of
from .rewriting import Rewriting

_MAX_WARNINGS = 5


@dataclass(frozen=True)
class SchemaGrammar(Grammar):
    schema: Any = field(kw_only=True, repr=False, compare=False)
    """As it was given, or as it was made from a type."""
    rewrite: Callable[[], Rewriting] = field(kw_only=True, repr=False, compare=False)
    reader: Reader | None = field(default=None, kw_only=True, repr=False, compare=False)
    """The guard's, if there is one."""

    @property
    def rewriting(self) -> Rewriting:
        return self.rewrite()

    @property
    def mask_schema(self) -> dict[str, Any]:
        """What the engine enforces."""
        return self.rewriting.schema


def rewritten(schema: Any) -> Rewriting:
    try:
        return Rewriting(schema)
    except RecursionError:
        raise GrammarError("the schema is nested too deeply", pointer="") from None
    except UnicodeEncodeError:
        raise GrammarError("invalid schema: it has half of a surrogate pair", pointer="") from None


def compile_guarded(source: GrammarSource, then: Callable[[GrammarSource], Grammar]) -> SchemaGrammar:
    schema = source.json()
    rewrite = cache(partial(rewritten, schema))
    with_schema = partial(SchemaGrammar, schema=schema, rewrite=rewrite)
    if draft_of(schema) != 3 and is_plain(schema):
        # If the engine objects, the long way either gets round it or says best what is wrong.
        with suppress(GrammarError):
            plain = then(source)
            return with_schema(plain.vocab, plain.new_matcher, plain.parse, plain.warnings)
    rewriting = rewrite()
    masked = fitted(rewriting, lambda schema: then(replace(source, text=json.dumps(schema))))
    ignored = list(rewriting.document.ignored.items())[:_MAX_WARNINGS]
    warnings = (*masked.warnings, *(f"at {json_pointer(path)}: {reason}" for path, reason in ignored))
    grammar = with_schema(masked.vocab, masked.new_matcher, masked.parse, warnings)
    if not rewriting.loose:
        return grammar
    # A schema that the validator cannot read is then refused now, and not in mid-output.
    rewriting.validators.compiled(rewriting.root)
    reader = Reader(rewriting, rewriting.watched)
    return replace(grammar, new_matcher=lambda: Guard(masked.matcher(), reader), reader=reader)
