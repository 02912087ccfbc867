"""The words that PDFium finds on a page, where the page shows them."""

import ctypes
import math
import unicodedata
from collections.abc import Iterator

import pypdfium2 as pdfium
from pypdfium2 import raw

from .document import Box, around
from .layout import CELL_GAP, KERNING, WORD_GAP, Piece

_SPACES_IN_NUMBERS = "\xa0\u2007\u2009\u202f"
# PDFium reports a hyphen at the end of a line as U+0002, and some fonts call theirs a soft hyphen.
_SPELLED_OUT = {0x2: "-", 0xAD: "-", 0xFFFE: "-"} | {
    code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)
}


class View:
    """From a PDF's coordinates to those of the page as it is shown: cropped, turned, and from the top."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        left, bottom, right, top = page.get_bbox()
        self.width, self.height = page.get_size()
        self.matrix = pdfium.PdfMatrix(
            *{
                0: (1, 0, 0, -1, -left, top),
                90: (0, 1, 1, 0, -bottom, -left),
                180: (-1, 0, 0, 1, right, -bottom),
                270: (0, -1, -1, 0, top, right),
            }[page.get_rotation()]
        )
        self._turn = math.radians(page.get_rotation())

    def box(self, rect: raw.FS_RECTF) -> Box:
        x0, y0 = self.matrix.on_point(rect.left, rect.top)
        x1, y1 = self.matrix.on_point(rect.right, rect.bottom)
        return Box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))

    def angle(self, matrix: raw.FS_MATRIX) -> float:
        return self._turn - math.atan2(matrix.b, matrix.a)

    def shows(self, box: Box) -> bool:
        return 0 <= box.left + box.right <= 2 * self.width and 0 <= box.top + box.bottom <= 2 * self.height


def words_of(text: pdfium.PdfTextPage, view: View) -> list[Piece]:
    words: list[Piece] = []
    last_string = None
    for blanks, string, glyph in _glyphs(text, view):
        same_string, last_string = string == last_string, string
        if words:
            word = words[-1]
            in_number = len(blanks) == 1 and blanks in _SPACES_IN_NUMBERS and glyph.text.isdigit()
            if (not blanks or (in_number and word.text[-1].isdigit())) and _extend(
                word, glyph, blanks, same_string
            ):
                continue
            word.ends_word = bool(blanks.strip("\0"))
            glyph.continues_run = same_string and len(blanks) == 1 and word.ends_word
        words.append(glyph)
    for word in words:
        # PDFium gives the halves of a surrogate pair as two characters.
        whole = word.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        word.text = unicodedata.normalize("NFC", whole)
    return words


def is_garbled(text: pdfium.PdfTextPage) -> bool:
    """Whether the fonts mostly do not say which letters their glyphs are."""
    count: int = text.count_chars()
    return sum(raw.FPDFText_HasUnicodeMapError(text.raw, index) == 1 for index in range(count)) > count / 2


def _extend(word: Piece, glyph: Piece, blank: str, same_string: bool) -> bool:
    if abs(glyph.angle - word.angle) > 0.01:
        return False
    old, new = word.seen_along(word.angle), glyph.seen_along(word.angle)
    if abs(new.baseline - old.baseline) > 0.2 * word.size:
        return False
    if same_string or blank:
        # Within a string PDFium tells spaced letters from spaces. Hebrew and Arabic run leftwards.
        touches = max(new.left - old.right, old.left - new.right) < CELL_GAP * word.size
    else:
        touches = -KERNING < (new.left - old.right) / word.size < WORD_GAP
    if touches:
        if new.left < old.left:
            word.x, word.y = glyph.x, glyph.y
        word.text += blank + glyph.text
        word.box = around([word.box, glyph.box])
        word.width = max(old.right, new.right) - min(old.left, new.left)
    return touches


def _glyphs(text: pdfium.PdfTextPage, view: View) -> Iterator[tuple[str, bytes, Piece]]:
    """Each glyph, after the blanks before it (NUL for one that PDFium inferred) and its string's identity."""
    handle, rect, matrix = text.raw, raw.FS_RECTF(), raw.FS_MATRIX()
    x, y = ctypes.c_double(), ctypes.c_double()
    blanks = ""
    for index in range(text.count_chars()):
        code = raw.FPDFText_GetUnicode(handle, index)
        letter = _SPELLED_OUT.get(code) or chr(min(code, 0x10FFFF))
        if letter.isspace():
            blanks += "\0" if raw.FPDFText_IsGenerated(handle, index) else letter
            continue
        category = unicodedata.category(letter[0])
        raw.FPDFText_GetLooseCharBox(handle, index, rect)
        box = view.box(rect)
        if category == "Cf" or not view.shows(box):
            continue
        raw.FPDFText_GetMatrix(handle, index, matrix)
        raw.FPDFText_GetCharOrigin(handle, index, x, y)
        font_size = raw.FPDFText_GetFontSize(handle, index)
        angle = view.angle(matrix) + (math.pi if font_size < 0 else 0)
        left, baseline = view.matrix.on_point(x.value, y.value)
        cos, sin = math.cos(angle), math.sin(angle)
        if abs(cos) > abs(sin):
            width, height = box.right - left if cos > 0 else left - box.left, box.bottom - box.top
        else:
            width, height = box.bottom - baseline if sin > 0 else baseline - box.top, box.right - box.left
        size = abs(font_size) * math.hypot(matrix.c, matrix.d)
        # A Type 3 font has a scale of its own, so its nominal size may mean nothing.
        if size < height / 3:
            size = height
        if size > 0:
            glyph = Piece("\ufffd" if category == "Cc" else letter, box, left, baseline, width, size, angle)
            yield blanks, bytes(raw.FPDFText_GetTextObject(handle, index)), glyph
            blanks = ""
