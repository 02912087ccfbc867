"""What the installed plugins let a request set, and how that joins the server's defaults."""

import json
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, PydanticJsonSchemaWarning
from pydantic_core import to_jsonable_python

import tokenloom
from tokenloom.kit import SamplingOptions
from tokenloom_chat import Chat

from .errors import ApiError
from .fields import only_orders

# The options whose text names classes of the registry, and the kind of those.
_SPECS = {"samplers": "samplers", "drafter": "drafters", "search": "searches"}
_WITH_MIROSTAT = {"temperature", "mirostat", "mirostat_tau", "mirostat_eta", "logit_bias", "ignore_eos"}

Groups = dict[str, type[tokenloom.Options]]


class Catalog:
    def __init__(
        self, registry: tokenloom.Registry, defaults: Mapping[str, Any], *, allow_llama_grammars: bool
    ) -> None:
        self.registry = registry
        engines = {} if allow_llama_grammars else registry.all("grammar_engines")
        self._refused = [f"{name}:{kind}:" for name, each in engines.items() for kind in each.unbounded_kinds]
        self._generating: Groups = {
            "generation": tokenloom.kit.GenerateOptions,
            **registry.all("request_options"),
        }
        self._groups = self._generating | Chat.option_groups
        self._local = {name for group in self._groups.values() for name in group.local_fields()}
        self._defaults: dict[str, Any] = {}
        for group in self._groups.values():
            given = {name: defaults[name] for name in group.model_fields if defaults.get(name) is not None}
            self._defaults |= {name: value for name, value in group(**given) if name in given}
        for name in defaults.keys() - _names(self._groups):
            raise tokenloom.OptionError(tokenloom.kit.unknown_name("option", name, _names(self._groups)))

    def names(self, *, chat: bool) -> set[str]:
        return _names(self._groups if chat else self._generating)

    def check_names(self, asked: Mapping[str, Any], *, chat: bool) -> None:
        known = self.names(chat=chat) - self._local
        for name in asked:
            if name in self._local:
                raise tokenloom.OptionError(
                    "only the operator may set this, and a request may not", option=name
                )
            if name not in known:
                raise ApiError(400, tokenloom.kit.unknown_name("field", name, known), param=name[:100])

    def searches(self, asked: Mapping[str, Any]) -> bool:
        return asked.get("search", self._defaults.get("search")) not in (None, "none")

    def breadth(self, asked: Mapping[str, Any]) -> int:
        """How many sequences each choice runs at once. Like `keywords`, it may run plugins' code."""
        search = self._checked(asked).get("search", self._defaults.get("search"))
        found = [each for each in self._parsed("search", search) if isinstance(each, tokenloom.Search)]
        return max([1, *(each.breadth for each in found)])

    def keywords(self, model: tokenloom.Model, asked: Mapping[str, Any], *, chat: bool) -> dict[str, Any]:
        """A request's options over the defaults. It may run plugins' code, so keep it off the event loop."""
        asked = self._checked(asked)
        known = self.names(chat=chat) - self._replaced_by(asked)
        keywords = {name: value for name, value in self._defaults.items() if name in known}
        if "enable_thinking" in asked and keywords.get("reasoning_effort") == "none":
            del keywords["reasoning_effort"]
        if variables := keywords.get("chat_template_kwargs"):
            switches = ("enable_thinking", "thinking") if "enable_thinking" in asked else ()
            kept = {name: value for name, value in variables.items() if name not in switches}
            asked["chat_template_kwargs"] = kept | asked.get("chat_template_kwargs", {})
        merged = _without(keywords | asked, {"samplers", *SamplingOptions.model_fields})
        return merged | self._chain(model, asked.get("samplers"), _sampling(asked))

    def settings(self, model: tokenloom.Model, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """What a client may be told of a request's keywords, with llama-server's values of its chain."""
        stages = self._stages(model, keywords)
        return {
            **self._public(keywords),
            **SamplingOptions.in_force(stages),
            **dict.fromkeys(("n_predict", "max_tokens"), keywords.get("max_tokens", -1)),
            "samplers": [self.registry.name_of("samplers", type(stage)) for stage in stages],
        }

    def describe(self, model: tokenloom.Model) -> dict[str, Any]:
        return {**self._installed, "defaults": self.defaults(model)}

    def defaults(self, model: tokenloom.Model) -> dict[str, Any]:
        chain = [
            {
                "name": self.registry.name_of("samplers", type(stage)),
                "options": _without(
                    {name: getattr(stage, name) for name in type(stage).model_fields}, stage.local_fields()
                ),
            }
            for stage in self._stages(model, self._defaults)
        ]
        described: dict[str, Any] = _jsonable(
            {"drafter": "auto", **self._public(self._defaults), "chain": chain}
        )
        return described

    @cached_property
    def _installed(self) -> dict[str, Any]:
        groups = {title: _schema(group) for title, group in self._groups.items()}
        return {
            "samplers": self._choices("samplers"),
            "drafters": self._choices("drafters"),
            "searches": self._choices("searches"),
            "engines": [
                prefix
                for name, engine in self.registry.all("grammar_engines").items()
                for prefix in (f"{name}:{kind}:" if kind else f"{name}:" for kind in engine.kinds)
                if prefix not in self._refused
            ],
            "options": {title: schema for title, schema in groups.items() if schema["properties"]},
        }

    def _choices(self, kind: str) -> dict[str, Any]:
        """Those that need nothing that only the operator may give."""
        return {
            name: _schema(options)
            for name, (claim, *rivals) in self.registry.claims(kind).items()
            if not rivals and (options := claim.value).local_fields().isdisjoint(_required(options))
        }

    def _parsed(self, option: str, spec: Any) -> list[Any]:
        if option == "samplers":
            return tokenloom.kit.parse_samplers(spec, self.registry)
        if spec in (None, "auto", "none"):
            return []
        return (
            tokenloom.kit.parse_spec(spec, self.registry, _SPECS[option]) if isinstance(spec, str) else [spec]
        )

    def _public(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Without the local options, and without the local values inside a chain, a drafter or a search."""
        public = _without(keywords, self._local)
        for option in _SPECS.keys() & public.keys():
            if option in self._disguises and public[option] is self._defaults[option]:
                public[option] = self._disguises[option]
        return public

    @cached_property
    def _disguises(self) -> dict[str, str]:
        """How clients are shown those of the operator's specs that hold a local value."""
        specs = {option: self._parsed(option, self._defaults.get(option)) for option in _SPECS}
        return {
            option: ",".join(self._spec_text(_SPECS[option], item) for item in items)
            for option, items in specs.items()
            if any(item.local_fields() for item in items)
        }

    def _spec_text(self, kind: str, item: tokenloom.Options) -> str:
        shown = item.model_fields_set - item.local_fields()
        values = (f"{name}={json.dumps(_jsonable(value))}" for name, value in item if name in shown)
        return ":".join([self.registry.name_of(kind, type(item)), *values])

    def _checked(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A spec that repeats what `/plugins` shows of the operator's stands for the operator's."""
        asked = dict(given)
        for option in _SPECS.keys() & asked.keys():
            if option in self._disguises and asked[option] == self._disguises[option]:
                asked[option] = self._defaults[option]
                continue
            try:
                with tokenloom.kit.untrusted():
                    self._parsed(option, asked[option])
            except tokenloom.OptionError as error:
                raise ApiError(400, str(error), param=option) from None
        for prefix in self._refused if isinstance(asked.get("grammar"), str) else ():
            if re.match(rf"[\s\ufeff]*{re.escape(prefix)}", asked["grammar"], re.IGNORECASE):
                advice = "it needs --allow-llama-grammars; try the grammar without the prefix"
                raise tokenloom.OptionError(f"{prefix} has no work limit, so {advice}", option="grammar")
        return asked

    def _replaced_by(self, asked: Mapping[str, Any]) -> set[str]:
        """The defaults that say more about a grammar or a drafter that the request replaces."""
        own = [keyword for keyword in ("grammar", "drafter") if asked.get(keyword, "auto") != "auto"]
        return {
            name for group in self._groups.values() for each in own for name in group.fields_serving(each)
        }

    def _stages(self, model: tokenloom.Model, keywords: Mapping[str, Any]) -> list[tokenloom.Sampler]:
        sampling = _sampling(keywords)
        return model.plan(samplers=keywords.get("samplers"), drafter="none", **sampling).samplers

    def _chain(self, model: tokenloom.Model, chain: Any, sampling: dict[str, Any]) -> dict[str, Any]:
        """`samplers` and the sampling options, from a request's and the operator's."""
        defaults = _sampling(self._defaults)
        theirs = None if "sampler_seq" in sampling else self._defaults.get("samplers")
        if chain is None and theirs is not None:
            stages = self._parsed("samplers", theirs)
            return defaults | sampling | {"samplers": _yielding(stages, sampling)}
        stages = self._parsed("samplers", chain)
        placeholder = self.registry.get("samplers", "default")
        if placeholder in map(type, stages) and (defaults or theirs is not None):
            usual = self._stages(model, self._chain(model, None, sampling))
            sampling = _without(sampling, {"sampler_seq"})
            usual = _yielding(usual, sampling)
            spliced = [
                each for stage in stages for each in (usual if type(stage) is placeholder else [stage])
            ]
            return sampling | {"samplers": spliced}
        if chain is not None and not only_orders(chain):
            return sampling | {"samplers": chain}
        merged = _without(defaults, () if chain is None else {"sampler_seq"}) | sampling
        if merged.get("mirostat") in (1, 2):
            # llama-server runs nothing else beside Mirostat, and its clients send every field regardless.
            SamplingOptions(**merged)
            usual_types = set(map(type, self._stages(model, {"sampler_seq": "edskypmxta"})))
            others = [stage for stage in stages if type(stage) not in usual_types]
            return {name: merged[name] for name in _WITH_MIROSTAT & merged.keys()} | {
                "samplers": [*others, placeholder()]
            }
        return merged | {"samplers": chain}


def _yielding(stages: list[tokenloom.Sampler], sampling: Mapping[str, Any]) -> list[tokenloom.Sampler]:
    """The operator's stages without the values that the request sets, which may be given only once."""
    options, chain = SamplingOptions(**sampling), []
    for stage in stages:
        kept = stage.model_fields_set - options.fields_filled(type(stage))
        is_whole = kept == stage.model_fields_set
        chain.append(stage if is_whole else type(stage)(**{name: getattr(stage, name) for name in kept}))
    return chain


def _sampling(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return SamplingOptions.take_from(dict(keywords))


def _without(fields: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    unwanted = set(names)
    return {name: value for name, value in fields.items() if name not in unwanted}


def _jsonable(value: Any) -> Any:
    return to_jsonable_python(value, fallback=repr, inf_nan_mode="null")


class _LenientSchema(GenerateJsonSchema):
    """A plugin's field may have a type that JSON cannot describe."""

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> dict[str, Any]:
        return {}


def _schema(options: type[tokenloom.Options]) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore", category=PydanticJsonSchemaWarning):
        schema = options.model_json_schema(schema_generator=_LenientSchema)
    local = options.local_fields()
    fields = {name: field for name, field in schema.get("properties", {}).items() if name not in local}
    return {**schema, "properties": fields}


def _required(options: type[tokenloom.Options]) -> set[str]:
    return {name for name, field in options.model_fields.items() if field.is_required()}


def _names(groups: Groups) -> set[str]:
    return {name for group in groups.values() for name in group.model_fields}
