"""From a request's keywords to the plan that its sequences follow."""

from collections.abc import Mapping
from typing import Any, TypeVar

from ..api.drafter import Drafter
from ..api.errors import OptionError, PluginError, unknown_name
from ..api.matcher import Grammar
from ..api.model_view import ModelView
from ..api.options import Options
from ..api.plan import GenerateOptions, Plan, RequestOptions
from ..api.sampler import Sampler
from ..api.search import Search
from .chain_text import MAX_STAGES, parse_spec
from .grammar import compile_grammar
from .registry import Registry

T = TypeVar("T")


def option_groups(registry: Registry) -> dict[str, type[RequestOptions]]:
    groups = dict(sorted(registry.all("request_options").items(), key=lambda item: item[1].order))
    owners: dict[str, str] = {}
    for title, group in groups.items():
        distribution = registry.claims("request_options")[title][0].plugin.distribution
        for name in group.model_fields:
            if owner := owners.get(name, "tokenloom-core" if name in GenerateOptions.model_fields else None):
                raise PluginError(f"the option {name!r} is claimed by {owner} and {distribution}")
            owners[name] = distribution
    return groups


def request_keywords(registry: Registry) -> list[str]:
    groups = [GenerateOptions, *registry.all("request_options").values()]
    return [name for group in groups for name in group.model_fields]


def make_plan(model: ModelView, keywords: Mapping[str, Any]) -> Plan:
    registry: Registry = model.registry
    groups = option_groups(registry).values()
    known = request_keywords(registry)
    for name in keywords:
        if name not in known:
            raise OptionError(unknown_name("option", str(name), known))

    def share_of(group: type[Options]) -> dict[str, Any]:
        return {name: value for name, value in keywords.items() if name in group.model_fields}

    options = GenerateOptions(**share_of(GenerateOptions))
    configured = [group(**share_of(group)) for group in groups]
    has_no_default = options.drafter == "auto" and "auto" not in registry.claims("drafters")
    plan = Plan(
        model,
        options,
        samplers=parse_samplers(options.samplers, registry),
        drafter=None if has_no_default else _one(Drafter, "drafters", options.drafter, registry),
        search=_search(options.search, registry),
        grammar=_grammar(options, model),
        wrappers=list(options.wrappers),
    )
    for group in sorted([*configured, *options.edits], key=lambda group: group.order):
        group.configure(plan)
    if plan.search is not None:
        plan.search.configure(plan)
    # A wrapper that does not suit the grammar says so now, and not for each prompt.
    plan.wrapped()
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
                f"expected text or Sampler objects, got {item!r:.80}; "
                "tokenloom.LogitsProcessor makes a stage of a function",
                option="samplers",
            )
        if len(samplers) > MAX_STAGES:
            raise OptionError(f"more than the limit of {MAX_STAGES}", option="samplers")
    return samplers


def _one(base: type[T], kind: str, given: Any, registry: Registry) -> T | None:
    if given in (None, "none"):
        return None
    found = parse_spec(given, registry, kind) if isinstance(given, str) else [given]
    if len(found) != 1 or not isinstance(found[0], base):
        name = base.__name__
        raise OptionError(f"expected one name or a {name} object, got {given!r:.80}", option=name.lower())
    return found[0]


def _search(given: Any, registry: Registry) -> Search | None:
    if given in (None, "none"):
        return None
    found = [
        search
        for item in (given if isinstance(given, list | tuple) else [given])
        for search in (parse_spec(item, registry, "searches") if isinstance(item, str) else [item])
    ]
    if not 0 < len(found) <= 2 or not all(isinstance(search, Search) for search in found):
        raise OptionError(f"expected one or two names or Search objects, got {given!r:.80}", option="search")
    first: Search = found[0]
    if len(found) == 1:
        return first
    if (both := first.around(found[1]) or found[1].around(first)) is None:
        names = (registry.name_of("searches", type(search)) for search in found)
        raise OptionError(f"{' and '.join(names)} cannot be combined", option="search")
    return both


def _grammar(options: GenerateOptions, model: ModelView) -> Grammar | None:
    grammar = options.grammar
    if grammar is None:
        if options.grammar_root is not None:
            raise OptionError("grammar_root needs a grammar")
        return None
    if not isinstance(grammar, Grammar):
        return compile_grammar(
            grammar,
            model.vocab,
            layout=options.layout,
            key_order=options.key_order,
            generating=True,
            root=options.grammar_root,
            registry=model.registry,
        )
    if {"layout", "key_order"} & options.model_fields_set or options.grammar_root is not None:
        raise OptionError(
            "a compiled grammar has its layout, key order and root: give them to compile_grammar"
        )
    if grammar.vocab is not model.vocab and grammar.vocab.pieces != model.vocab.pieces:
        raise OptionError("the grammar was compiled for another vocabulary")
    return grammar
