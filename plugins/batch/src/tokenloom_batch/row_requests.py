"""From a row to its request. Rows are data from anywhere, so none can name a file or code."""

import hashlib
import json
from typing import Any

import tokenloom

from .fields import SYSTEM_NAMES, Fields
from .identity import drafting_options
from .job import CONSTRAINTS, SCHEMA_NAMES, Job, all_groups, chat_groups, checked_seed, field_names
from .media import with_media
from .rows import Row, is_absent, present
from .template import Speller

Request = dict[str, Any]
"""An item for `chat_many` if it has `messages`, and else for `generate_many`."""

_JOB_ONLY = frozenset(["drafter", "grammar_file", "json_schema_file"])


class Requests:
    def __init__(self, model: tokenloom.Model, job: Job) -> None:
        self._job = job
        self._registry = model.registry
        for_chat = chat_groups(model.registry).values()
        self.can_chat = bool(for_chat)
        groups = all_groups(model.registry)
        # Without the chat plugin, a row's tools must still not pass for data.
        self._chat_settings = {*field_names(for_chat), "tools", *SYSTEM_NAMES}
        self._job_only = _JOB_ONLY.union(*(group.local_fields() for group in groups))
        self._settings = frozenset(
            {*field_names(groups), *self._chat_settings, *SCHEMA_NAMES} - self._job_only
        )
        # Tables often have columns such as "search" and "prediction", so those count only under `settings`.
        top_level = self._settings - {"search", *drafting_options(model.registry)}
        self._fields = Fields(job, top_level, self._job_only)
        has_chat_setting = not self._chat_settings.isdisjoint(job.request)
        needs_turns = job.rows.system_prompt is not None or job.rows.media_folder is not None
        self.always_chat = job.rows.chat or needs_turns or has_chat_setting
        self._template = job.template
        self._speller = Speller(self._template, model) if self._template and not self.always_chat else None

    def of(self, row: Row) -> Request:
        fields = present(row)
        own = self._own_settings(row, fields)
        seed = checked_seed(own["seed"]) if "seed" in own else _derived_seed(self._job.seed, row)
        request = self._prompt(row, fields)
        if folder := self._job.rows.media_folder:
            request = {"messages": with_media(request["messages"], fields, folder)}
        if "prompt" in request and (for_chat := sorted(own.keys() & self._chat_settings)):
            raise tokenloom.OptionError(f"{for_chat[0]} needs a chat: give messages, or run with --chat")
        if "messages" in request and not self.can_chat:
            raise tokenloom.PluginError("a conversation needs the chat plugin: install tokenloom-chat")
        if "messages" in request:
            systems = [own.pop(name) for name in SYSTEM_NAMES if name in own]
            request = {"messages": self._with_system(request["messages"], systems)}
        return {**self._job.request, **own, **request, "seed": seed}

    def _prompt(self, row: Row, fields: Row) -> Request:
        if self._template is not None:
            parts = self._template.parts(row)
            return {"prompt": self._speller.prompt(parts)} if self._speller else self._turn("".join(parts))
        if ("prompt" in fields) == ("messages" in fields):
            has = "both" if "prompt" in fields else f"only {', '.join(list(fields)[:20]) or 'nothing':.200}"
            raise tokenloom.OptionError(
                f"a row needs either prompt or messages, unless the job has a template; this has {has}"
            )
        if "messages" in fields:
            return self._conversation(fields["messages"])
        return self._turn(fields["prompt"]) if self.always_chat else {"prompt": fields["prompt"]}

    def _turn(self, text: Any) -> Request:
        if not isinstance(text, str):
            raise tokenloom.OptionError(f"prompt: a chat takes text, not {type(text).__name__}")
        return self._conversation([{"role": "user", "content": text}])

    def _conversation(self, messages: Any) -> Request:
        if not isinstance(messages, list) or not messages or not all(isinstance(m, dict) for m in messages):
            raise tokenloom.OptionError("messages: expected a list of objects with role and content")
        return {"messages": messages}

    def _with_system(self, messages: list[dict[str, Any]], own: list[Any]) -> list[dict[str, Any]]:
        has_one = str(messages[0].get("role")).lower() in ("system", "developer")
        if has_one + len(own) > 1:
            raise tokenloom.OptionError("give only one of system, system_prompt and a system message")
        system = own[0] if own else self._job.rows.system_prompt
        if not isinstance(system, str | None):
            raise tokenloom.OptionError(f"system: expected text (got {system!r:.80})")
        return messages if has_one or system is None else [{"role": "system", "content": system}, *messages]

    def _own_settings(self, row: Row, fields: Row) -> dict[str, Any]:
        own = {name: value for name, value in fields.items() if self._fields.is_setting(name, row)}
        for name, value in self._job.declared_settings(fields):
            if name in own:
                raise tokenloom.OptionError(f"{name} is given both in the row and in its settings")
            own[name] = value
        for name in own:
            if name in self._job_only:
                raise tokenloom.OptionError(f"{name} can name a file or code, so only the job may set it")
            if name not in self._settings:
                raise tokenloom.OptionError(tokenloom.kit.unknown_name("setting", name, self._settings))
        with tokenloom.kit.untrusted():
            tokenloom.kit.parse_samplers(own.get("samplers"), self._registry)
            if isinstance(search := own.get("search"), str) and search != "none":
                tokenloom.kit.parse_spec(search, self._registry, "searches")
        return _with_schema_as_grammar(own)


def _with_schema_as_grammar(own: dict[str, Any]) -> dict[str, Any]:
    given = [name for name in CONSTRAINTS if name in own]
    if len(given) > 1:
        raise tokenloom.OptionError(f"give {' or '.join(given)}, not both")
    if given and (name := given[0]) in SCHEMA_NAMES:
        schema = own.pop(name)
        if isinstance(schema, str):
            try:
                schema = tokenloom.GrammarSource("", tokenloom.kit.JSON_SCHEMA, schema).json()
            except tokenloom.GrammarError as error:
                raise tokenloom.OptionError(f"{name}: {error}") from None
        if schema is not True and not isinstance(schema, dict):
            raise tokenloom.OptionError(f"{name}: a schema must be a JSON object (got {schema!r:.80})")
        own["grammar"] = {} if schema is True else schema
    return own


def _derived_seed(job_seed: int, row: Row) -> int:
    text = json.dumps([job_seed, _as_in_any_table(row)], sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:4])


def _as_in_any_table(value: Any) -> Any:
    """A table adds a null for each field of other rows and turns 1 into 1.0. Neither may move a seed."""
    if isinstance(value, dict):
        return {key: _as_in_any_table(item) for key, item in value.items() if not is_absent(item)}
    if isinstance(value, list):
        return list(map(_as_in_any_table, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
