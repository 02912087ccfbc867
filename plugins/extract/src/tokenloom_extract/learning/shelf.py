"""Keeps what the model made of recent texts, so that learning from them needs no second reading."""

import hashlib
import io
import json
import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from weakref import WeakKeyDictionary, finalize

import numpy as np
from pydantic import ConfigDict, TypeAdapter
from pydantic_core import to_json

import tokenloom
from tokenloom_documents import Document, Word

from ..page.source import Source
from ..reading.brief import Brief
from .evidence import Evidence, Opinion
from .states import States, signature_of
from .words import Words

_VERSION = 2
_FILE_BYTES, _MEMORY_BYTES = 256 << 20, 128 << 20
# Who gives way last. People correct a job's first rows, so those stay while they fill at most half.
_OTHER, _EARLY, _REVIEWED = range(3)
_NO_PART_OF_THE_KEY = {"learned", "cache", "min_confidence"}
_PLAIN = TypeAdapter(tuple[list[Opinion | None], tuple[Word, ...]], config=ConfigDict(defer_build=True))

_log = logging.getLogger("tokenloom")
_in_memory: WeakKeyDictionary[tokenloom.Model, "_Store"] = WeakKeyDictionary()


class Shelf:
    """In the file that the option `cache` names, or else in the model's memory."""

    def __init__(self, brief: Brief) -> None:
        model, path, self._brief = brief.model, brief.options.cache, brief
        self._store = _Store(str(path.absolute())) if path else _in_memory.setdefault(model, _Store())
        options = brief.options.model_dump(exclude=_NO_PART_OF_THE_KEY)
        fields = [(path, node.kind, node.schema, node.is_certain) for path, node in brief.shape.every_node()]
        signs = [] if path is None else (signature_of(model)[:64] > 0).tolist()
        key = [_VERSION, brief.weights.digest, dict(model.metadata), signs, fields, options]
        self._key = hashlib.sha256(json.dumps(key, default=repr).encode()).digest()

    def get(self, text: str) -> Evidence | None:
        file = io.BytesIO(self._store.get(self._key_of(text)))
        # What is missing or damaged is read again.
        with suppress(ValueError, EOFError):
            states = States(*(np.load(file) for _ in States._fields))
            kept, placed = _PLAIN.validate_json(file.read())
            opinions = {top: each for top, each in zip(self._brief.keys, kept, strict=True) if each}
            return Evidence(Words(Source(Document(text, placed), self._brief.options)), states, opinions)
        return None

    def put(self, evidence: Evidence) -> None:
        file, words = io.BytesIO(), evidence.words
        for array in evidence.states:
            np.save(file, array)
        file.write(to_json([list(map(evidence.opinions.get, self._brief.keys)), words.source.document.words]))
        self._store.put(self._key_of(words.text), file.getvalue())

    def text_of(self, file_digest: str) -> str | None:
        """The text of a file that was read, if what the model made of it is here too."""
        text = self._store.get(file_digest).decode(errors="surrogatepass")
        return text if self.get(text) else None

    def put_text(self, file_digest: str, text: str) -> None:
        self._store.put(file_digest, text.encode(errors="surrogatepass"))

    def pin(self, text: str) -> None:
        """A reviewed text is needed each time that the job learns."""
        with self._store.using() as database:
            entry = _REVIEWED, time.time(), self._key_of(text)
            database.execute("UPDATE entries SET rank = ?, used = ? WHERE key = ?", entry)

    def _key_of(self, text: str) -> str:
        return hashlib.sha256(self._key + text.encode(errors="surrogatepass")).hexdigest()


class _Store:
    """It only saves time, so a file that cannot be used is named and then done without."""

    def __init__(self, path: str = ":memory:") -> None:
        self._path, self._lock, self._has_failed = path, threading.Lock(), False
        self._most_bytes = _MEMORY_BYTES if path == ":memory:" else _FILE_BYTES

    @contextmanager
    def using(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock, self._database:
                yield self._database
        except sqlite3.Error as error:
            self._report(error)

    def get(self, key: str) -> bytes:
        """Empty if it is not here."""
        with self.using() as database:
            for (data,) in database.execute("SELECT data FROM blobs WHERE key = ?", [key]).fetchall():
                return bytes(data)
        return b""

    def put(self, key: str, data: bytes) -> None:
        if len(data) > self._most_bytes // 4:
            return
        with self.using() as database:
            former = database.execute("DELETE FROM entries WHERE key = ? RETURNING rank", [key]).fetchall()
            (held,) = database.execute("SELECT TOTAL(size) FROM entries").fetchone()
            rank = former[0][0] if former else _EARLY if held < self._most_bytes / 2 else _OTHER
            # A file is one job's. A model's memory serves one after another, so there the oldest goes.
            order = "used" if self._path == ":memory:" else "rank, used"
            while held + len(data) > self._most_bytes:
                gone, size = database.execute(f"SELECT key, size FROM entries ORDER BY {order}").fetchone()
                database.execute("DELETE FROM entries WHERE key = ?", [gone])
                database.execute("DELETE FROM blobs WHERE key = ?", [gone])
                held -= size
            database.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (key, len(data), rank, time.time()))
            database.execute("REPLACE INTO blobs VALUES (?, ?)", (key, data))

    @cached_property
    def _database(self) -> sqlite3.Connection:
        try:
            return self._opened(self._path)
        except sqlite3.Error as error:
            self._report(error)
            self._most_bytes = _MEMORY_BYTES
            return self._opened(":memory:")

    def _opened(self, path: str) -> sqlite3.Connection:
        database = sqlite3.connect(path, timeout=30, check_same_thread=False)
        finalize(self, database.close)
        database.executescript(
            """PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, size, rank, used);
            CREATE TABLE IF NOT EXISTS blobs (key PRIMARY KEY, data);"""
        )
        return database

    def _report(self, error: Exception) -> None:
        if not self._has_failed:
            _log.warning("the cache %s cannot be used, so texts are read again: %s", self._path, error)
        self._has_failed = True
