"""The latest responses, for `previous_response_id`."""

from typing import NamedTuple

from cachetools import LRUCache
from pydantic_core import from_json

from .errors import ApiError
from .replies import Json, json_bytes

MAX_STORED_BYTES = 64 * 2**20


class _Stored(NamedTuple):
    response: bytes
    items: bytes
    """The whole conversation, so that no response depends on an older one that may be gone."""


class ResponseStore:
    """For use on the event loop only."""

    def __init__(self) -> None:
        self._stored: LRUCache[str, _Stored] = LRUCache(MAX_STORED_BYTES, lambda each: sum(map(len, each)))

    def add(self, response: Json, earlier: list[Json]) -> bool:
        """False if it is too large to keep."""
        stored = _Stored(json_bytes(response), json_bytes([*earlier, *response["output"]]))
        if fits := self._stored.getsizeof(stored) <= self._stored.maxsize:
            self._stored[response["id"]] = stored
        return fits

    def response(self, response_id: str) -> Json:
        response: Json = from_json(self._find(response_id, 404, "response_id").response)
        return response

    def conversation(self, response_id: str) -> list[Json]:
        items: list[Json] = from_json(self._find(response_id, 400, "previous_response_id").items)
        return items

    def item(self, item_id: str) -> Json:
        """An output item's id holds that of its response."""
        response_id = "resp_" + item_id.partition("_")[2].partition("_")[0]
        output: list[Json] = self.response(response_id)["output"] if response_id in self._stored else []
        for item in output:
            if item["id"] == item_id:
                return item
        raise ValueError(f"no stored response has the item {item_id!r:.80}")

    def delete(self, response_id: str) -> None:
        self._find(response_id, 404, "response_id")
        del self._stored[response_id]

    def _find(self, response_id: str, status: int, param: str) -> _Stored:
        if response_id not in self._stored:
            raise ApiError(
                status,
                f"no response {response_id!r:.80} is stored: the server keeps only the latest, in memory",
                "previous_response_not_found" if status == 400 else "response_not_found",
                param=param,
            )
        return self._stored[response_id]
