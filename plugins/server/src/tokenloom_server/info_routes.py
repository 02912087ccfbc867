"""Routes that generate nothing."""

import asyncio
import time
from importlib.metadata import version

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from tokenloom_chat import TemplateOptions, template_of

from .models import Entry
from .replies import Json, json_response, piece
from .service import model_for, service_of

router = APIRouter()

_STARTED = int(time.time())
_BUILD = f"tokenloom {version('tokenloom-server')}"


@router.get("/health")
@router.get("/v1/health")
async def health() -> Response:
    """Gives `{"status": "ok"}` while the server is up. It needs no API key."""
    return json_response({"status": "ok"})


@router.get("/metrics")
async def metrics(request: Request) -> Response:
    """Prometheus metrics for each model. Cancelled and failed requests are not counted.

    Tokens, time, drafts and the queue are under `llamacpp:`, and cached and forced tokens under
    `tokenloom:`.
    """
    return Response(service_of(request).metrics.text(), media_type=CONTENT_TYPE_LATEST)


@router.get("/v1/models")
@router.get("/models")
async def list_models(request: Request) -> Response:
    """The configured models, each with its `status`: `loaded`, `loading` or `unloaded`."""
    entries = service_of(request).models.entries.values()
    return json_response({"object": "list", "data": list(map(_model_object, entries))})


@router.get("/v1/models/{name:path}")
async def retrieve_model(request: Request, name: str) -> Response:
    """One entry of `/v1/models`. It does not load the model."""
    return json_response(_model_object(service_of(request).models.find(name)))


@router.get("/props")
async def props(request: Request, model: str | None = None) -> Response:
    """The sampling settings in force, under llama-server's names, and the chat template.

    It takes `?model=`, and loads that model. `modalities` are false until the model's projector is loaded.
    """
    service = service_of(request)
    loaded, name = await model_for(request, model, 0), service.models.find(model).name
    catalog, vocab = service.catalog, loaded.vocab

    def describe() -> Json:
        keywords = catalog.keywords(loaded, {}, chat=True)
        params = catalog.defaults(loaded) | catalog.settings(loaded, keywords)
        projector = getattr(loaded.backend, "loaded_projector", None)
        return {
            "default_generation_settings": {"n_ctx": loaded.n_ctx, "params": params},
            "total_slots": loaded.backend.n_slots,
            "model_alias": name,
            "model_path": name,
            "chat_template": template_of(loaded, **TemplateOptions.take_from(keywords)).source,
            "bos_token": "" if vocab.bos is None else piece(vocab, vocab.bos),
            "eos_token": "" if vocab.eos is None else piece(vocab, vocab.eos),
            "modalities": {
                "vision": bool(projector and projector.sees),
                "audio": bool(projector and projector.sample_rate),
            },
            "build_info": _BUILD,
        }

    return json_response(await asyncio.to_thread(describe))


@router.get("/plugins")
async def plugins(request: Request, model: str | None = None) -> Response:
    """The JSON Schemas of all samplers, drafters, searches and request fields.

    It also gives the grammar prefixes and the defaults. It takes `?model=`, and loads that model.
    """
    loaded = await model_for(request, model, 0)
    return json_response(await asyncio.to_thread(service_of(request).catalog.describe, loaded))


def _model_object(entry: Entry) -> Json:
    model = entry.model
    return {
        "id": entry.name,
        "object": "model",
        "created": _STARTED,
        "owned_by": "tokenloom",
        "status": {"value": entry.status},
        "meta": model and {"n_ctx": model.n_ctx, "n_vocab": model.vocab.size},
    }
