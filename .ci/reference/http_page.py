"""`http.md`, from the applications' routes."""

import ast
import inspect
import textwrap
from collections.abc import Callable, Iterator
from typing import Any, get_args
from unittest.mock import Mock, patch

from fastapi import FastAPI
from fastapi.routing import APIRoute, iter_route_contexts
from field_tables import field_table
from markup import code, docstring, link
from options_page import GROUPS, REGISTRY
from pydantic import BaseModel

from tokenloom_extract.web import app as review
from tokenloom_server import create_app
from tokenloom_server.bodies import JobBody

HEAD = """\
# HTTP routes

Bodies are JSON. Each table has a body's own fields. A route that generates or extracts also takes those of
its [options](options.md) that are not local, and the names that its API has for them: see
[the server](../server.md)."""


def _models(function: Callable[..., Any]) -> Iterator[type[BaseModel]]:
    """Routes parse their own bodies: these are the models that one makes, or its module's helpers do."""
    for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(function)))):
        called = ast.unparse(node.func).removesuffix(".model_validate") if isinstance(node, ast.Call) else ""
        named = function.__globals__.get(called)
        named = getattr(named, "body_type", named)
        if inspect.isclass(named) and issubclass(named, BaseModel):
            yield named
        elif inspect.isfunction(named) and named is not function and named.__module__ == function.__module__:
            yield from _models(named)


def _with_parts(model: type[BaseModel], name: str) -> Iterator[str]:
    yield f"{name} has:"
    yield field_table(model)
    for key, field in model.model_fields.items():
        for part in (field.annotation, *get_args(field.annotation)):
            if inspect.isclass(part) and issubclass(part, BaseModel) and part is not model:
                yield from _with_parts(part, code(key))


def _routes(app: FastAPI) -> Iterator[str]:
    paths: dict[Callable[..., Any], list[str]] = {}
    for route in iter_route_contexts(app.routes):
        if isinstance(route.original_route, APIRoute):
            for method in sorted(route.methods - {"HEAD"}):
                # Decorators apply from the bottom up.
                paths.setdefault(route.endpoint, []).insert(0, f"{method} {route.path_format}")
    shown: dict[type[BaseModel], str] = {}
    for endpoint, (path, *others) in paths.items():
        yield f"### {path}"
        yield f"Also {', '.join(map(code, others))}." if others else ""
        yield docstring(endpoint)
        if answers := inspect.getclosurevars(endpoint).nonlocals.get("answers"):
            yield f"`name` is one of {', '.join(map(code, answers))}."
        for model in dict.fromkeys(model for model in _models(endpoint) if model not in GROUPS.values()):
            if model in shown:
                yield f"Its body is that of {link(shown[model], '')}."
            else:
                shown[model] = path
                yield from _with_parts(model, "The query" if path.startswith("GET") else "The body")
                if issubclass(model, JobBody) and model.harmless:
                    yield f"These are accepted and change nothing: {', '.join(map(code, model.harmless))}."


def blocks() -> Iterator[str]:
    yield from (HEAD, "## tokenloom serve")
    yield from _routes(create_app({"never loaded": lambda: None}, registry=REGISTRY))
    yield "## tokenloom review"
    # The routes are the same for any job.
    with patch.object(review, "_Desk"):
        yield from _routes(review.review_app(Mock(), 0, "key"))
