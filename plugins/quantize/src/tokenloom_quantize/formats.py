"""The two formats that `llama-imatrix` writes.

The `gguf` package is no help here: its reader believes an array's length, and loops until memory runs out.
"""

import math
import os
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

import tokenloom

from .cursor import MAX_ITEMS, Cursor, FormatError
from .imatrix import Floats, ImportanceEntry, ImportanceMatrix

_INT32_MAX = 2**31 - 1
_NUMBER_CODES = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_F32 = 0
_OTHER_FILES = {
    b"version https://git-lfs": "a Git LFS pointer: download the file itself",
    b"<!doctype": "a web page: download the file itself",
    b"<html": "a web page: download the file itself",
    b"\x1f\x8b\x08": "compressed: unpack it first",
    b"pk\x03\x04": "compressed: unpack it first",
}


def load_imatrix(path: str | os.PathLike[str]) -> ImportanceMatrix:
    """Reads a GGUF or a legacy `.dat` matrix. The content tells which, whatever the name."""
    if not isinstance(path, str | os.PathLike):
        raise tokenloom.OptionError(f"imatrix: expected a path, got {path!r:.80}")
    found = Path(os.path.expanduser(path))  # noqa: PTH111 (Path.expanduser raises on an unknown user)
    try:
        with found.open("rb") as file:
            return replace(read_imatrix(file), path=found.absolute())
    except FormatError as error:
        raise tokenloom.ModelError(f"{path} {error}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise tokenloom.ModelError(f"cannot read the importance matrix {path}: {reason}") from None


def read_imatrix(file: BinaryIO) -> ImportanceMatrix:
    start = file.read(32)
    if not start:
        raise FormatError("is empty")
    if start.startswith(b"GGUF"):
        return _read_gguf(Cursor(file))
    # The legacy format has no magic, but opens with its number of entries.
    if 0 < int.from_bytes(start[:4], "little") <= MAX_ITEMS:
        return _read_legacy(Cursor(file))
    for signature, kind in _OTHER_FILES.items():
        if start.lower().lstrip().startswith(signature):
            raise FormatError(f"is not an importance matrix, but {kind}")
    raise FormatError(
        f"is not an importance matrix, which llama-imatrix writes: it starts with {start[:16]!r}"
    )


def _read_legacy(cursor: Cursor) -> ImportanceMatrix:
    entries: dict[str, ImportanceEntry] = {}
    for index in range(cursor.count("i", "the number of entries")):
        name = _new_name(cursor.text("i", f"the name of entry {index + 1}"), entries)
        count = cursor.count("i", f"the count of {name}", most=_INT32_MAX)
        size = cursor.count("i", f"the size of {name}", least=1, most=_INT32_MAX)
        # A count of 0 marks values that are means already.
        entries[name] = ImportanceEntry(cursor.floats(size, name)[None], np.array([count or 1], np.int64))
    if not cursor.remaining:
        return ImportanceMatrix(entries, format="legacy")
    chunk_count = cursor.count("i", "the number of chunks", most=_INT32_MAX)
    dataset = cursor.text("i", "the dataset's name")
    if cursor.remaining:
        raise FormatError(f"is corrupt: {cursor.remaining} bytes follow its end")
    return ImportanceMatrix(entries, (dataset,) if dataset else (), chunk_count, format="legacy")


def _read_gguf(cursor: Cursor) -> ImportanceMatrix:
    cursor.skip(4, "the magic")
    if (version := cursor.number("I", "the version")) not in (2, 3):
        raise FormatError(f"has GGUF version {version}: only 2 and 3, little-endian, can be read")
    n_tensors = cursor.count("Q", "the number of tensors")
    metadata = _read_metadata(cursor)
    alignment = _whole_number(metadata, "general.alignment") or 32
    tensors = _read_tensors(cursor, n_tensors, alignment)
    stems = dict.fromkeys(name.rpartition(".")[0] for name in tensors)
    if not stems:
        raise FormatError("is not an importance matrix: it has no sums and counts")
    datasets = metadata.get("imatrix.datasets", ())
    if not isinstance(datasets, tuple):
        raise FormatError("is corrupt: imatrix.datasets is not a list of texts")
    return ImportanceMatrix(
        {stem: _entry(stem, tensors) for stem in stems},
        datasets,
        _whole_number(metadata, "imatrix.chunk_count"),
        _whole_number(metadata, "imatrix.chunk_size"),
        "gguf",
    )


def _read_metadata(cursor: Cursor) -> dict[str, Any]:
    metadata: dict[str, Any] = {}
    for index in range(cursor.count("Q", "the number of keys")):
        key = _new_name(cursor.text("Q", f"key {index + 1}"), metadata)
        metadata[key] = _read_value(cursor, key)
        # A model is known by its first keys, long before its vocabulary.
        if key == "general.type" and metadata[key] != "imatrix":
            raise FormatError(f"is not an importance matrix: its type is {metadata[key]!r:.40}")
        if key.endswith(".block_count"):
            raise FormatError("is not an importance matrix, but a model")
    return metadata


def _read_value(cursor: Cursor, key: str) -> Any:
    """A number, a text or a tuple of texts. An array of numbers is skipped."""
    kind = cursor.number("I", f"the type of {key}")
    if kind == _STRING:
        return cursor.text("Q", key)
    if kind in _NUMBER_CODES:
        return cursor.number(_NUMBER_CODES[kind], key)
    if kind == _ARRAY:
        kind = cursor.number("I", f"the type of {key}")
        length = cursor.count("Q", f"the length of {key}")
        if kind == _STRING:
            return tuple(cursor.text("Q", key) for _ in range(length))
        if kind in _NUMBER_CODES:
            cursor.skip(length * struct.calcsize(f"<{_NUMBER_CODES[kind]}"), key)
            return None
    raise FormatError(f"is corrupt: {key} has the unknown type {kind}")


def _read_tensors(cursor: Cursor, count: int, alignment: int) -> dict[str, Floats]:
    """The sums and counts, flat. Other tensors hold statistics that derive from them."""
    places: dict[str, tuple[int, int]] = {}
    for index in range(count):
        name = _new_name(cursor.text("Q", f"the name of tensor {index + 1}"), places)
        rank = cursor.count("I", f"the rank of {name}", most=4)
        shape = [cursor.count("Q", f"a dimension of {name}", least=1, most=_INT32_MAX) for _ in range(rank)]
        kind, offset = cursor.number("I", f"the type of {name}"), cursor.number("Q", f"the place of {name}")
        if kind != _F32:
            raise FormatError(f"is corrupt or no importance matrix: {name} is not F32")
        places[name] = offset, math.prod(shape)
    start = cursor.position + -cursor.position % alignment
    tensors = {}
    for name, (offset, size) in places.items():
        # Tensors that shared their bytes could take many times the file's size.
        if not 0 <= (gap := start + offset - cursor.position) < alignment:
            raise FormatError(f"is corrupt: {name} does not follow the tensor before it")
        cursor.skip(gap, name)
        values = cursor.floats(size, name)
        if name.endswith((".in_sum2", ".counts", ".in_sum")):
            tensors[name] = values
    return tensors


def _entry(stem: str, tensors: dict[str, Floats]) -> ImportanceEntry:
    sums, counts, plain = (tensors.get(f"{stem}.{part}") for part in ("in_sum2", "counts", "in_sum"))
    if sums is None or counts is None:
        raise FormatError(f"is corrupt: {stem} lacks its {'sums' if sums is None else 'counts'}")
    if sums.size % counts.size or (plain is not None and plain.size != sums.size):
        raise FormatError(f"is corrupt: the sums and counts of {stem} do not fit each other")
    if not ((counts >= 0) & (counts < 2.0**62)).all():
        raise FormatError(f"is corrupt: {stem} has a count that is negative, infinite or NaN")
    return ImportanceEntry(
        sums.reshape(counts.size, -1),
        counts.round().astype(np.int64),
        None if plain is None else plain.reshape(counts.size, -1),
    )


def _new_name(name: str, known: dict[str, Any]) -> str:
    if not 0 < len(name) <= 256 or not name.isprintable():
        raise FormatError(f"is corrupt: {name[:40]!r} is not a name")
    if name in known:
        raise FormatError(f"is corrupt: it has {name} twice")
    return name


def _whole_number(metadata: dict[str, Any], key: str) -> int | None:
    value = metadata.get(key)
    if value is not None and not (type(value) is int and 0 <= value <= _INT32_MAX):
        raise FormatError(f"is corrupt: {key} is {value!r:.40}")
    return value
