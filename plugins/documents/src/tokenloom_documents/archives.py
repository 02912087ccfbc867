"""Word and Excel files are ZIP archives, which may unpack to a thousand times their size."""

import zipfile
from typing import BinaryIO

from . import limits

# What may stand before XML's first "<": blanks, a byte order mark, and the other half of a UTF-16 unit.
_BEFORE_MARKUP = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"


def check_unpacked_size(file: BinaryIO, *, is_streamed: bool = False) -> None:
    """The stated sizes can be trusted, since `zipfile` gives no more of a member than its entry states."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        limits.check(len(members), limits.MAX_MEMBERS, "members")
        limits.check(sum(each.file_size for each in members), limits.MAX_UNPACKED_BYTES, "unpacked bytes")
        if not is_streamed:
            # Parsed, markup takes many times its size in memory. Pictures do not.
            markup = sum(each.file_size for each in members if _may_be_markup(archive, each))
            limits.check(markup, limits.MAX_MARKUP_BYTES, "bytes of markup")


def _may_be_markup(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    with archive.open(member) as file:
        return file.read(16).lstrip(_BEFORE_MARKUP)[:1] in (b"<", b"")
