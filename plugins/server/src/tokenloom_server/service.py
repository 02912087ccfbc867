"""What the routes share: the models, the options and the open streams."""

from dataclasses import dataclass, field
from typing import Any

from fastapi import Request

import tokenloom

from .catalog import Catalog
from .metrics import Metrics
from .models import Models
from .response_store import ResponseStore, StoredResponses


@dataclass
class Service:
    models: Models
    catalog: Catalog
    metrics: Metrics
    responses: StoredResponses = field(default_factory=StoredResponses)
    streams: dict[str, list[Any]] = field(default_factory=dict)
    """The open ones, by the id of their job."""


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def responses_of(request: Request) -> ResponseStore:
    return ResponseStore(service_of(request).responses, request.state.api_key)


async def model_for(request: Request, name: str | None = None, sequences: int = 1) -> tokenloom.Model:
    """Loads the model, and holds it and places in its queue until the response is over."""
    models = service_of(request).models
    entry = models.find(name)
    request.state.cleanup.enter_context(models.admitted(entry, sequences))
    return await models.load(entry)
