"""`python.md`, an index of the public names, and for each package a page that mkdocstrings fills."""

import ast
from collections.abc import Iterator
from pathlib import Path

import griffe
from markup import prose, table
from sources import PACKAGES

PUBLIC_MODULES = {
    "tokenloom": ["kit", "testing", "testing.conformance", "cli.arguments"],
    "tokenloom_chat": ["peg"],
}
HEAD = """\
# Python names

Every public name, by package. The links lead to signatures, fields and methods, which `make docs` fills in
when it builds the site. The keywords of requests are [on a page of their own](options.md)."""


def _names(module: griffe.Module) -> list[str]:
    """Those of its stub or its `__all__`, or else those that it defines or imports as themselves."""
    path = Path(module.filepath).with_suffix(".pyi")
    path = path if path.exists() else path.with_suffix(".py")
    if module.exports and path.suffix == ".py":
        return list(map(str, module.exports))
    nodes = list(ast.walk(ast.parse(path.read_bytes())))
    names = [node.name for node in nodes if isinstance(node, ast.alias) and node.name == node.asname]
    if path.suffix == ".py":
        names += [name for name, member in module.members.items() if not member.is_alias]
    return [name for name in names if not name.startswith("_") and not module[name].is_module]


def public_names() -> dict[griffe.Module, list[str]]:
    loader = griffe.GriffeLoader(
        search_paths=[package.parent for package in PACKAGES], allow_inspection=False
    )
    modules = []
    for package in PACKAGES:
        module = loader.load(package.name, try_relative_path=False)
        modules += [module, *(module[name] for name in PUBLIC_MODULES.get(package.name, ()))]
    return {module: names for module in modules if (names := sorted(_names(module), key=str.lower))}


def _summary(thing: griffe.Object | griffe.Alias) -> str:
    paragraph = thing.docstring.value.partition("\n\n")[0] if thing.docstring else ""
    # A docstring is Markdown, so its asterisks are emphasis.
    return prose(paragraph).replace("\\*", "*")


def _has_fields(base: griffe.Object) -> bool:
    return any(each.annotation and "instance-attribute" in each.labels for each in base.attributes.values())


def _page(module: griffe.Module, names: list[str], public: set[str]) -> Iterator[str]:
    yield from (f"# {module.path}", _summary(module))
    for name in names:
        bases = module[name].resolved_bases if module[name].is_class else ()
        # Inherited fields are shown, and all that comes from a class with no entry of its own.
        inherits = any(base.canonical_path not in public or _has_fields(base) for base in bases)
        yield f"::: {module.path}.{name}" + "\n    options:\n      inherited_members: true" * inherits


def pages() -> dict[str, list[str]]:
    found = public_names()
    public = {module[name].canonical_path for module, names in found.items() for name in names}
    index = [HEAD]
    for module, names in found.items():
        page = f"python/{module.path}.md"
        rows = [(f"[`{name}`]({page}#{module.path}.{name})", _summary(module[name])) for name in names]
        index += [f"## {module.path}", _summary(module), table(("Name", "Summary"), rows)]
    each = {f"python/{module.path}.md": list(_page(module, names, public)) for module, names in found.items()}
    return {"python.md": index, **each}
