"""What a plugin can register. Each hook is called once, when its names are first needed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pluggy

if TYPE_CHECKING:
    from pathlib import Path

    from .drafter import Drafter
    from .engine import GrammarEngine, GrammarTransform
    from .plan import RequestOptions
    from .sampler import Sampler
    from .search import Search

hookimpl = pluggy.HookimplMarker("tokenloom")
"""Marks a plugin's function as a hook. Its name says which, such as `tokenloom_samplers`.

pluggy's hook wrappers are refused, since each name must be traced to the plugin that gave it.
"""
hookspec = pluggy.HookspecMarker("tokenloom")


class Command(NamedTuple):
    """A subcommand of `tokenloom`, with its line in `--help`."""

    summary: str
    module: str
    """Imported only when the command runs. It has `add_arguments(parser, registry)` and
    `run(arguments, registry)`, which returns the exit status."""


class Finding(NamedTuple):
    """One line of `tokenloom doctor -m`."""

    text: str
    is_problem: bool = False


class Hooks(Protocol):
    @hookspec
    def tokenloom_samplers(self) -> Mapping[str, type[Sampler]]:
        """Chain stages, by name."""

    @hookspec
    def tokenloom_grammar_engines(self) -> Mapping[str, GrammarEngine]:
        """Engines, by prefix without its colon."""

    @hookspec
    def tokenloom_grammar_transforms(self) -> Mapping[str, GrammarTransform]:
        """Steps that every grammar passes on its way to an engine, in order of name."""

    @hookspec
    def tokenloom_drafters(self) -> Mapping[str, type[Drafter]]:
        """Drafters, by name. The one named `auto` is the default."""

    @hookspec
    def tokenloom_searches(self) -> Mapping[str, type[Search]]:
        """Searches, by name."""

    @hookspec
    def tokenloom_type_schemas(self) -> Mapping[str, Callable[[Any], dict[str, Any] | None]]:
        """Functions from a Python type to its JSON Schema, or to None. The first answer by name counts."""

    @hookspec
    def tokenloom_routes(self) -> Mapping[str, Any]:
        """`fastapi.APIRouter` objects for the server, by name."""

    @hookspec
    def tokenloom_request_options(self) -> Mapping[str, type[RequestOptions]]:
        """Groups of keywords and flags, by the title that `--help` shows."""

    @hookspec
    def tokenloom_model_sources(self) -> Mapping[str, Callable[[str], Path]]:
        """By prefix, functions from the rest of a model's name to a local GGUF file."""

    @hookspec
    def tokenloom_projector_sources(self) -> Mapping[str, Callable[[str], Path | None]]:
        """Likewise to the model's projector for pictures and sound, if it has one."""

    @hookspec
    def tokenloom_chat_formats(self) -> Mapping[str, Any]:
        """Functions from a `ChatTemplate` to a `Format`, or to None if it is not theirs, by name."""

    @hookspec
    def tokenloom_model_methods(self) -> Mapping[str, Callable[..., Any]]:
        """Functions that get the model first. Each becomes a method, as `model.chat` and `model.score` do."""

    @hookspec
    def tokenloom_model_checks(self) -> Mapping[str, Callable[[Any], Finding]]:
        """What `tokenloom doctor -m` finds out about a model, by the title of its line."""

    @hookspec
    def tokenloom_commands(self) -> Mapping[str, Command]:
        """Subcommands of `tokenloom`, by name."""
