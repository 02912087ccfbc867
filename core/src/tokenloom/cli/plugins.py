import inspect
import json
import textwrap
from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from ..api.engine import GrammarEngine
from ..api.hooks import Command
from ..api.options import Options
from ..api.plan import RequestOptions
from ..request.registry import KINDS, Plugin, Registry


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.add_argument("--json", action="store_true", help="print the list as JSON")


def run(arguments: Namespace, registry: Registry) -> int:
    # Calling every hook first finds the plugins that break only then.
    for kind in KINDS:
        registry.claims(kind)
    plugins = [{**asdict(plugin), "provides": _provided(registry, plugin)} for plugin in registry.plugins]
    if arguments.json:
        print(json.dumps(plugins, indent=2, default=repr))
        return 0
    for plugin in plugins:
        broken = f"  BROKEN: {plugin['problem']}" if plugin["problem"] else ""
        print(f"{plugin['distribution']} {plugin['version']}{broken}")
        for kind, items in plugin["provides"].items():
            print(f"  {kind.replace('_', ' ')}")
            for name, item in items.items():
                print(
                    textwrap.fill(_line(name, item), 100, initial_indent=" " * 4, subsequent_indent=" " * 19)
                )
    return 0


def _provided(registry: Registry, plugin: Plugin) -> dict[str, dict[str, Any]]:
    provided: dict[str, dict[str, Any]] = {}
    for kind in KINDS:
        for name, claims in registry.claims(kind).items():
            rivals = [claim.plugin.distribution for claim in claims if claim.plugin is not plugin]
            for claim in claims:
                if claim.plugin is plugin:
                    provided.setdefault(kind, {})[name] = {
                        **_describe(name, claim.value),
                        "conflicts": rivals,
                    }
    return provided


def _describe(name: str, value: Any) -> dict[str, Any]:
    if isinstance(value, Command):
        return {"summary": value.summary}
    if isinstance(value, GrammarEngine):
        return {"summary": " ".join(f"{name}:{kind}:" if kind else f"{name}:" for kind in value.kinds)}
    described: dict[str, Any] = {"summary": inspect.cleandoc(value.__doc__ or "").partition("\n")[0]}
    if isinstance(value, type) and issubclass(value, Options):
        described["options"] = {
            key: {"required": True}
            if field.is_required()
            else {"default": field.get_default(call_default_factory=True)}
            for key, field in value.model_fields.items()
        }
        if issubclass(value, RequestOptions):
            described["summary"] = ""
    return described


def _line(name: str, item: dict[str, Any]) -> str:
    options = [
        key if field.get("default") is None else f"{key}={field['default']!r}"
        for key, field in item.get("options", {}).items()
    ]
    conflict = f"CONFLICT: also claimed by {', '.join(item['conflicts'])}" if item["conflicts"] else ""
    parts = [item["summary"], f"[{', '.join(options)}]" if options else "", conflict]
    return f"{name:<14} {' '.join(filter(None, parts))}"
