import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, cast

import entrypoints
import pluggy

from ..api.errors import PluginError, unknown_name
from ..api.hooks import Hooks

logger = logging.getLogger("tokenloom")

KINDS = tuple(name.removeprefix("tokenloom_") for name in vars(Hooks) if name.startswith("tokenloom_"))

_FROM_PACKAGES = ("grammar_engines", "model_sources", "model_methods", "commands")


@dataclass
class Plugin:
    name: str
    distribution: str
    version: str
    problem: str | None = None


@dataclass(frozen=True)
class Claim:
    plugin: Plugin
    value: Any


class Registry:
    """Plugins, and what they provide by kind: a hook's name without `tokenloom_`.

    To use a plugin by name without installing it, `register` it in `Registry.discover()`, and pass that to
    `load` as `registry`.
    """

    def __init__(self) -> None:
        self._manager = pluggy.PluginManager("tokenloom")
        self._manager.add_hookspecs(Hooks)
        self._plugins: dict[str, Plugin] = {}
        self._claims: dict[str, dict[str, list[Claim]]] = {}

    @classmethod
    def discover(cls) -> Self:
        """A registry of the installed plugins. One that fails to load is reported and left out."""
        registry = cls()
        for entry in sorted(entrypoints.get_group_all("tokenloom"), key=lambda entry: entry.name):
            distribution = entry.distro.name.replace("_", "-")
            registry._add(Plugin(entry.name, distribution, entry.distro.version), entry.load)
        return registry

    def register(self, plugin: object, name: str) -> None:
        """Adds a module or object with hook implementations that is not installed as a plugin."""
        record = Plugin(name, name, "")
        self._add(record, lambda: plugin)
        if record.problem:
            raise PluginError(f"plugin {name!r} is broken: {record.problem}")

    @property
    def plugins(self) -> list[Plugin]:
        """Each with its `name`, `distribution` and `version`, and its `problem` if it is broken."""
        return list(self._plugins.values())

    def claims(self, kind: str) -> dict[str, list[Claim]]:
        """For each name of this kind, the plugins that give it, with their values."""
        if kind not in self._claims:
            claims: dict[str, list[Claim]] = {}
            for implementation in getattr(self._manager.hook, f"tokenloom_{kind}").get_hookimpls():
                plugin = self._plugins[implementation.plugin_name]
                try:
                    provided = dict(cast(Mapping[str, Any], implementation.function()))
                except Exception as error:
                    _report(plugin, error)
                    continue
                for name, value in provided.items():
                    claims.setdefault(name, []).append(Claim(plugin, value))
            self._claims[kind] = claims
        return self._claims[kind]

    def get(self, kind: str, name: str) -> Any:
        """Raises `PluginError` unless exactly one plugin gives the name."""
        claims = self.claims(kind).get(name)
        if not claims:
            raise PluginError(self._explain_absence(kind, name))
        if len(claims) > 1:
            owners = " and ".join(claim.plugin.distribution for claim in claims)
            raise PluginError(f"the {_singular(kind)} {name!r} is claimed by {owners}: uninstall one")
        return claims[0].value

    def all(self, kind: str) -> dict[str, Any]:
        """Every value of this kind, in order of name."""
        return {name: self.get(kind, name) for name in sorted(self.claims(kind))}

    def name_of(self, kind: str, value: type) -> str:
        """The first name under which a class is registered, or else its own."""
        claims = self.claims(kind).items()
        return next((name for name, (first, *_) in claims if first.value is value), value.__name__)

    def _add(self, plugin: Plugin, load: Callable[[], object]) -> None:
        key = str(len(self._plugins))
        self._plugins[key] = plugin
        self._claims.clear()
        try:
            self._manager.register(module := load(), key)
            self._manager.check_pending()
            for hook in self._manager.get_hookcallers(module) or ():
                if any(each.wrapper or each.hookwrapper for each in hook.get_hookimpls()):
                    raise PluginError(
                        f"{hook.name} cannot be a wrapper: each name is traced to the plugin that gave it"
                    )
        except Exception as error:
            self._manager.set_blocked(key)
            _report(plugin, error)

    def _explain_absence(self, kind: str, name: str) -> str:
        message = unknown_name(_singular(kind), name, self.claims(kind))
        if kind in _FROM_PACKAGES:
            message += " (each comes from a plugin: docs/installing.md lists the standard ones)"
        broken = [f"{plugin.distribution} ({plugin.problem})" for plugin in self.plugins if plugin.problem]
        return f"{message}; failed to load: {', '.join(broken)}" if broken else message


def _singular(kind: str) -> str:
    return kind.removesuffix("es" if kind.endswith("ches") else "s").replace("_", " ")


def _report(plugin: Plugin, error: Exception) -> None:
    plugin.problem = f"{type(error).__name__}: {error}"
    logger.warning("plugin %s is broken: %s", plugin.distribution, plugin.problem)
