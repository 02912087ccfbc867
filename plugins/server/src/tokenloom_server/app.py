import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

import tokenloom

from . import (
    chat_routes,
    checking,
    completion_routes,
    info_routes,
    messages_routes,
    responses_routes,
    tokenizing,
)
from .catalog import Catalog
from .errors import api_error
from .guard import Guard
from .metrics import Metrics
from .models import Models, ModelSource
from .options import ServerOptions
from .service import Service

_STATIC = Path(__file__).with_name("static")


def create_app(
    models: Mapping[str, ModelSource],
    *,
    defaults: Mapping[str, Any] | None = None,
    registry: tokenloom.Registry | None = None,
    **options: Any,
) -> FastAPI:
    """An ASGI application. By name, `models` holds loaded models, or functions that load one on demand.

    `defaults` are keywords of `model.chat` for every request, and `options` are `ServerOptions`.
    """
    checked = ServerOptions(**options)
    pool = Models(models, checked)
    given = (entry.model.registry for entry in pool.entries.values() if entry.model)
    registry = registry or next(given, None) or tokenloom.Registry.discover()
    catalog = Catalog(registry, defaults or {}, allow_llama_grammars=checked.allow_llama_grammars)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        await asyncio.to_thread(pool.close)

    app = FastAPI(openapi_url=None, lifespan=lifespan, exception_handlers={HTTPException: _http_error})
    app.state.service = Service(pool, catalog, Metrics(pool))
    for routes in (
        chat_routes,
        responses_routes,
        messages_routes,
        completion_routes,
        tokenizing,
        info_routes,
        checking,
    ):
        app.include_router(routes.router)
    _add_page(app, _STATIC)
    # Last, so that none can take the place of a route that needs no key.
    for name, router in registry.all("routes").items():
        if not isinstance(router, APIRouter):
            raise tokenloom.PluginError(f"the routes {name!r} must be a fastapi.APIRouter")
        app.include_router(router)
    app.add_middleware(Guard, options=checked)
    if checked.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=checked.cors_origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["*"],
        )
    return app


def create_page_app(folder: Path, router: APIRouter, key: str) -> FastAPI:
    """An ASGI application for a plugin's own page, behind the server's checks of host, origin and `key`.

    `folder` has its `index.html`, and is served as `/static/page/`, below the playground's modules.
    """
    app = FastAPI(openapi_url=None, exception_handlers={HTTPException: _http_error})
    app.mount("/static/page", StaticFiles(directory=folder))
    _add_page(app, folder)
    app.include_router(router)
    app.add_middleware(Guard, options=ServerOptions(api_keys=(key,)))
    return app


def _add_page(app: FastAPI, folder: Path) -> None:
    app.mount("/static", StaticFiles(directory=_STATIC, check_dir=False))
    files = StaticFiles(directory=folder, check_dir=False)

    @app.api_route("/", methods=["GET", "HEAD"])
    async def page(request: Request) -> Response:
        """The playground, or a plugin's own page. It needs no API key."""
        return await files.get_response("index.html", request.scope)


async def _http_error(request: Request, error: HTTPException) -> Response:
    error.detail = f"{error.detail}: {request.method} {request.url.path:.200}"
    response = api_error(error).response(request.scope)
    response.headers.update(error.headers or {})
    return response
