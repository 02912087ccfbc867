"""Every failure as a status and OpenAI's error object, or Anthropic's."""

import logging
from typing import Any

from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import Scope

import tokenloom
from tokenloom_chat import TemplateError

logger = logging.getLogger("tokenloom.server")

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "server_error",
    503: "server_error",
}
_ANTHROPIC_TYPES = _TYPES | {
    408: "timeout_error",
    413: "request_too_large",
    500: "api_error",
    503: "overloaded_error",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, **details: Any) -> None:
        super().__init__(message)
        self.status = status
        kind = _TYPES.get(status, "invalid_request_error")
        # A message may quote text that is not valid Unicode.
        message = message.encode(errors="replace").decode()
        self.body = {"error": {"message": message, "type": kind, "param": None, "code": code, **details}}

    @property
    def anthropic_body(self) -> dict[str, Any]:
        kind = _ANTHROPIC_TYPES.get(self.status, "invalid_request_error")
        return {"type": "error", "error": self.body["error"] | {"type": kind}}

    def response(self, scope: Scope) -> JSONResponse:
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        body = self.anthropic_body if path.startswith("/v1/messages") else self.body
        return JSONResponse(body, self.status, _HEADERS.get(self.status))


def api_error(error: Exception) -> ApiError:
    message = str(error)
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(error.status_code, error.detail)
    if isinstance(error, tokenloom.GrammarError):
        place = {"line": error.line, "column": error.column, "pointer": error.pointer}
        known = {name: value for name, value in place.items() if value is not None}
        return ApiError(400, message, "invalid_grammar", **known)
    if isinstance(error, tokenloom.OptionError | tokenloom.PluginError | TemplateError):
        code = "context_length_exceeded" if isinstance(error, tokenloom.PromptTooLongError) else None
        return ApiError(400, message, code, param=getattr(error, "option", None))
    if isinstance(error, tokenloom.Error):
        logger.warning("a request failed: %s", message)
        return ApiError(500, message, "generation_failed")
    logger.error("a request failed", exc_info=error)
    return ApiError(500, f"the server failed with {type(error).__name__}; its log says more")
