"""From the fields of OpenAI and llama-server to tokenloom's keywords."""

import codecs
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, TypeVar

from pydantic import Field
from pydantic_core import from_json

import tokenloom
from tokenloom import OptionError

T = TypeVar("T")
Fields = dict[str, Any]

MAX_ALTERNATIVES = 100

# These cannot change the output. Two are about context shifts, which never happen here.
_HARMLESS = {
    "user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "prompt_cache_key",
    "prompt_cache_options", "prompt_cache_retention", "cache_prompt", "id_slot", "n_cache_reuse", "n_keep",
    "n_discard", "verbose", "timings_per_token", "return_progress", "sse_ping_interval", "backend_sampling",
    "preserved_tokens", "speculative", "t_max_prompt_ms", "reasoning_control",
}  # fmt: skip
# What is not supported, with the values that ask for nothing.
_NEUTRAL: dict[str, tuple[Any, ...]] = {
    "audio": (),
    "modalities": (["text"],),
    "moderation": (),
    "web_search_options": (),
    "verbosity": ("medium",),
    "functions": ([],),
    "function_call": ("none", "auto"),
    "suffix": ("",),
    "lora": ([],),
    "image_data": ([],),
    "n_indent": (0,),
    "t_max_predict_ms": (0, -1),
    "continue_final_message": (False,),
    "echo": (False,),
    "tfs_z": (1,),
    "penalize_nl": (False,),
}
_RENAMED = {
    "n_cmpl": "n",
    "repetition_penalty": "repeat_penalty",
    "reasoning_budget_tokens": "reasoning_budget",
    "thinking_budget_tokens": "reasoning_budget",
    "reasoning_budget_start_tag": "reasoning_start",
    "reasoning_budget_end_tag": "reasoning_end",
    "reasoning_budget_end_tags": "reasoning_end",
}
_EMPTY_IS_ABSENT = {"grammar", "stop", "tools", "grammar_triggers", "reasoning_start", "reasoning_end"}
_LLAMA_RANDOM_SEED = 2**32 - 1
_LETTERS = re.compile(r"[edskypmxta]+")
_OF_A_WRAPPER = {"name", "description", "strict", "schema"}
_TRIGGER_KEYS = ("grammar_triggers", "grammar_trigger_patterns", "grammar_trigger_tokens")
_WILDCARD = r"(?:\[\\s\\S\]|\.)\*\??"
_WHOLE_PATTERN = re.compile(rf"\^?({_WILDCARD})?(.*?)(?:{_WILDCARD})?", re.DOTALL)
_GROUP = re.compile(r"(?<![\\\[])\((?!\?)")


class _Limits(tokenloom.Options):
    max_tokens: int = Field(-1, ge=-1)
    max_completion_tokens: int = Field(-1, ge=-1)
    n_predict: int = Field(-1, ge=-1)


def parse_body(body: bytes) -> Fields:
    """The body's fields, without those that are null."""
    try:
        fields = from_json(body.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False, cache_strings=False)
    except ValueError as error:
        raise OptionError(f"the body is not valid JSON in UTF-8: {error}") from None
    if not isinstance(fields, dict):
        raise OptionError("the body must be a JSON object")
    return {name: value for name, value in fields.items() if value is not None}


def renamed(fields: Fields, installed: Collection[str], harmless: Collection[str]) -> Fields:
    """The fields under tokenloom's names. An `installed` option is never renamed, nor taken as `harmless`."""
    ours: Fields = {}
    for name, value in fields.items():
        if name == "reasoning_budget_end_tags" and isinstance(value, list):
            if len(value) > 1:
                raise OptionError("only one end tag is supported", option=name)
            value = value[0] if value else ""
        new = name if name in installed else _RENAMED.get(name, name)
        absent = (new in _EMPTY_IS_ABSENT and value in ("", [])) or (new in harmless and new not in installed)
        if name == "stop" and isinstance(value, list):
            # An empty list clears the server's own stops.
            absent, value = False, [text for text in value if text != ""]
        if not absent and ours.setdefault(new, value) != value:
            raise OptionError("another name for it was given too, with another value", option=name)
    return ours


def merge(fields: Fields, **translated: Any) -> None:
    """Adds what another API's fields mean. None stands for a field that was not given."""
    for name, value in translated.items():
        if value is not None and fields.setdefault(name, value) != value:
            raise OptionError("another name for it was given too, with another value", option=name)


def each_of(option: str, items: Iterable[Any], translate: Callable[[Any], T]) -> list[T]:
    """Names the item for which `translate` raises a `ValueError`."""
    translated = []
    for index, item in enumerate(items):
        try:
            translated.append(translate(item))
        except ValueError as error:
            raise OptionError(str(error), option=f"{option}[{index}]") from None
    return translated


def refuse_others(option: str, given: Mapping[str, Any], *known: str) -> None:
    for name, value in given.items():
        if name not in known and value is not None:
            raise OptionError(tokenloom.kit.unknown_name("field", name, known), option=option)


def content_of(parts: Iterable[Mapping[str, Any]]) -> str | list[Mapping[str, Any]]:
    """Text, unless a part is a picture or a sound."""
    parts = list(parts)
    return "\n".join(part["text"] for part in parts) if all("text" in part for part in parts) else parts


def labelled(label: str, content: str | list[Mapping[str, Any]]) -> str | list[Mapping[str, Any]]:
    if isinstance(content, str):
        return label + content
    return [{"type": "text", "text": label}, *content] if label else content


def as_keywords(given: Fields, registry: tokenloom.Registry, installed: Collection[str]) -> Fields:
    """An `installed` option is never ignored or refused here, whatever its name means elsewhere."""
    fields = dict(given)
    for name in [name for name in given if name not in installed]:
        if name in _NEUTRAL and given[name] not in _NEUTRAL[name]:
            raise OptionError("not supported, and ignoring it would change the output", option=name)
        if name in _NEUTRAL or name.partition(".")[0] in _HARMLESS:
            del fields[name]
    for step in (_limit, _seed, _ranges, _grammar, _triggers):
        step(fields)
    _chain(fields, registry)
    if not isinstance(fields.get("chat_template_kwargs", {}), dict):
        raise OptionError("expected an object", option="chat_template_kwargs")
    return fields


def _limit(fields: Fields) -> None:
    if limits := _Limits(**_Limits.take_from(fields)).model_dump(exclude_unset=True).values():
        fields["max_tokens"] = min((limit for limit in limits if limit >= 0), default=-1)


def _seed(fields: Fields) -> None:
    seed = fields.get("seed")
    if seed == _LLAMA_RANDOM_SEED:
        fields["seed"] = -1
    elif isinstance(seed, int) and seed < -1:
        fields["seed"] = seed % 2**64


def _ranges(fields: Fields) -> None:
    """llama-server reads a temperature below 0 as greedy, and a DRY base below 1 as its default."""
    if isinstance(temperature := fields.get("temperature"), int | float) and temperature < 0:
        fields["temperature"] = 0
    if isinstance(base := fields.get("dry_base"), int | float) and base < 1:
        del fields["dry_base"]


def only_orders(chain: Any) -> bool:
    """Whether `samplers` is llama-server's list of bare names."""
    return isinstance(chain, list) and not any(":" in name for name in chain)


def _chain(fields: Fields, registry: tokenloom.Registry) -> None:
    chain = fields.get("samplers", "")
    if not all(isinstance(item, str) for item in (chain if isinstance(chain, list) else [chain])):
        raise OptionError("expected a chain as text, or a list of names", option="samplers")
    if isinstance(chain, str) and _LETTERS.fullmatch(chain) and chain not in registry.claims("samplers"):
        fields["sampler_seq"] = fields.pop("samplers")
    elif only_orders(chain):
        # llama.cpp runs adaptive-p last, wherever it is listed.
        fields["samplers"] = sorted(chain, key=lambda name: name.replace("-", "_") == "adaptive_p")


def _grammar(fields: Fields) -> None:
    given: Fields = {name: fields.pop(name) for name in ("grammar", "json_schema") if name in fields}
    if "json_schema" in given:
        schema = given["json_schema"]
        # As in llama-server, the empty schema means any object.
        given["json_schema"] = {"type": "object"} if schema == {} else _schema("json_schema", schema)
    if (schema := _format_schema(fields.pop("response_format", {}))) is not None:
        given["response_format"] = schema
    if len(given) > 1:
        raise OptionError(f"give only one of {' and '.join(given)}")
    if given:
        (fields["grammar"],) = given.values()


def _format_schema(form: Any) -> Fields | None:
    kind = form.get("type", "" if form else "text") if isinstance(form, dict) else None
    if kind == "text":
        return None
    if kind not in ("json_object", "json_schema"):
        raise OptionError(
            "expected an object whose type is text, json_object or json_schema", option="response_format"
        )
    wrapper = form.get("json_schema") or form
    if not isinstance(wrapper, dict):
        raise OptionError("json_schema must be an object", option="response_format")
    schema = wrapper.get("schema")
    # A schema that is given without its wrapper must not pass for none.
    if schema is None and wrapper is not form and wrapper.keys() - _OF_A_WRAPPER:
        schema = wrapper
    elif schema is None and (stray := form.keys() - {"type", "json_schema", *_OF_A_WRAPPER}):
        raise OptionError(f"{min(stray)} belongs inside json_schema.schema", option="response_format")
    return {"type": "object"} if schema is None else _schema("response_format", schema)


def _schema(name: str, schema: Any) -> Fields:
    if not isinstance(schema, dict) and schema is not True:
        raise OptionError(f"a schema must be a JSON object (got {schema!r:.80})", option=name)
    return {} if schema is True else schema


def _triggers(fields: Fields) -> None:
    triggers = fields.get("grammar_triggers")
    as_llama = isinstance(triggers, list) and any(isinstance(trigger, dict) for trigger in triggers)
    lazy = fields.pop("grammar_lazy", False if as_llama else None)
    if lazy not in (None, True, False):
        raise OptionError("expected true or false", option="grammar_lazy")
    if lazy is None:
        return
    if not lazy:
        for name in _TRIGGER_KEYS:
            fields.pop(name, None)
    elif not any(map(fields.get, _TRIGGER_KEYS)):
        raise OptionError("it needs grammar_triggers", option="grammar_lazy")
    elif as_llama:
        fields["grammar_triggers"] = []
        for name, trigger in map(_trigger, triggers or ()):
            earlier = fields.get(name, [])
            fields[name] = [*(earlier if isinstance(earlier, list) else [earlier]), trigger]


def _trigger(trigger: Any) -> tuple[str, Any]:
    match trigger:
        case {"type": 0, "token": int(token)}:
            return "grammar_trigger_tokens", token
        case {"type": 0 | 1, "value": str(word)}:
            return "grammar_triggers", word
        case {"type": 2, "value": str(pattern)}:
            return "grammar_trigger_patterns", _from_its_start(pattern)
        case {"type": 3, "value": str(pattern)} if whole := _WHOLE_PATTERN.fullmatch(pattern):
            if whole[1] and _GROUP.search(whole[2]):
                return "grammar_trigger_patterns", _from_its_start(whole[2])
            return "grammar_trigger_patterns", _from_its_start("^" + (whole[1] or "") + whole[2])
    raise OptionError(
        f"expected a type from 0 to 3 and a value (got {trigger!r:.80})", option="grammar_triggers"
    )


def _from_its_start(pattern: str) -> str:
    """llama.cpp starts the grammar at a pattern's first group, and we at its match: they must agree."""
    group = _GROUP.search(pattern)
    if group and pattern[: group.start()] not in ("", "^"):
        raise OptionError(
            f"the grammar starts where a pattern does, so {pattern!r:.80} "
            "cannot have a later group capture; write it as (?:...)",
            option="grammar_triggers",
        )
    return pattern
