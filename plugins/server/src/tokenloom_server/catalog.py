"""What the installed plugins let a request set, and how that joins the server's defaults."""

import re
import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, PydanticJsonSchemaWarning
from pydantic_core import to_jsonable_python

import tokenloom

_LLAMA_GRAMMAR = re.compile(r"[\s\ufeff]*gbnf:llama:", re.IGNORECASE)

Groups = dict[str, type[tokenloom.Options]]


class Catalog:
    def __init__(
        self, registry: tokenloom.Registry, defaults: Mapping[str, Any], *, allow_llama_grammars: bool
    ) -> None:
        self.registry, self._allow_llama_grammars = registry, allow_llama_grammars
        self._generating: Groups = {
            "generation": tokenloom.GenerateOptions,
            **registry.all("request_options"),
        }
        self._chatting: Groups = registry.get("chat", "chat").option_groups
        self._groups = self._generating | self._chatting
        self._local = {name for group in self._groups.values() for name in group.local_fields()}
        self._defaults: dict[str, Any] = {}
        for group in self._groups.values():
            given = {name: defaults[name] for name in group.model_fields if defaults.get(name) is not None}
            self._defaults |= {name: value for name, value in group(**given) if name in given}
        for name in defaults.keys() - _names(self._groups):
            raise tokenloom.OptionError(tokenloom.unknown_name("option", name, _names(self._groups)))

    def check_names(self, asked: Mapping[str, Any], *, chat: bool) -> None:
        known = _names(self._groups if chat else self._generating) - self._local
        for name in asked:
            if name in self._local:
                raise tokenloom.OptionError(f"{name}: only the operator may set this, and a request may not")
            if name not in known:
                raise tokenloom.OptionError(tokenloom.unknown_name("field", name, known))

    def keywords(self, model: tokenloom.Model, asked: Mapping[str, Any], *, chat: bool) -> dict[str, Any]:
        """A request's options over the defaults. It may run plugins' code, so keep it off the event loop."""
        self.check_names(asked, chat=chat)
        self._check_values(asked)
        known = _names(self._groups if chat else self._generating) - self._replaced_by(asked)
        keywords = {name: value for name, value in self._defaults.items() if name in known}
        if "samplers" in keywords and "samplers" not in asked:
            keywords["samplers"] = self._default_chain(model, self.share("sampling", asked))
        if "enable_thinking" in asked and keywords.get("reasoning_effort") == "none":
            del keywords["reasoning_effort"]
        if variables := keywords.get("chat_template_kwargs"):
            switches = ("enable_thinking", "thinking") if "enable_thinking" in asked else ()
            kept = {name: value for name, value in variables.items() if name not in switches}
            asked = {**asked, "chat_template_kwargs": kept | asked.get("chat_template_kwargs", {})}
        return {**keywords, **asked}

    def settings(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """What a client may be told of a request's keywords."""
        return {
            name: value for name, value in keywords.items() if name not in self._local and name != "samplers"
        }

    def describe(self, model: tokenloom.Model) -> dict[str, Any]:
        return {**self._installed, "defaults": self.defaults(model)}

    def defaults(self, model: tokenloom.Model) -> dict[str, Any]:
        plan = model.plan(samplers=self._defaults.get("samplers"), **self.share("sampling", self._defaults))
        chain = [
            {
                "name": self.registry.name_of("samplers", type(stage)),
                "options": {name: value for name, value in stage if name not in stage.local_fields()},
            }
            for stage in plan.samplers
        ]
        fields = {name: value for name, value in self._defaults.items() if name not in self._local}
        described: dict[str, Any] = to_jsonable_python(
            {"drafter": "auto", **fields, "chain": chain}, fallback=repr, inf_nan_mode="null"
        )
        return described

    @cached_property
    def _installed(self) -> dict[str, Any]:
        groups = {title: _schema(group) for title, group in self._groups.items()}
        return {
            "samplers": self._choices("samplers"),
            "drafters": self._choices("drafters"),
            "engines": [
                prefix
                for name, engine in self.registry.all("grammar_engines").items()
                for prefix in (f"{name}:{kind}:" if kind else f"{name}:" for kind in engine.kinds)
                if self._takes_grammar(prefix)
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

    def _check_values(self, asked: Mapping[str, Any]) -> None:
        with tokenloom.untrusted():
            if asked.get("samplers") != self._defaults.get("samplers"):
                tokenloom.parse_samplers(asked.get("samplers"), self.registry)
            drafter = asked.get("drafter")
            if isinstance(drafter, str) and drafter not in ("auto", "none", self._defaults.get("drafter")):
                tokenloom.parse_spec(drafter, self.registry, "drafters")
        if not self._takes_grammar(asked.get("grammar")):
            raise tokenloom.OptionError(
                "grammar: gbnf:llama: has no work limit, so it needs --allow-llama-grammars; "
                "the same grammar runs without the prefix"
            )

    def _takes_grammar(self, grammar: Any) -> bool:
        return self._allow_llama_grammars or not (isinstance(grammar, str) and _LLAMA_GRAMMAR.match(grammar))

    def _replaced_by(self, asked: Mapping[str, Any]) -> set[str]:
        """The defaults that would contradict the request."""
        replaced: set[str] = set()
        if "sampler_seq" in asked:
            replaced.add("samplers")
        if "samplers" in asked:
            chain = asked["samplers"]
            # A list of bare names only sets the order, as in llama-server.
            only_order = isinstance(chain, list) and not any(":" in name for name in chain)
            replaced |= {"sampler_seq"} if only_order else set(self.share("sampling", self._defaults))
        if asked.get("drafter", "auto") != "auto":
            replaced |= set(self.share("speculation", self._defaults))
        if "grammar" in asked:
            replaced |= {name for name in self._defaults if name.startswith("grammar_")}
        return replaced

    def _default_chain(self, model: tokenloom.Model, sampling: Mapping[str, Any]) -> list[tokenloom.Sampler]:
        """The operator's chain without the values that the request sets, which may be given only once."""

        def clashes(stage: tokenloom.Sampler, name: str) -> bool:
            try:
                model.plan(
                    samplers=stage.model_construct(_fields_set={name}, **dict(stage)),
                    drafter="none",
                    **sampling,
                )
            except tokenloom.OptionError:
                return True
            return False

        chain = []
        for stage in tokenloom.parse_samplers(self._defaults["samplers"], self.registry):
            own = stage.model_fields_set
            kept = {name: getattr(stage, name) for name in own if not (sampling and clashes(stage, name))}
            chain.append(stage if kept.keys() == own else type(stage)(**kept))
        return chain

    def share(self, title: str, fields: Mapping[str, Any]) -> dict[str, Any]:
        names = self._groups[title].model_fields if title in self._groups else {}
        return {name: value for name, value in fields.items() if name in names}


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
