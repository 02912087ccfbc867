"""From what a user passes as `grammar` to a compiled `Grammar`."""

import json
import re
import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, get_args, overload

from cachetools import LRUCache, cached

from ..api.either import EitherMatcher
from ..api.engine import JSON_SCHEMA, GrammarEngine, GrammarSource, KeyOrder, Layout
from ..api.errors import GrammarError, OptionError, PluginError, unknown_name
from ..api.matcher import Grammar
from ..api.results import Value
from ..api.vocab import Vocab
from .python_types import is_python_type, parser_of, schema_of
from .registry import Registry

if TYPE_CHECKING:
    from typing_extensions import TypeForm

MAX_GRAMMAR_BYTES = 8 * 2**20
_CACHED_GRAMMARS = 64
# The look-ahead keeps `root::=` from being read as a prefix.
_PREFIX = re.compile(r"\s*([A-Za-z][\w-]{0,63}):(?!:=)")
_LONG_NUMBER = re.compile(r"\d{16}")
_KIND = re.compile(r"(\w{1,64}):(?!:=)")


@overload
def compile_grammar(
    grammar: str | Mapping[str, Any],
    vocab: Vocab,
    *,
    layout: Layout = ...,
    root: str | None = ...,
    registry: Registry | None = ...,
    key_order: KeyOrder = ...,
    generating: bool = ...,
) -> Grammar: ...
@overload
def compile_grammar(
    grammar: "TypeForm[Value]",
    vocab: Vocab,
    *,
    layout: Layout = ...,
    root: str | None = ...,
    registry: Registry | None = ...,
    key_order: KeyOrder = ...,
    generating: bool = ...,
) -> Grammar[Value]: ...
def compile_grammar(
    grammar: Any,
    vocab: Vocab,
    *,
    layout: Layout = "free",
    root: str | None = None,
    registry: Registry | None = None,
    key_order: KeyOrder = "any",
    generating: bool = False,
) -> Grammar:
    """Compiles grammar text, a JSON Schema dict or a Python type. Recent results are reused.

    A schema admits what the standard says. With `generating`, it is read as a request reads it.
    """
    if not isinstance(vocab, Vocab):
        raise OptionError(f"vocab: expected a Vocab, got {type(vocab).__name__}")
    if layout not in get_args(Layout):
        raise OptionError(unknown_name("layout", str(layout), get_args(Layout)))
    if key_order not in get_args(KeyOrder):
        raise OptionError(unknown_name("key_order", str(key_order), get_args(KeyOrder)))
    registry = registry or vocab.memo(Registry, Registry.discover)
    source = _source_of(grammar, registry)
    if len(source.text) > MAX_GRAMMAR_BYTES or _size(source.text) > MAX_GRAMMAR_BYTES:
        raise GrammarError(f"the grammar is larger than the limit of {MAX_GRAMMAR_BYTES >> 20} MB")
    if root is not None and not registry.get("grammar_engines", source.engine).takes_root:
        raise OptionError(f"a root rule cannot be named for a grammar of {source.engine}:")
    source = replace(source, root=root)
    if source.kind == JSON_SCHEMA:
        source = replace(source, layout=layout, key_order=key_order, generating=generating)
    return vocab.memo((compile_grammar, registry), lambda: _compiler(vocab, registry))(source)


def _size(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError as error:
        raise GrammarError.at_offset("this is not valid Unicode", text, error.start) from None


def _source_of(grammar: Any, registry: Registry) -> GrammarSource:
    if isinstance(grammar, str):
        return _source_of_text(grammar.removeprefix("\ufeff"), registry)
    python_type = None
    if is_python_type(grammar):
        python_type, grammar = grammar, schema_of(grammar, registry)
    elif not isinstance(grammar, Mapping):
        raise OptionError(f"expected text, a schema dict or a type, got {grammar!r:.80}", option="grammar")
    try:
        text = json.dumps(dict(grammar), ensure_ascii=False, allow_nan=False)
    except RecursionError:
        raise GrammarError("the schema is nested too deeply", pointer="") from None
    except (TypeError, ValueError) as error:
        raise GrammarError(f"the schema is not JSON: {error}", pointer="") from None
    return GrammarSource(_schema_engine(registry, text), JSON_SCHEMA, text, python_type=python_type)


def _schema_engine(registry: Registry, text: str) -> str:
    engines: dict[str, GrammarEngine] = registry.all("grammar_engines")
    able = [name for name, engine in engines.items() if JSON_SCHEMA in engine.kinds]
    if not able:
        raise PluginError("no installed engine takes JSON Schema: install tokenloom-llguidance")
    if _lists_a_long_integer(text):
        able = [name for name in able if not engines[name].rounds_integers] or able
    return max(able, key=lambda name: engines[name].json_schema_rank)


def _lists_a_long_integer(text: str) -> bool:
    """Whether a `const` or an `enum` has an integer that a double cannot hold, such as a 64-bit id."""
    pending = [(json.loads(text), False)] if _LONG_NUMBER.search(text) else []
    while pending:
        node, listed = pending.pop()
        if isinstance(node, dict):
            pending += [(child, listed or key in ("const", "enum")) for key, child in node.items()]
        elif isinstance(node, list):
            pending += [(child, listed) for child in node]
        elif listed and isinstance(node, int) and abs(node) > 2**53:
            return True
    return False


def _source_of_text(text: str, registry: Registry) -> GrammarSource:
    prefix = _PREFIX.match(text)
    if prefix is None:
        engines = registry.all("grammar_engines").items()
        claims = [(*claim, name) for name, engine in engines if (claim := engine.claim(text))]
        if not claims:
            raise PluginError("a grammar without a prefix is GBNF: install tokenloom-gbnf")
        _, kind, name = max(claims)
        return GrammarSource(name, kind, text)
    name, text = prefix[1].lower(), text[prefix.end() :]
    kinds = registry.get("grammar_engines", name).kinds
    named = _KIND.match(text)
    if named and (kind := named[1].lower()) in kinds:
        kind = JSON_SCHEMA if kind == "json" else kind
        return GrammarSource(name, kind, text[named.end() :].removeprefix("\ufeff"))
    if "" not in kinds:
        wanted = f"{name}:{named[0] if named else ''}"
        raise GrammarError(unknown_name("prefix", wanted, [f"{name}:{kind}:" for kind in kinds]))
    return GrammarSource(name, "", text)


def _compiler(vocab: Vocab, registry: Registry) -> Callable[[GrammarSource], Grammar]:
    def with_engine(source: GrammarSource) -> Grammar:
        engine: GrammarEngine = registry.get("grammar_engines", source.engine)
        if source.layout != "auto":
            return engine.compile(source, vocab)
        line = engine.compile(replace(source, layout="line"), vocab)
        indent = engine.compile(replace(source, layout="indent"), vocab)
        return replace(line, new_matcher=lambda: EitherMatcher([line.matcher(), indent.matcher()]))

    @cached(LRUCache(_CACHED_GRAMMARS), lock=threading.Lock())
    def compile_source(source: GrammarSource) -> Grammar:
        step: Callable[[GrammarSource], Grammar] = with_engine
        for transform in reversed(registry.all("grammar_transforms").values()):
            step = partial(_transformed, transform, vocab, step)
        grammar = step(source)
        if source.kind != JSON_SCHEMA:
            return grammar
        parse = grammar.parse or (json.loads if source.python_type is None else parser_of(source.python_type))
        return replace(grammar, parse=parse, python_type=source.python_type)

    return compile_source


def _transformed(
    transform: Callable[..., Grammar], vocab: Vocab, then: Callable[..., Grammar], source: GrammarSource
) -> Grammar:
    return transform(source, vocab, then)
