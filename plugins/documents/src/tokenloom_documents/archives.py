"""Word and Excel files are ZIP archives, which may unpack to a thousand times their size."""

import io
import zipfile

from . import limits


def check_unpacked_size(data: bytes) -> None:
    """The stated sizes can be trusted, since `zipfile` gives no more of a member than its entry states."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
    limits.check(sum(each.file_size for each in members), limits.MAX_UNPACKED_BYTES, "bytes when unpacked")
    markup = sum(each.file_size for each in members if "/media/" not in each.filename)
    limits.check(markup, limits.MAX_MARKUP_BYTES, "bytes of markup")
