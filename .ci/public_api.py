"""A checkout's public API as flat stubs, which say nothing of the file that a name lives in.

`public_api.py CHECKOUT FOLDER` writes them, as a release does for `.ci/released/api`.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

import griffe

# Public besides the packages that have an `__init__.pyi`.
MODULES = ["tokenloom.testing", "tokenloom.testing.conformance", "tokenloom.cli.arguments"]
KIND = griffe.ParameterKind


def stubs_of(checkout: Path) -> dict[str, str]:
    folders = [checkout / "core/src", checkout / "native/src", *sorted(checkout.glob("plugins/*/src"))]
    packages = [stub.parent.name for folder in folders for stub in folder.glob("*/__init__.pyi")]
    loader = griffe.GriffeLoader(search_paths=folders, allow_inspection=False)
    for package in packages:
        loader.load(package, try_relative_path=False)
    stubs = {}
    for name in [*packages, *(name for name in MODULES if name.partition(".")[0] in packages)]:
        module = loader.modules_collection[name]
        names = _exported(module) if name in packages else module.exports or _defined(module)
        stubs[name] = "".join(_stub(str(each), module[str(each)]) for each in sorted(names))
    return stubs


def _exported(package: griffe.Module) -> list[str]:
    stub = package.filepath.with_suffix(".pyi")
    return list(griffe.visit(package.name, stub, stub.read_text()).members)


def _defined(module: griffe.Module) -> list[str]:
    return [name for name, member in module.members.items() if not member.is_alias and name[0] != "_"]


def _stub(name: str, member: griffe.Object | griffe.Alias) -> str:
    try:
        target = member.final_target if member.is_alias else member
    except griffe.AliasResolutionError:
        return ""
    # A second name, such as `Context = SequenceContext`.
    is_named = target.is_attribute and target.parent.is_module and isinstance(target.value, griffe.ExprName)
    if is_named and target.value.name in target.parent.members:
        return _stub(name, target.parent[target.value.name]) or f"{name}: ...\n"
    if target.is_function:
        return f"{'async ' * ('async' in target.labels)}def {name}({', '.join(_parameters(target))}): ...\n"
    if not target.is_class:
        return f"{name}: ...\n"
    members = sorted(target.all_members.items())
    body = [_stub(key, each) for key, each in members if key[0] != "_" or key.endswith("__")]
    body += [f"{key}: ...\n" for key in sorted(_set_on_self(target) - target.all_members.keys())]
    if "NamedTuple" in map(str, target.bases):
        fields = [
            each for each in target.members.values() if each.is_attribute and not each.labels & {"property"}
        ]
        words = ", ".join(each.name + ("" if each.value is None else "=...") for each in fields)
        body.append(f"def __new__(cls, {words}): ...\n")
    return f"class {name}:\n" + indent("".join(body) or "...\n", "    ")


def _set_on_self(target: griffe.Class) -> set[str]:
    """griffe misses the attributes of `self.a, self.b = ...`."""
    return {
        node.attr
        for each in [target, *target.mro()]
        for node in ast.walk(ast.parse(each.source))
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if ast.unparse(node.value) == "self" and node.attr[0] != "_"
    }


def _parameters(function: griffe.Function) -> Iterator[str]:
    last = None
    for parameter in function.parameters:
        # griffe takes a dataclass's bare ClassVar for a field.
        if str(parameter.annotation) == "ClassVar":
            continue
        kind = parameter.kind
        if last is KIND.positional_only and kind is not last:
            yield "/"
        if kind is KIND.keyword_only and last not in (kind, KIND.var_positional):
            yield "*"
        default = "" if parameter.default is None else f"={parameter.default}"
        # No caller can use the name of a starred parameter.
        yield {KIND.var_positional: "*args", KIND.var_keyword: "**kwargs"}.get(kind, parameter.name + default)
        last = kind
    if last is KIND.positional_only:
        yield "/"


if __name__ == "__main__":
    for module_name, text in stubs_of(Path(sys.argv[1]).resolve()).items():
        Path(sys.argv[2], f"{module_name}.txt").write_text(text)
