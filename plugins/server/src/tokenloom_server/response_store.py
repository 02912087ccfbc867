"""The latest responses, for `previous_response_id`."""

from typing import Any

from cachetools import LRUCache
from pydantic_core import from_json

from .errors import ApiError
from .replies import Json, json_bytes

MAX_STORED_BYTES = 64 * 2**20


class ResponseStore:
    """For use on the event loop only.

    With each response it keeps the whole conversation, so that none depends on one that may be gone.
    """

    def __init__(self) -> None:
        self._stored: LRUCache[str, dict[str, bytes]] = LRUCache(MAX_STORED_BYTES, _size)

    def add(self, response: Json, earlier: list[Json]) -> bool:
        """False if it is too large to keep."""
        parts = {"response": response, "items": [*earlier, *response["output"]]}
        parts |= {item["id"]: item for item in response["output"]}
        stored = {name: json_bytes(part) for name, part in parts.items()}
        if fits := _size(stored) <= self._stored.maxsize:
            self._stored[response["id"]] = stored
        return fits

    def response(self, response_id: str) -> Any:
        return from_json(self._find(response_id, 404, "response_id")["response"])

    def conversation(self, response_id: str) -> Any:
        return from_json(self._find(response_id, 400, "previous_response_id")["items"])

    def item(self, item_id: str) -> Any:
        """An output item's id holds that of its response."""
        stored = self._stored.get("resp_" + item_id.partition("_")[2].partition("_")[0], {})
        if item_id not in stored:
            raise ValueError(f"no stored response has the item {item_id!r:.80}")
        return from_json(stored[item_id])

    def delete(self, response_id: str) -> None:
        self._find(response_id, 404, "response_id")
        del self._stored[response_id]

    def _find(self, response_id: str, status: int, param: str) -> dict[str, bytes]:
        if response_id not in self._stored:
            raise ApiError(
                status,
                f"no response {response_id!r:.80} is stored: the server keeps only the latest, in memory",
                "previous_response_not_found" if status == 400 else "response_not_found",
                param=param,
            )
        return self._stored[response_id]


def _size(stored: dict[str, bytes]) -> int:
    return sum(map(len, stored.values()))
