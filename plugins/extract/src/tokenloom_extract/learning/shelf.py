"""Keeps what the model made of recent texts, so that learning from them needs no second reading."""

import hashlib
import io
import json
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, finalize

import numpy as np

import tokenloom
from tokenloom_documents import Box, Document, Place, Word
from tokenloom_values import Mention

from ..page.layout import Parts
from ..page.source import Source
from ..reading.brief import Brief
from ..reading.findings import Finding, Found
from .evidence import Evidence, Guess, Opinion
from .states import States, signature_of
from .words import Words

_VERSION = 1
_FILE_BYTES, _MEMORY_BYTES = 256 << 20, 128 << 20
# Who gives way last. People correct a job's first rows, so those stay while they fill at most half.
_OTHER, _EARLY, _REVIEWED = range(3)
_NO_PART_OF_THE_KEY = {"learned", "cache", "min_confidence"}

_log = logging.getLogger("tokenloom")
_in_memory: WeakKeyDictionary[tokenloom.Model, "_Store"] = WeakKeyDictionary()


class Shelf:
    """In the file that the option `cache` names, or else in the model's memory."""

    def __init__(self, brief: Brief) -> None:
        model, path, self._brief = brief.model, brief.options.cache, brief
        if path is None and model not in _in_memory:
            _in_memory[model] = _Store(":memory:", _MEMORY_BYTES)
        self._store = _in_memory[model] if path is None else _Store(os.path.abspath(path), _FILE_BYTES)  # noqa: PTH100
        options = brief.options.model_dump(exclude=_NO_PART_OF_THE_KEY)
        fields = [(path, node.kind, node.schema, node.is_certain) for path, node in brief.shape.every_node()]
        signs = [] if path is None else (signature_of(model)[:64] > 0).tolist()
        key = [_VERSION, brief.weights.digest, dict(model.metadata), signs, fields, options]
        self._key = hashlib.sha256(json.dumps(key, default=repr).encode())

    def has(self, text: str) -> bool:
        with self._store.using() as database:
            return bool(
                database.execute("SELECT 1 FROM entries WHERE key = ?", [self._key_of(text)]).fetchone()
            )
        return False

    def get(self, text: str) -> Evidence | None:
        with self._store.using() as database:
            row = database.execute("SELECT data FROM blobs WHERE key = ?", [self._key_of(text)]).fetchone()
            return row and self._unpacked(text, row[0])
        return None

    def put(self, evidence: Evidence) -> None:
        self._store.put(self._key_of(evidence.words.text), self._packed(evidence))

    def text_of(self, file_digest: str) -> str | None:
        """The text of a file that was read, if what the model made of it is here too."""
        row = None
        with self._store.using() as database:
            row = database.execute("SELECT data FROM blobs WHERE key = ?", [file_digest]).fetchone()
        return text if row and self.has(text := row[0].decode(errors="surrogatepass")) else None

    def put_text(self, file_digest: str, text: str) -> None:
        self._store.put(file_digest, text.encode(errors="surrogatepass"))

    def pin(self, text: str) -> None:
        """A reviewed text is needed each time that the job learns."""
        with self._store.using() as database:
            entry = _REVIEWED, time.time(), self._key_of(text)
            database.execute("UPDATE entries SET rank = ?, used = ? WHERE key = ?", entry)

    def _key_of(self, text: str) -> str:
        key = self._key.copy()
        key.update(text.encode(errors="surrogatepass"))
        return key.hexdigest()

    def _packed(self, evidence: Evidence) -> bytes:
        opinions = [evidence.opinions.get(top) for top in self._brief.keys]
        plain = [each and each._replace(found=_plain(each.found)) for each in opinions]
        words = [(start, end, at.page, *at.box) for start, end, at in evidence.words.source.document.words]
        file = io.BytesIO()
        for array in (*evidence.states, np.frombuffer(json.dumps([plain, words]).encode(), np.uint8)):
            np.save(file, array)
        return file.getvalue()

    def _unpacked(self, text: str, data: bytes) -> Evidence:
        file = io.BytesIO(data)
        states = States(*(np.load(file) for _ in States._fields))
        plain, words = json.loads(np.load(file).tobytes())
        placed = tuple(Word(start, end, Place(page, Box(*box))) for start, end, page, *box in words)
        opinions = {
            top: Opinion(
                _found(each[0]),
                [Guess(value, list(map(_parts, at)), *rest) for value, at, *rest in each[1]],
                each[2],
            )
            for top, each in zip(self._brief.keys, plain, strict=True)
            if each
        }
        return Evidence(Words(Source(Document(text, placed), self._brief.options)), states, opinions)


class _Store:
    """It only saves time, so a file that cannot be used is named and then done without."""

    def __init__(self, path: str, most_bytes: int) -> None:
        self._path, self._most_bytes, self._lock = path, most_bytes, threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._has_failed = False

    @contextmanager
    def using(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            database = self._database = self._database or self._opened()
            try:
                with database:
                    yield database
            except (sqlite3.Error, ValueError, EOFError) as error:
                self._report(error)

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

    def _opened(self, path: str | None = None) -> sqlite3.Connection:
        try:
            database = sqlite3.connect(path or self._path, timeout=30, check_same_thread=False)
            finalize(self, database.close)
            database.executescript(
                """PRAGMA synchronous = OFF;
                CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, size, rank, used);
                CREATE TABLE IF NOT EXISTS blobs (key PRIMARY KEY, data);"""
            )
        except sqlite3.Error as error:
            self._report(error)
            self._most_bytes = _MEMORY_BYTES
            return self._opened(":memory:")
        return database

    def _report(self, error: Exception) -> None:
        if not self._has_failed:
            _log.warning("the cache %s cannot be used, so texts are read again: %s", self._path, error)
        self._has_failed = True


def _plain(found: Found) -> Any:
    if isinstance(found, Finding):
        return ["value", found.value, found.confidence, found.parts, found.mention]
    if isinstance(found, list):
        return ["list", *map(_plain, found)]
    return {name: _plain(each) for name, each in found.items()}


def _found(plain: Any) -> Found:
    if isinstance(plain, dict):
        return {name: _found(each) for name, each in plain.items()}
    if plain[0] == "list":
        return list(map(_found, plain[1:]))
    _, value, confidence, parts, mention = plain
    return Finding(value, confidence, _parts(parts), mention and Mention(*mention))


def _parts(plain: Any) -> Parts:
    return tuple((start, end) for start, end in plain)
