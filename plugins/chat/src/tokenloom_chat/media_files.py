"""From a picture or a sound as users have it to pixels or samples."""

from __future__ import annotations

import base64
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_BYTES, MAX_PIXELS, MAX_SIDE, MAX_ASPECT, MAX_SECONDS = 2**26, 2**26, 2**15, 200, 1800
SHOWN_PIXELS = 2**22
_SHOWN_ASPECT = 32
_MAX_SAMPLES = 2**28
_DATA_URL = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)


def pixels_of(source: Any) -> NDArray[np.uint8]:
    """Upright RGB, scaled down to what a model can use."""
    with _extra():
        from PIL.Image import Image

        from tokenloom_documents import decode_picture, picture_size

    picture = source if isinstance(source, Image) else bytes_of(source)
    width, height, pages = (*picture.size, 1) if isinstance(picture, Image) else picture_size(picture)
    _check_size(width, height)
    if pages > 1:
        raise ValueError("this TIFF has several pages: give each as a picture of its own")
    pixels = np.asarray(decode_picture(picture, pixels=SHOWN_PIXELS).image)
    # A projector would scale a strip's short side to nothing.
    margins = [(0, max(0, max(pixels.shape) // _SHOWN_ASPECT - side)) for side in pixels.shape[:2]]
    return np.pad(pixels, [*margins, (0, 0)], constant_values=255)


def samples_of(source: Any, rate: int) -> NDArray[np.float32]:
    """One channel at `rate`."""
    with _extra():
        import soundfile  # type: ignore[import-untyped]
        import soxr  # type: ignore[import-untyped]

    try:
        with soundfile.SoundFile(io.BytesIO(bytes_of(source))) as file:
            if file.frames > MAX_SECONDS * file.samplerate or file.frames * file.channels > _MAX_SAMPLES:
                raise ValueError(f"the sound is longer than the limit of {MAX_SECONDS // 60} minutes")
            mono = file.read(dtype="float32", always_2d=True).mean(axis=1)
            samples: NDArray[np.float32] = soxr.resample(mono, file.samplerate, rate)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"the sound is broken, or no WAV, MP3, FLAC or Ogg: {error.error_string}") from None
    if len(samples) < rate // 10:
        raise ValueError("the sound is shorter than a tenth of a second")
    return samples


def _check_size(width: int, height: int) -> None:
    short, long = sorted((width, height))
    if width * height > MAX_PIXELS or long > MAX_SIDE:
        limit = f"{MAX_PIXELS >> 20} megapixels, and {MAX_SIDE} a side"
        raise ValueError(f"a picture of {width}x{height} is larger than the limit of {limit}")
    if short < 2 or long > MAX_ASPECT * short:
        raise ValueError(
            f"a picture of {width}x{height} is too thin: the limit is 2 pixels, and 1:{MAX_ASPECT}"
        )


def bytes_of(source: Any) -> bytes:
    """Text never names a file, so that JSON from a client can be passed on as it is."""
    if isinstance(source, os.PathLike):
        try:
            with Path(source).open("rb") as file:
                source = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise ValueError(f"cannot read {os.fspath(source)}: {error.strerror}") from None
    elif isinstance(source, str) and (start := _DATA_URL.match(source)):
        try:
            source = base64.b64decode("".join(source[start.end() :].split()), validate=True)
        except ValueError as error:
            raise ValueError(f"the data is not base64: {error}") from None
    if not isinstance(source, bytes | bytearray):
        raise ValueError(
            f"expected a base64 data URL, got {source!r:.60}. No URL is fetched; "
            "from Python, name a file with pathlib.Path"
        )
    if len(source) > MAX_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_BYTES >> 20} MB")
    return bytes(source)


@contextmanager
def _extra() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ValueError(f"pictures and sound need the extra tokenloom[media] ({error})") from None
