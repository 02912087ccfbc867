"""Reads a binary file in order. A length is checked against the file before anything is allocated."""

import os
import struct
from typing import Any, BinaryIO

import numpy as np

from .imatrix import Floats

MAX_ITEMS = 200_000
MAX_TEXT_BYTES = 1 << 16


class FormatError(Exception):
    """Its message follows the file's name."""


class Cursor:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, os.SEEK_END)
        file.seek(0)

    @property
    def position(self) -> int:
        return self._file.tell()

    @property
    def remaining(self) -> int:
        return self._size - self.position

    def number(self, code: str, what: str) -> Any:
        """One value, by its code in `struct`."""
        size = struct.calcsize(f"<{code}")
        self._require(size, what)
        return struct.unpack(f"<{code}", self._file.read(size))[0]

    def count(self, code: str, what: str, *, least: int = 0, most: int = MAX_ITEMS) -> int:
        count: int = self.number(code, what)
        if not least <= count <= most:
            raise FormatError(f"is corrupt: {what} is {count}, outside {least} to {most}")
        return count

    def text(self, length_code: str, what: str) -> str:
        length = self.count(length_code, f"the length of {what}", most=MAX_TEXT_BYTES)
        self._require(length, what)
        return self._file.read(length).decode(errors="replace")

    def floats(self, count: int, what: str) -> Floats:
        self._require(4 * count, what)
        return np.frombuffer(self._file.read(4 * count), "<f4")

    def skip(self, size: int, what: str) -> None:
        self._require(size, what)
        self._file.seek(size, os.SEEK_CUR)

    def _require(self, size: int, what: str) -> None:
        if size > self.remaining:
            raise FormatError(
                f"is truncated or corrupt: {what} takes {size} bytes from byte {self.position}, "
                f"and the file has {self._size}"
            )
