from __future__ import annotations

import codecs
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic

from typing_extensions import TypeVar

import tokenloom
from tokenloom_json_schema import SchemaGrammar, guard_embedded
from tokenloom_lazy import lazy_grammar

from .formats import Calls, Format
from .peg import Json, to_grammar
from .peg.grammar import Engine, Rewrite
from .reader import Reader, turn_pattern
from .renderer import Renderer
from .reply import Turn
from .schemas import Schema, closed
from .strays import Strays
from .tools import Tool

Template = TypeVar("Template", bound=Renderer, default=Any)

_ENGINES: tuple[Engine, ...] = ("llg", "gbnf")
# A format that writes lists in a notation of its own never shows these to an engine.
_LIST_KEYWORDS = re.compile(r'"(uniqueItems|contains)": ')


@dataclass(frozen=True)
class Applied(Generic[Template]):
    """A template applied to a conversation."""

    template: Template
    prompt: str
    tokens: list[int]
    """Empty if the template has no vocabulary."""
    format: Format
    tools: Sequence[Tool]
    """Those that may be called."""
    lazy: bool
    """Whether the grammar sleeps until one of the triggers."""
    parallel: bool
    engine: Engine | None
    layout: tokenloom.Layout
    key_order: tokenloom.KeyOrder = "auto"

    @cached_property
    def calls(self) -> Calls | None:
        return self.format.calls(self.tools) if self.tools else None

    @property
    def triggers(self) -> list[str]:
        return list(self.calls.triggers) if self.calls and self.lazy else []

    @property
    def grammar(self) -> str | None:
        """The text of the tool grammar, or None without tools."""
        if self.calls is None:
            return None
        return self._text(self._engines[0], dict) if self.template.vocab is None else self._compiled[0]

    @property
    def thinking(self) -> bool:
        """Whether the prompt ends inside the thoughts."""
        if self.format.reasoning is None:
            return False
        start = self.format.reasoning[0].strip()
        # The opening is asked too, since the last words of the prompt may be a user's.
        return self.prompt.rstrip().endswith(start) and start in self.template.opening

    def compile(self, *, lazy: bool | None = None) -> tokenloom.Grammar | None:
        """The tool grammar, for the template's vocabulary."""
        if self.calls is None:
            return None
        grammar = self._compiled[1]
        return (
            lazy_grammar(grammar, self.calls.triggers) if (self.lazy if lazy is None else lazy) else grammar
        )

    def reader(self) -> Reader:
        """For output that comes from elsewhere, in pieces."""
        return self.reader_for(thinking=self.thinking, constrained=False)

    def reader_for(self, *, thinking: bool, constrained: bool) -> Reader:
        pattern = turn_pattern(self.format, self.calls, thinking=thinking, constrained=constrained)
        strays = Strays(self.template.vocab, self.template.source, self.format)
        return Reader(pattern, self.tools, strays=strays, calls=self.calls, parallel=self.parallel)

    def parse(self, text: str) -> Turn:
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
    def _compiled(self) -> tuple[str, tokenloom.Grammar]:
        """By the first engine that takes the schemas as they are, or else with a guard for the rest."""
        for engine in self._engines:
            with suppress(tokenloom.GrammarError):
                listing = [
                    tool for tool in self.tools if _LIST_KEYWORDS.search(json.dumps(dict(tool.parameters)))
                ]
                return self._guarded(self._text(engine, dict), engine, listing)
        engine = self._engines[0]

        def fitted(schema: Schema) -> Schema:
            try:
                self._build(to_grammar(Json(schema), engine))
            except tokenloom.GrammarError:
                return self._alone(schema, engine).mask_schema
            return schema

        try:
            return self._guarded(self._text(engine, fitted), engine, self.tools)
        except tokenloom.GrammarError as error:
            # A line of the generated grammar would mean nothing to the schemas' author.
            raise tokenloom.GrammarError(f"the tools' schemas give no grammar: {error.reason}") from None

    def _guarded(self, text: str, engine: Engine, tools: Sequence[Tool]) -> tuple[str, tokenloom.Grammar]:
        _, grammar = self._build(text)
        schemas = {tool.name: self._alone(closed(tool.parameters), engine) for tool in tools}
        return text, guard_embedded(grammar, schemas, self._new_extractor)

    def _alone(self, schema: Schema, engine: Engine) -> SchemaGrammar:
        _, grammar = self._build(f"{engine}:json_schema:{json.dumps(schema)}")
        if not isinstance(grammar, SchemaGrammar):
            raise tokenloom.PluginError("these tools need the plugin tokenloom-json-schema")
        return grammar

    @cached_property
    def _tools_without_schemas(self) -> list[Tool]:
        """A reader with these leaves the judging to the guard."""
        return [Tool(tool.name) for tool in self.tools]

    def _new_extractor(self) -> Callable[[bytes], list[tuple[int, str, str]]]:
        assert self.calls is not None
        reader = Reader(self.calls.pattern(parallel=True), self._tools_without_schemas)
        decode = codecs.getincrementaldecoder("utf-8")("replace").decode

        def extract(data: bytes) -> list[tuple[int, str, str]]:
            try:
                calls = [delta.call for delta in reader.feed(decode(data)) if delta.call]
            except tokenloom.Error:
                # The reply's own reader will meet the same fault, and report it.
                return []
            return [(call.index, call.name, call.arguments) for call in calls]

        return extract

    def _build(self, text: str) -> tuple[str, tokenloom.Grammar]:
        if self.template.vocab is None:
            raise tokenloom.OptionError("a grammar is compiled for a vocabulary: give one to ChatTemplate")
        return text, tokenloom.compile_grammar(text, self.template.vocab, registry=self.template.registry)

    def _text(self, engine: Engine, rewrite: Rewrite) -> str:
        assert self.calls is not None
        try:
            pattern = self.calls.pattern(parallel=self.parallel)
            return to_grammar(pattern, engine, self.template.vocab, layout=self.layout, rewrite=rewrite)
        except RecursionError:
            raise tokenloom.GrammarError("a tool's schema is nested too deeply", pointer="") from None
