"""Bytes as text."""

import codecs
import io

from .errors import DocumentError


def codec_for(encoding: str) -> str:
    """The codec that text in this encoding is read with: for UTF-8, the one that drops a byte order mark."""
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def decoded(data: bytes, encoding: str) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), codec_for(encoding)).read()
    except LookupError:
        raise DocumentError(f"there is no text encoding {encoding!r}") from None
    except UnicodeError as error:
        raise DocumentError(
            f"it is not {encoding} text ({error}): save it as UTF-8, or give its encoding"
        ) from None
    if "\0" in text:
        raise DocumentError(f"it is binary, or is not {encoding} text: it holds a zero byte")
    return text
