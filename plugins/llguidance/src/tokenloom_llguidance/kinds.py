"""One compiler for each kind of `llg:` grammar."""

import json
import math
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

from llguidance import LLMatcher, LLParserLimits

import tokenloom
from tokenloom import Grammar, GrammarError, GrammarSource, Vocab
from tokenloom_json_schema import GuardedSource

from . import messages
from .indent import indented_lark
from .json_grammar import BLANKS, as_lark, with_options
from .json_matcher import JsonMatcher
from .lark_text import read_lark
from .limits import pattern_problem, schema_links, with_stack_for
from .matcher import ForwardOnlyMatcher, Matcher
from .tokenizer import raise_what_the_tokenizer_caught, tokenizer_for

# Ten times llguidance's own, which some thousand values of an enum or optional properties exhaust.
_LIMITS = LLParserLimits(
    initial_lexer_fuel=10_000_000,
    step_lexer_fuel=2_000_000,
    max_items_in_row=20_000,
    step_max_items=500_000,
    max_grammar_size=5_000_000,
    verbose_errors=False,
)

_VERBOSE = re.compile(r"\s*\(\?[a-zA-Z]*x")


def _build(
    grammars: list[dict[str, Any]] | str,
    vocab: Vocab,
    explain: Callable[[str], GrammarError],
    *,
    links: int = 0,
    try_mask: bool = True,
) -> LLMatcher:
    messages.turn_off_backtraces()
    tokenizer = tokenizer_for(vocab)
    definition = grammars if isinstance(grammars, str) else json.dumps({"grammars": grammars})

    def build() -> LLMatcher:
        matcher = LLMatcher(tokenizer, definition, log_level=0, limits=_LIMITS)
        # Some grammars that match nothing fail only at the first mask.
        if try_mask:
            matcher.compute_bitmask()
        raise_what_the_tokenizer_caught()
        return matcher

    first = with_stack_for(links, build)
    if first.is_error():
        problem = first.get_error()
        is_empty = "NoExtensionBias" in problem
        error = explain("the grammar matches no text" if is_empty else problem)
        error.unsatisfiable = is_empty or "unsatisfiable" in problem.lower()
        raise error
    return first


def _grammar(first: Matcher) -> Grammar:
    warnings = tuple(map(messages.trimmed, first.engine.get_grammar_warnings()))
    return Grammar(first.vocab, first.copy, warnings=warnings)


def _regex(source: GrammarSource, vocab: Vocab) -> Grammar:
    if problem := pattern_problem(source.text):
        raise GrammarError(problem, line=1, column=1)
    # llguidance escapes line breaks, which would then be matched and not skipped.
    if "\n" in source.text and _VERBOSE.match(source.text):
        raise GrammarError("llguidance cannot skip line breaks under (?x): use one line", line=1, column=1)
    definition = LLMatcher.grammar_from_regex(source.text or "(?:)")
    explain = partial(messages.regex_error, pattern=source.text)
    return _grammar(Matcher(_build(definition, vocab, explain), vocab))


def _lark(source: GrammarSource, vocab: Vocab) -> Grammar:
    lark = read_lark(source.text)
    explain = partial(messages.lark_error, lark=lark)
    engine = _build([{"lark_grammar": lark.text}], vocab, explain, links=lark.links)
    return _grammar((ForwardOnlyMatcher if lark.forward_only else Matcher)(engine, vocab))


def _guidance(source: GrammarSource, vocab: Vocab) -> Grammar:
    data = source.json()
    grammars = data.get("grammars") if isinstance(data, dict) else None
    if not (isinstance(grammars, list) and grammars and all(isinstance(each, dict) for each in grammars)):
        raise GrammarError(
            'expected {"grammars": [{"lark_grammar": ...} or {"json_schema": ...}]}', pointer=""
        )
    if data.get("max_tokens") is not None:
        raise GrammarError("give max_tokens to the request, not to the grammar", pointer="/max_tokens")
    links, forward_only = len(grammars), False
    for grammar in grammars:
        if isinstance(schema := grammar.get("json_schema"), dict):
            links += schema_links(schema)
            grammar["json_schema"] = with_options(schema, None)
        if isinstance(grammar.get("lark_grammar"), str):
            lark = read_lark(grammar["lark_grammar"])
            grammar["lark_grammar"] = lark.text
            links, forward_only = links + lark.links, forward_only or lark.forward_only

    def explain(message: str) -> GrammarError:
        return GrammarError(messages.trimmed(message), pointer="/grammars")

    engine = _build(grammars, vocab, explain, links=links)
    return _grammar((ForwardOnlyMatcher if forward_only else Matcher)(engine, vocab))


def _json_schema(source: GrammarSource, vocab: Vocab) -> Grammar:
    schema = source.json()
    schema = {} if schema is True else schema
    if not isinstance(schema, dict):
        raise GrammarError(
            "the schema matches no value" if schema is False else "a schema must be an object", pointer=""
        )
    links = schema_links(schema)
    explain = partial(messages.schema_error, schema=schema)
    build = partial(_build, vocab=vocab, explain=explain, links=links)
    matcher = None
    if source.layout == "indent":
        # Whatever goes wrong with the Lark form, the plain form below reports it best.
        with suppress(GrammarError, TypeError, AttributeError):
            if lark := indented_lark(schema):
                matcher = build([{"lark_grammar": lark}], links=links + lark.count("\n"))
    # Only references can make a schema that compiles and yet has no first token.
    matcher = matcher or build([{"json_schema": with_options(schema, source.layout)}], try_mask=links > 0)

    @cache
    def padded() -> LLMatcher:
        lark = f"start: BLANKS? value BLANKS?\nBLANKS: /{BLANKS}/\nvalue: {as_lark(schema, 'free')}"
        return build([{"lark_grammar": lark}])

    problem_with = None if isinstance(source, GuardedSource) else _validator(schema, links)
    first = JsonMatcher(matcher, vocab, padded if source.layout == "free" else None, problem_with)
    return _grammar(first)


def _validator(schema: dict[str, Any], links: int) -> Callable[[bytes], str | None]:
    import jsonschema_rs

    @cache
    def validator() -> Any:
        try:
            return jsonschema_rs.validator_for(schema, validate_formats=True, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            pointer = tokenloom.kit.json_pointer(getattr(error, "instance_path", ()))
            raise GrammarError(
                f"invalid schema: {messages.trimmed(getattr(error, 'message', str(error)))}", pointer=pointer
            ) from None

    def problem_with(text: bytes) -> str | None:
        try:
            validator().validate(json.loads(text, parse_float=_finite))
        except jsonschema_rs.ValidationError as error:
            place = tokenloom.kit.json_pointer(error.instance_path) or "its root"
            return f"at {place}: {messages.trimmed(error.message)}"
        except (ValueError, RecursionError) as error:
            return f"as JSON: {error}"
        return None

    with_stack_for(links, validator)
    return problem_with


def _finite(text: str) -> float:
    if math.isinf(number := float(text)):
        raise ValueError(f"{text:.60} is too large for a double")
    return number


COMPILERS: dict[str, Callable[[GrammarSource, Vocab], Grammar]] = {
    "regex": _regex,
    "lark": _lark,
    "json_schema": _json_schema,
    "llguidance": _guidance,
    "guidance": _guidance,
}
