"""From a request's keywords to the plan that its sequences follow."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from .drafter import Drafter
from .engine import Layout
from .errors import OptionError, PluginError, unknown_name
from .grammar import compile_grammar
from .matcher import Grammar
from .options import Options, RequestOptions, Texts, option
from .registry import Registry
from .results import Result
from .sampler import Sampler
from .spec import MAX_STAGES, parse_spec

if TYPE_CHECKING:
    from .model import Model


class GenerateOptions(Options):
    grammar: Any = option(None, "grammar text, a JSON Schema dict, a type or a Grammar", flags=[])
    grammar_root: str | None = option(None, "the rule that a GBNF grammar starts from")
    layout: Layout = option("auto", "the whitespace of JSON output")
    samplers: Any = option(None, "the chain, such as top_k:40,temperature:0.8")
    drafter: Any = option("auto", "auto, none, or a drafter with its options")
    seed: int | None = option(None, "random if absent or -1", flags=["-s", "--seed"], ge=-1, lt=2**64)
    max_tokens: int | None = option(
        None, "until the context is full if absent or -1", flags=["-n", "--n-predict", "--max-tokens"], ge=-1
    )
    stop: Texts | None = option(None, "text that ends the output and is cut from it", max_length=256)
    logprobs: int | None = option(
        None, "report log-probabilities, with this many alternatives", ge=0, le=1000
    )
    trace: bool = option(False, "record what the grammar and each stage removed", flags=[])
    fuse: bool = option(True, "let the chain's first cut read the logits directly", flags=[])


@dataclass
class Plan:
    """A request without its prompt. `RequestOptions.configure` may replace or edit its fields."""

    model: Model
    options: GenerateOptions
    samplers: list[Sampler]
    grammar: Grammar | None
    drafter: Drafter | None
    finishers: list[Callable[[Result], Result]] = field(default_factory=list)
    """Each gets the result, and returns it or a changed copy."""


def option_groups(registry: Registry) -> dict[str, type[RequestOptions]]:
    groups = dict(sorted(registry.all("request_options").items(), key=lambda item: item[1].order))
    owners = dict.fromkeys(GenerateOptions.model_fields, "tokenloom-core")
    for title, group in groups.items():
        distribution = registry.claims("request_options")[title][0].plugin.distribution
        for name in group.model_fields:
            if name in owners:
                raise PluginError(f"the option {name!r} is claimed by {owners[name]} and {distribution}")
            owners[name] = distribution
    return groups


def make_plan(model: Model, keywords: Mapping[str, Any]) -> Plan:
    groups = option_groups(model.registry).values()
    known = [*GenerateOptions.model_fields, *(n for group in groups for n in group.model_fields)]
    for name in keywords:
        if name not in known:
            raise OptionError(unknown_name("option", str(name), known))

    def share_of(group: type[Options]) -> dict[str, Any]:
        return {name: value for name, value in keywords.items() if name in group.model_fields}

    options = GenerateOptions(**share_of(GenerateOptions))
    configured = [group(**share_of(group)) for group in groups]
    plan = Plan(
        model,
        options,
        samplers=parse_samplers(options.samplers, model.registry),
        drafter=_drafter(options.drafter, model.registry),
        grammar=_grammar(options, model),
    )
    for group in configured:
        group.configure(plan)
    return plan


def parse_samplers(given: Any, registry: Registry) -> list[Sampler]:
    """The stages of a chain given as text, as objects, or as a list of both."""
    if given is None:
        return []
    samplers: list[Sampler] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        if isinstance(item, str):
            samplers += parse_spec(item, registry, "samplers")
        elif isinstance(item, Sampler):
            samplers.append(item)
        else:
            raise OptionError(
                f"samplers: expected text or Sampler objects, got {item!r:.80}; "
                "tokenloom.LogitsProcessor makes a stage of a function"
            )
        if len(samplers) > MAX_STAGES:
            raise OptionError(f"samplers: more than the limit of {MAX_STAGES}")
    return samplers


def _drafter(given: Any, registry: Registry) -> Drafter | None:
    if given in (None, "none") or (given == "auto" and "auto" not in registry.claims("drafters")):
        return None
    drafters = parse_spec(given, registry, "drafters") if isinstance(given, str) else [given]
    if len(drafters) != 1 or not isinstance(drafters[0], Drafter):
        raise OptionError(f"drafter: expected one name or a Drafter object, got {given!r:.80}")
    return drafters[0]


def _grammar(options: GenerateOptions, model: Model) -> Grammar | None:
    grammar = options.grammar
    if grammar is None:
        if options.grammar_root is not None:
            raise OptionError("grammar_root needs a grammar")
        return None
    if not isinstance(grammar, Grammar):
        return compile_grammar(
            grammar, model.vocab, layout=options.layout, root=options.grammar_root, registry=model.registry
        )
    if "layout" in options.model_fields_set or options.grammar_root is not None:
        raise OptionError("a compiled grammar has its layout and root: give them to compile_grammar")
    if grammar.vocab is not model.vocab and grammar.vocab.pieces != model.vocab.pieces:
        raise OptionError("the grammar was compiled for another vocabulary")
    return grammar
