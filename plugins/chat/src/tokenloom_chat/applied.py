import codecs
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import tokenloom
from tokenloom import Turn
from tokenloom_json_schema import SchemaGrammar, guard_embedded, normal
from tokenloom_lazy import lazy_grammar

from .formats import Calls, Format
from .media import cells_of
from .peg import to_grammar
from .peg.grammar import Engine, Rewrite
from .reader import Reader, turn_pattern
from .renderer import Renderer
from .schemas import Schema, closed
from .strays import Strays
from .tools import Tool

_ENGINES: tuple[Engine, ...] = ("llg", "gbnf")


@dataclass(frozen=True)
class Applied:
    """A template applied to a conversation."""

    template: Renderer
    prompt: str
    tokens: list[Any]
    """Ids, and `PromptItem`s for any pictures or sound. Empty if the template has no vocabulary."""
    format: Format
    tools: Sequence[Tool]
    """Those that may be called."""
    lazy: bool
    """Whether the grammar sleeps until one of the triggers."""
    parallel: bool
    """Whether a turn may have several calls."""
    engine: Engine | None
    """The `tool_engine`, if one was asked for."""
    layout: tokenloom.kit.Layout
    key_order: tokenloom.kit.KeyOrder
    thinking: bool
    """Whether the prompt ends inside the thoughts."""
    begun: str
    """The start of the answer, if the caller wrote it."""

    @property
    def prompt_tokens(self) -> int:
        """The prompt's length in the KV cache, with its pictures and sounds."""
        return cells_of(self.tokens)

    @cached_property
    def calls(self) -> Calls | None:
        """The format's syntax for calls of these tools, or None without tools."""
        return self.format.calls(self.tools) if self.tools else None

    @property
    def triggers(self) -> list[str]:
        """The texts that wake the tool grammar. Empty unless it is lazy."""
        return list(self.calls.triggers) if self.calls and self.lazy else []

    @property
    def grammar(self) -> str | None:
        """The text of the tool grammar, or None without tools. It has no guard, so its keys are in order."""
        if self.calls is None:
            return None
        if self.template.vocab is None:
            return self._text(self._engines[0], lambda schema: normal.rewritten(schema).schema, "schema")
        engine = self._compiled[0]
        return self._text(engine, partial(self._masked, engine=engine, key_order="schema"), "schema")

    def compile(self, *, lazy: bool | None = None) -> tokenloom.Grammar | None:
        """The tool grammar, for the template's vocabulary."""
        if self.calls is None:
            return None
        grammar = self._compiled[1]
        return (
            lazy_grammar(grammar, self.calls.triggers) if (self.lazy if lazy is None else lazy) else grammar
        )

    def reader(self, *, constrained: bool = False, routed: bool = False) -> Reader:
        """For output in pieces. If `routed`, the thoughts are given apart from the text."""
        thinking = self.thinking and not routed
        pattern = turn_pattern(self.format, self.calls, thinking=thinking, constrained=constrained)
        strays = Strays(self.template.vocab, self.template.source, self.format)
        return Reader(pattern, self.tools, strays=strays, calls=self.calls, parallel=self.parallel)

    def parse(self, text: str) -> Turn:
        """Splits a whole output into thoughts, content and calls."""
        reader = self.reader()
        reader.feed(text)
        reader.close()
        return reader.turn

    @property
    def _engines(self) -> list[Engine]:
        installed = self.template.registry.claims("grammar_engines")
        if self.engine is not None:
            self.template.registry.get("grammar_engines", self.engine)
            return [self.engine]
        if engines := [engine for engine in _ENGINES if engine in installed]:
            return engines
        raise tokenloom.PluginError(
            "tools need a grammar engine: install tokenloom-llguidance or tokenloom-gbnf"
        )

    @cached_property
    def _compiled(self) -> tuple[Engine, tokenloom.Grammar]:
        """By the first engine that can."""
        *earlier, last = self._engines
        for engine in earlier:
            with suppress(tokenloom.GrammarError):
                return engine, self._guarded(engine)
        try:
            return last, self._guarded(last)
        except tokenloom.GrammarError as error:
            # A line of the generated grammar would mean nothing to the schemas' author.
            raise tokenloom.GrammarError(f"the tools' schemas give no grammar: {error.reason}") from None

    def _guarded(self, engine: Engine) -> tokenloom.Grammar:
        whole = {tool.name: closed(tool.parameters) for tool in self.tools}
        alone = {name: self._alone(schema, engine, self.key_order) for name, schema in whole.items()}
        schemas = {name: each for name, each in alone.items() if isinstance(each, SchemaGrammar)}
        as_json: set[str] = set()

        def masked(schema: Schema) -> Schema:
            as_json.add(json.dumps(schema))
            return self._masked(schema, engine, self.key_order)

        # Without a guard, nothing would count the keys.
        grammar = self._build(self._text(engine, masked, self.key_order if schemas else "schema"))
        not_json = [name for name in schemas if json.dumps(whole[name]) not in as_json]
        return guard_embedded(grammar, schemas, self._new_extractor, not_json=not_json)

    def _masked(self, schema: Schema, engine: Engine, key_order: tokenloom.kit.KeyOrder) -> Schema:
        grammar = self._alone(schema, engine, key_order)
        return grammar.mask_schema if isinstance(grammar, SchemaGrammar) else schema

    def _alone(self, schema: Schema, engine: Engine, key_order: tokenloom.kit.KeyOrder) -> tokenloom.Grammar:
        return self._build(f"{engine}:json_schema:{json.dumps(schema)}", key_order)

    def _new_extractor(self) -> Callable[[bytes], list[tuple[int, str, str]]]:
        assert self.calls is not None
        reader = Reader(self.calls.pattern(parallel=True), self.tools, guarding=True)
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode

        def extract(data: bytes) -> list[tuple[int, str, str]]:
            calls = [delta.call for delta in reader.feed(decode(data)) if delta.call]
            return [(call.index, call.name, call.arguments) for call in calls]

        return extract

    def _build(self, text: str, key_order: tokenloom.kit.KeyOrder = "schema") -> tokenloom.Grammar:
        if self.template.vocab is None:
            raise tokenloom.OptionError("a grammar is compiled for a vocabulary: give one to ChatTemplate")
        return tokenloom.compile_grammar(
            text, self.template.vocab, registry=self.template.registry, key_order=key_order
        )

    def _text(self, engine: Engine, rewrite: Rewrite, key_order: tokenloom.kit.KeyOrder) -> str:
        assert self.calls is not None
        try:
            pattern = self.calls.pattern(parallel=self.parallel)
            return to_grammar(
                pattern, engine, self.template.vocab, layout=self.layout, rewrite=rewrite, key_order=key_order
            )
        except RecursionError:
            raise tokenloom.GrammarError("a tool's schema is nested too deeply", pointer="") from None
