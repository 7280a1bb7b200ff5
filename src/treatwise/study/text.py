"""The encoding of a text file."""

from treatwise.errors import TreatwiseError


def encoding_of(content: bytes, file: object) -> str:
    """UTF-8, UTF-16 or Windows-1252: whichever `content`, a file or its first whole lines, is written in."""
    from charset_normalizer import from_bytes

    usual = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
    matches = from_bytes(content, cp_isolation=usual, threshold=10, preemptive_behaviour=False)
    if not matches:
        raise TreatwiseError("is not text in a usual encoding.", "Save it as UTF-8, or set `encoding`.", file)
    best, *others = (match.encoding for match in matches)
    return "utf_8" if best == "cp1252" and "utf_8" in others else best  # it ranks "â‰¥65" above "≥65"
