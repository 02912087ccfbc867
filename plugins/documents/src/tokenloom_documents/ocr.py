"""Finds the words in a picture, with RapidOCR and the models in its wheel.

Environment:
    ORT_DISABLE_TELEMETRY: Set to 1 before OCR starts, unless it is set, to turn off ONNX Runtime's telemetry.
        Set it yourself if your program imports `onnxruntime` first.
"""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from . import limits
from .document import Box
from .errors import NeedsOcrError
from .layout import Piece

if TYPE_CHECKING:
    from PIL.Image import Image

_BLANK_CONTRAST = 24
_SURE_SCORE = 0.9
# The detector's boxes are higher than their letters.
_EM_OF_HEIGHT = 0.8
_LOCK = threading.Lock()


class Ocr:
    """Counts the pages of one file, with those of its attachments."""

    def __init__(self) -> None:
        self._pages = 0

    def words(self, picture: Image, page: int, pixels_per_unit: float = 1.0) -> list[Piece]:
        if is_blank(picture):
            return []
        if not is_installed():
            raise NeedsOcrError(page)
        self._pages += 1
        limits.check(self._pages, limits.MAX_OCR_PAGES, "scanned pages")
        return _words(picture, pixels_per_unit)


def is_blank(picture: Image) -> bool:
    shades = [shade for shade, count in enumerate(picture.convert("L").histogram()) if count]
    return not shades or shades[-1] - shades[0] < _BLANK_CONTRAST


def is_installed() -> bool:
    return bool(find_spec("rapidocr") and find_spec("onnxruntime"))


@cache
def _engine() -> Any:
    # ONNX Runtime reports its use to Microsoft, unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from rapidocr import RapidOCR

    # Its classifier turns single lines over, and with them a 6 into a 9. `_words` turns the whole page.
    settings = {
        "log_level": "error",
        "use_cls": False,
        "return_word_box": True,
        "return_single_char_box": True,
    }
    return RapidOCR(params={f"Global.{key}": value for key, value in settings.items()})


def _words(picture: Image, pixels_per_unit: float) -> list[Piece]:
    from PIL import Image, ImageOps

    shrink = min(1.0, limits.SHOWN_SIDE / max(picture.size))
    small = picture.resize([max(1, round(side * shrink)) for side in picture.size]).convert("RGB")
    # The detector enlarges the shorter side to 736 pixels, which would make a thin strip enormous.
    margins = [max(0, max(small.size) // 3 - side) for side in small.size]
    small = ImageOps.expand(small, (0, 0, *margins), "white")
    width, height = small.size
    # Each turn, with the corner that it brings to the top left and the way that the text then ran.
    turns = [
        (None, 0j, 1 + 0j),
        (Image.Transpose.ROTATE_90, complex(width, 0), 1j),
        (Image.Transpose.ROTATE_270, complex(0, height), -1j),
        (Image.Transpose.ROTATE_180, complex(width, height), -1 + 0j),
    ]
    best: list[Piece] = []
    most_sure = -1
    scale = shrink * pixels_per_unit
    for turn, corner, direction in turns:
        with _LOCK:
            found = _engine()(small if turn is None else small.transpose(turn))
        lines = list(zip(found.txts, found.scores, found.boxes, strict=True)) if found.txts else []
        sure = sum(len(text) for text, score, quad in lines if score > _SURE_SCORE and _is_level(quad))
        if sure > most_sure:
            best, most_sure = list(_pieces(found, corner / scale, direction / scale)) if lines else [], sure
        if sure > 0.6 * sum(len(text) for text, _, _ in lines):
            break
    return best


def _is_level(quad: Any) -> bool:
    return math.dist(quad[0], quad[1]) > math.dist(quad[0], quad[3])


def _pieces(found: Any, origin: complex, unit: complex) -> Iterator[Piece]:
    """Points are complex numbers here, so that turning and scaling is one product."""

    def corners(quad: Any) -> list[complex]:
        return [origin + unit * complex(x, y) for x, y in quad]

    quads = [corners(quad) for quad in found.boxes]
    # A short line's own slant is mostly noise, so all take the page's, to which long lines add most.
    slant = sum((right - left) * abs(right - left) for left, right, _, _ in quads)
    along = slant / abs(slant)
    angle = math.atan2(along.imag, along.real)
    for text, quad, letters in zip(found.txts, quads, found.word_results, strict=True):
        size = _EM_OF_HEIGHT * abs(quad[3] - quad[0])
        baseline = (sum(quad) / 4 / along).imag + 0.3 * size
        letter_quads = [corners(letter_quad) for letter, _, letter_quad in letters if letter.strip()]
        first = 0
        for word in text.split():
            points = [point for each in letter_quads[first : first + len(word)] for point in each] or quad
            xs, ys = [point.real for point in points], [point.imag for point in points]
            reach = [(point / along).real for point in points]
            start = complex(min(reach), baseline) * along
            box, width = Box(min(xs), min(ys), max(xs), max(ys)), max(reach) - min(reach)
            yield Piece(word, box, start.real, start.imag, width, size, angle, True, first > 0)
            first += len(word)
