"""How much one file may hold."""

from .errors import DocumentError

MAX_BYTES = 256 << 20
MAX_UNPACKED_BYTES = 512 << 20
MAX_MARKUP_BYTES = 64 << 20
MAX_MEMBERS = 10_000
MAX_HTML_BYTES = 16 << 20
MAX_MAIL_BYTES = 64 << 20
MAX_CHARACTERS = 20_000_000
MAX_PAGES = 2000
MAX_OCR_PAGES = 200
MAX_PIXELS = 80_000_000
MAX_SIDE = 65_535
SHOWN_SIDE = 2000
MAX_CELLS = 1_000_000
MAX_GRID_CELLS = 10_000_000
MAX_SPAN = 64
MAX_MAIL_DEPTH = 10
MAX_HEADER_CHARACTERS = 50_000
MAX_MAIL_PARTS = 500
MAX_PDF_SECONDS = 120
MAX_PDF_MEMORY = 4 << 30


def check(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise DocumentError(f"it has more than the limit of {limit:,} {unit}")
