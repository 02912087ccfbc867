"""The options of a job that generates."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import DirectoryPath

import tokenloom
from tokenloom.cli.arguments import read_text

from .identity import is_known_by_text
from .options import KeepOptions
from .rows import Reading, Row, present
from .template import Template

SCHEMA_NAMES = ("json_schema", "schema")
CONSTRAINTS = ("grammar", *SCHEMA_NAMES)


class PromptOptions(tokenloom.Options):
    template: str | None = tokenloom.option(None, "the prompt, with {field} for a row's field", flags=[])
    chat: bool = tokenloom.option(False, "make each prompt a user turn in the model's template")
    system_prompt: str | None = tokenloom.option(
        None, "a system turn for rows without one; implies --chat", flags=["-sys", "--system-prompt"]
    )
    media_folder: DirectoryPath | None = tokenloom.option(
        None, "where the files are that rows name in `image` and `audio`; implies --chat"
    )


class RowOptions(PromptOptions, KeepOptions):
    pass


class Job:
    begun_leniently = False
    """Releases took doubtful fields as they came. A job that one began reads the rest of its rows alike."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self.request = given(keywords)
        self.rows = RowOptions(**RowOptions.take_from(self.request))
        self.template = None if self.rows.template is None else Template(self.rows.template)
        if "stream" in self.request:
            raise tokenloom.OptionError("stream: a job has records, and no stream")
        self.seed = checked_seed(self.request.pop("seed", 0))

    @property
    def reading(self) -> Reading:
        if self.template is None:
            reading = Reading("prompt", ("prompt",), "Use --template for other columns", empty_cell=None)
        else:
            reading = Reading("text", tuple(self.template.fields), "Mend the template")
        return reading._replace(has_grammar=self._has_grammar)

    def declared_settings(self, fields: Row) -> Iterator[tuple[str, Any]]:
        """Those inside `settings`, and those that a table has as columns `settings.NAME`."""
        if self.template and self.template.uses("settings"):
            return
        if not isinstance(nested := fields.get("settings", {}), dict):
            raise tokenloom.OptionError(f"settings: expected an object (got {nested!r:.80})")
        yield from present(nested).items()
        for name, value in fields.items():
            if name.startswith("settings.") and value != "" and not self.begun_leniently:
                yield name.removeprefix("settings."), value

    def _has_grammar(self, row: Row) -> bool:
        fields = present(row)
        request = self.request | ({} if self.template else fields) | dict(self.declared_settings(fields))
        has_tools = bool(request.get("tools")) and request.get("tool_choice") != "none"
        return has_tools or not request.keys().isdisjoint(CONSTRAINTS)

    def settings(self, registry: tokenloom.Registry) -> dict[str, Any]:
        rest = {**self.request}
        settings = {**self.rows.model_dump(exclude_defaults=True), "seed": self.seed}
        groups = all_groups(registry)
        for group in groups:
            share = group.take_from(rest)
            checked = group(**share)
            settings |= {name: getattr(checked, name) for name in share}
        if rest:
            raise tokenloom.OptionError(
                tokenloom.kit.unknown_name("option", next(iter(rest)), field_names(groups))
            )
        return settings | {
            name: read_text(str(it)) for name, it in settings.items() if is_known_by_text(name)
        }

    def files(self, registry: tokenloom.Registry) -> list[Any]:
        local = set().union(*(group.local_fields() for group in all_groups(registry)))
        return [value for name, value in self.request.items() if name in local or is_known_by_text(name)]


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def all_groups(registry: tokenloom.Registry) -> list[type[tokenloom.Options]]:
    plugins = registry.all("request_options").values()
    return [tokenloom.kit.GenerateOptions, *plugins, *chat_groups(registry).values()]


def chat_groups(registry: tokenloom.Registry) -> Mapping[str, type[tokenloom.Options]]:
    if "chat" not in registry.claims("model_methods"):
        return {}
    from tokenloom_chat import Chat

    return Chat.option_groups


def field_names(groups: Iterable[type[tokenloom.Options]]) -> set[str]:
    return {name for group in groups for name in group.model_fields}


def checked_seed(given: Any) -> int:
    seed = tokenloom.kit.GenerateOptions(seed=given).seed
    if seed is None or seed == -1:
        raise tokenloom.OptionError("seed: a job's rows must repeat, so give a number from 0, or none")
    return seed
