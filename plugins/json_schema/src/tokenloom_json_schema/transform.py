import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

from tokenloom import Grammar, GrammarError, GrammarSource
from tokenloom.kit import json_pointer

from .fitting import fitted
from .guard import Guard
from .intent import GENERATING, for_generating, unwrapped
from .key_masks import KeyMasks
from .key_order import is_unordered, unordered_schema, unordered_terms
from .nodes import is_plain
from .outlines import Answers
from .reader import KeyRules, Reader
from .references import draft_of
from .rewriting import Rewriting, Schema, reading, rewritten
from .shapes import Term

_MAX_WARNINGS = 5
_log = logging.getLogger("tokenloom")


class GuardedSource(GrammarSource):
    """A schema whose guard validates the whole output, so that its engine need not."""


@dataclass(frozen=True)
class SchemaGrammar(Grammar):
    """What a JSON Schema or a type compiles to: an engine's mask, with a guard if that is not enough."""

    schema: Any = field(kw_only=True, repr=False, compare=False)
    """As it was given, without any wrapper, or as it was made from a type."""
    rewrite: Callable[[], Rewriting] = field(kw_only=True, repr=False, compare=False)
    """Makes `rewriting` when it is first needed."""
    reader: Reader | None = field(default=None, kw_only=True, repr=False, compare=False)
    """The guard's, if there is one."""
    unordered: set[Term] = field(default_factory=set, kw_only=True, repr=False, compare=False)
    """The subschemas whose keys may come in any order."""

    @property
    def rewriting(self) -> Rewriting:
        """The schema in the keywords that engines take, and what that leaves to the guard."""
        return self.rewrite()

    @property
    def mask_schema(self) -> dict[str, Any]:
        """What the engine enforces."""
        return unordered_schema(self.rewriting, self.unordered) if self.unordered else self.rewriting.schema


@reading()
def compile_guarded(source: GrammarSource, then: Callable[[GrammarSource], Grammar]) -> SchemaGrammar:
    given = source.json()
    if (schema := unwrapped(given)) is not given:
        source = replace(source, text=json.dumps(schema))
    meant = for_generating(schema) if source.generating and isinstance(schema, dict) else schema
    rewrite = cache(partial(rewritten, meant))
    with_schema = partial(SchemaGrammar, schema=schema, rewrite=rewrite)

    def is_changed(part: Schema) -> bool:
        is_closed = meant.get(GENERATING) and "additionalProperties" not in part and part.get("properties")
        return bool(is_closed) or is_unordered(part, source.key_order)

    if draft_of(schema) != 3 and is_plain(schema, is_changed):
        # If the engine objects, the long way either gets round it or says best what is wrong.
        with suppress(GrammarError):
            plain = then(source)
            return with_schema(plain.vocab, plain.new_matcher, plain.parse, plain.warnings)
    rewriting = rewrite()
    unordered = unordered_terms(rewriting, source.key_order)

    def compile_schema(schema: Schema) -> Grammar:
        base = GuardedSource(**vars(source)) if unordered or rewriting.loose else source
        return then(replace(base, text=json.dumps(schema), key_order="schema"))

    masked = None
    if unordered:
        with suppress(GrammarError):
            masked = compile_schema(unordered_schema(rewriting, unordered))
    if masked is None:
        # The engine's complaints are placed in the schema that still has its names.
        masked = fitted(rewriting, compile_schema)
        if unordered:
            masked = compile_schema(unordered_schema(rewriting, unordered))
    ignored = _ignored_keywords(rewriting)
    # Whoever generates, or offers a tool, never sees the grammar and its warnings.
    if ignored and meant.get(GENERATING):
        _log.warning("some keywords of the schema are not enforced: %r", ignored)
    warnings = (*masked.warnings, *ignored)
    grammar = with_schema(masked.vocab, masked.new_matcher, masked.parse, warnings, unordered=unordered)
    if not (rewriting.loose or unordered):
        return grammar
    # A schema that the validator cannot read is then refused now, and not in mid-output.
    rewriting.validators.compiled(rewriting.root)

    strings: dict[str, Grammar] = {}

    def may_begin(pattern: str, start: bytes) -> bool:
        tokens = masked.vocab.longest_matches(start)
        if pattern not in strings:
            strings[pattern] = compile_schema({"type": "string", "pattern": pattern})
        return strings[pattern].matcher().validate(tokens) == len(tokens)

    rules = KeyRules(unordered, may_begin, source.layout != "free", source.key_order == "auto")
    reader = Reader(rewriting, rules if unordered else None)
    masks = KeyMasks(reader, masked.vocab, rules.blank_closes) if unordered else None
    answers = Answers(rewriting.slots, masked.vocab)
    return replace(
        grammar, new_matcher=lambda: Guard(masked.matcher(), reader, masks, answers), reader=reader
    )


def _ignored_keywords(rewriting: Rewriting) -> list[str]:
    ignored = list(rewriting.document.ignored.items())
    shown = [f"at {json_pointer(path)}: {reason}" for path, reason in ignored[:_MAX_WARNINGS]]
    return [*shown, f"and {more} more"] if (more := len(ignored) - len(shown)) else shown
