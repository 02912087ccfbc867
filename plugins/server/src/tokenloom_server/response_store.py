"""The latest responses, for `previous_response_id`."""

from typing import Any

from cachetools import LRUCache
from pydantic_core import from_json

from .errors import ApiError
from .replies import Json, json_bytes

MAX_STORED_BYTES = 64 * 2**20

_RESPONSE = ""
Parts = dict[str, bytes]
"""A response, and then its conversation's items by their ids."""


class StoredResponses(LRUCache[tuple[str, str], Parts]):
    """By API key and id. For use on the event loop only."""

    def __init__(self) -> None:
        super().__init__(MAX_STORED_BYTES, _size)


class ResponseStore:
    """What one API key stored.

    With each response it keeps the whole conversation, so that none depends on one that may be gone.
    """

    def __init__(self, stored: StoredResponses, api_key: str) -> None:
        self._stored, self._key = stored, api_key

    def add(self, response: Json, earlier: list[Json]) -> bool:
        """False if it is too large to keep."""
        parts = {_RESPONSE: json_bytes(response)}
        for index, item in enumerate([*earlier, *response["output"]]):
            if not isinstance(name := item.get("id"), str) or name in parts:
                name = f"item_{response['id'].removeprefix('resp_')}_{index}"
            parts[name] = json_bytes(item | {"id": name})
        if fits := _size(parts) <= self._stored.maxsize:
            self._stored[self._key, response["id"]] = parts
        return fits

    def response(self, response_id: str) -> Any:
        return from_json(self._find(response_id, 404, "response_id")[_RESPONSE])

    def conversation(self, response_id: str) -> list[Any]:
        _, *items = map(from_json, self._find(response_id, 400, "previous_response_id").values())
        return items

    def input_items(self, response_id: str) -> list[Any]:
        response, *items = map(from_json, self._find(response_id, 404, "response_id").values())
        return items[: len(items) - len(response["output"])]

    def item(self, item_id: str) -> Any:
        """An id of ours holds that of its response."""
        parts = self._stored.get((self._key, "resp_" + item_id.partition("_")[2].partition("_")[0]), {})
        if item_id not in parts:
            raise ValueError(f"no stored response has the item {item_id!r:.80}")
        return from_json(parts[item_id])

    def delete(self, response_id: str) -> None:
        self._find(response_id, 404, "response_id")
        del self._stored[self._key, response_id]

    def _find(self, response_id: str, status: int, param: str) -> Parts:
        if (self._key, response_id) not in self._stored:
            raise ApiError(
                status,
                f"no response {response_id!r:.80} is stored: the server keeps only the latest, in memory",
                "previous_response_not_found" if status == 400 else "response_not_found",
                param=param,
            )
        return self._stored[self._key, response_id]


def _size(parts: Parts) -> int:
    return sum(map(len, parts.values()))
