"""Opens a PDF with PDFium, and gives each page's words, or its picture where it is a scan."""

from collections.abc import Iterator
from contextlib import closing

import pypdfium2 as pdfium
from pypdfium2 import raw

from . import limits
from .errors import DocumentError
from .layout import Piece
from .pdf import Page
from .pdf_words import View, is_garbled, words_of

# A stamp, a fax's header or a page number.
_FEW_WORDS = 25
_SCANNED_SHARE = 0.2
# Letters that were turned into outlines.
_MANY_CURVES = 2000
_OCR_SIDE = 2000


def pages_of(data: bytes, max_pages: int, drawn: int | None) -> Iterator[Page]:
    try:
        pdf = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise DocumentError("the PDF is encrypted: save a copy without its password") from None
        raise
    if pdf.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise DocumentError("the PDF is an XFA form, which is not read: print it to a plain PDF")
    pdf.init_forms()
    limits.check(len(pdf), max_pages, "pages")
    if drawn is not None:
        yield (_picture(pdf[drawn - 1], []) if 1 <= drawn <= len(pdf) else Page([]))._replace(pages=len(pdf))
        return
    for index in range(len(pdf)):
        with closing(pdf[index]) as page:
            ticks = _flatten(page) if raw.FPDFPage_GetAnnotCount(page) else []
        # What was flattened shows only once the page is loaded again.
        with closing(pdf[index]) as page:
            yield _read(page, ticks)


def _flatten(page: pdfium.PdfPage) -> list[Piece]:
    """Makes filled fields and typed notes part of the page. Gives the check boxes, which are drawings."""
    view, rect, ticks = View(page), raw.FS_RECTF(), []
    for index in range(raw.FPDFPage_GetAnnotCount(page) if page.formenv else 0):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        kind = raw.FPDFAnnot_GetFormFieldType(page.formenv, annotation)
        hidden = raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN
        if kind in (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON) and not hidden:
            raw.FPDFAnnot_GetRect(annotation, rect)
            box = view.box(rect)
            mark = "☒" if raw.FPDFAnnot_IsChecked(page.formenv, annotation) else "☐"
            width, size = box.right - box.left, max(box.bottom - box.top, 1)
            ticks.append(Piece(mark, box, box.left, box.bottom - size / 5, width, size, ends_word=True))
            raw.FPDFAnnot_SetFlags(annotation, raw.FPDF_ANNOT_FLAG_HIDDEN)
        raw.FPDFPage_CloseAnnot(annotation)
    # Flattening takes a page that inherits its size for US Letter, and cuts off the rest.
    shown = page.get_bbox()
    page.set_mediabox(*shown)
    page.set_cropbox(*shown)
    if raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_FAIL:
        raise DocumentError("the PDF is broken: its form fields cannot be read")
    return ticks


def _read(page: pdfium.PdfPage, ticks: list[Piece]) -> Page:
    view, text = View(page), page.get_textpage()
    words = [] if is_garbled(text) else words_of(text, view)
    if len(words) > _FEW_WORDS or (words and not _is_mostly_drawn(page, view)):
        return Page(words + ticks)
    return _picture(page, words + ticks)


def _picture(page: pdfium.PdfPage, words: list[Piece]) -> Page:
    scale = _OCR_SIDE / max(page.get_size())
    return Page(words, page.render(scale=scale).to_pil(), scale)


def _is_mostly_drawn(page: pdfium.PdfPage, view: View) -> bool:
    area = curves = 0
    for drawn in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE, raw.FPDF_PAGEOBJ_PATH]):
        if drawn.type == raw.FPDF_PAGEOBJ_PATH:
            kinds = (
                raw.FPDFPathSegment_GetType(raw.FPDFPath_GetPathSegment(drawn, index))
                for index in range(raw.FPDFPath_CountSegments(drawn))
            )
            curves += sum(kind == raw.FPDF_SEGMENT_BEZIERTO for kind in kinds)
            continue
        matrix = drawn.get_matrix()
        while drawn := drawn.container:
            matrix = matrix.multiply(drawn.get_matrix())
        area += abs(matrix.a * matrix.d - matrix.b * matrix.c)
    return bool(area > _SCANNED_SHARE * view.width * view.height or curves > _MANY_CURVES)
