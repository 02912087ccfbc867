"""A griffe extension that shows `Model`'s methods and the options' fields as their callers see them."""

import ast
import importlib
from pathlib import Path
from typing import Any

import griffe


def _either(annotations: list[ast.expr]) -> ast.expr:
    names = dict.fromkeys(map(ast.unparse, annotations))
    either = "bool" if "bool" in names else " | ".join(name for name in names if name != "Any") or "Any"
    return ast.parse(either, mode="eval").body


def _without_overloads(stub: str) -> str:
    """Each function once, with the union of its forms' types."""
    tree = ast.parse(stub)
    forms: dict[str, list[Any]] = {}
    for node in tree.body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            forms.setdefault(node.name, []).append(node)
    for first, *others in forms.values():
        first.decorator_list = []
        first.returns = _either([form.returns for form in (first, *others)])
        for same in zip(*(form.args.kwonlyargs for form in (first, *others)), strict=True):
            same[0].annotation = _either([argument.annotation for argument in same])
        tree.body = [node for node in tree.body if node not in others]
    text = ast.unparse(tree)
    for node in tree.body:
        if isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
            name = ast.unparse(node.target)
            for use in (f": {name}[Value]", f": {name},"):
                text = text.replace(use, f": {ast.unparse(node.value)}{',' * use.endswith(',')}")
    return text


class AsCalled(griffe.Extension):
    def on_package(self, *, pkg: griffe.Module, **_: Any) -> None:
        if pkg.name != "tokenloom":
            return
        path = Path(pkg.filepath).with_name("signatures.pyi")
        stub = griffe.visit(
            "signatures", path, _without_overloads(path.read_text(encoding="utf-8")), parent=pkg
        )
        model = pkg["model.Model"]
        for name, member in list(model.members.items()):
            if (typed := stub.members.get(name)) and not typed.is_alias and typed.is_function:
                typed.docstring = member.docstring or typed.docstring
                typed.lineno = member.lineno
                model.set_member(name, typed)

    def on_attribute(self, *, attr: griffe.Attribute, **_: Any) -> None:
        attr.labels -= {"class-attribute", "instance-attribute", "module-attribute"}

    def on_attribute_instance(self, *, attr: griffe.Attribute, agent: griffe.Visitor, **_: Any) -> None:
        call, owner = attr.value, attr.parent
        if isinstance(agent.current, griffe.Function):
            # What `__init__` assigns is no default.
            attr.value = None
            return
        if not (owner.is_class and isinstance(call, griffe.ExprCall)):
            return
        if str(call.function).rpartition(".")[2] in ("option", "Field") and owner.parent.is_module:
            # Imported, as descriptions and defaults may be computed.
            field = getattr(importlib.import_module(owner.module.path), owner.name).model_fields[attr.name]
            attr.value = None if field.is_required() else repr(field.get_default(call_default_factory=True))
            if field.description and not attr.docstring:
                attr.docstring = griffe.Docstring(field.description, parent=attr)
