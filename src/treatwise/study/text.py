"""The encoding of a text file."""

from treatwise.errors import TreatwiseError

_USUAL = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")


def encoding_of(content: bytes, file: object) -> str:
    """UTF-8, UTF-16 or Windows-1252: whichever `content`, a file or its first whole lines, is written in."""
    import chardet

    encoding = chardet.detect(content, include_encodings=_USUAL, max_bytes=len(content) + 1)["encoding"]
    if encoding is None:
        raise TreatwiseError("is not text in a usual encoding.", "Save it as UTF-8, or set `encoding`.", file)
    return encoding
