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
    output: dict[str, bytes]

    @property
    def size(self) -> int:
        return sum(map(len, [self.response, self.items, *self.output.values()]))


class ResponseStore:
    """For use on the event loop only."""

    def __init__(self) -> None:
        self._stored: LRUCache[str, _Stored] = LRUCache(MAX_STORED_BYTES, lambda each: each.size)

    def add(self, response: Json, earlier: list[Json]) -> bool:
        """False if it is too large to keep."""
        output = {item["id"]: json_bytes(item) for item in response["output"]}
        stored = _Stored(json_bytes(response), json_bytes([*earlier, *response["output"]]), output)
        if fits := stored.size <= self._stored.maxsize:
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
        stored = self._stored.get(response_id)
        if stored is None or item_id not in stored.output:
            raise ValueError(f"no stored response has the item {item_id!r:.80}")
        item: Json = from_json(stored.output[item_id])
        return item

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
