"""When two spellings are one name."""

import difflib
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f\u2060\u00ad"))
_TYPOGRAPHY = str.maketrans("‘’“”‐‑–—−", "''\"\"-----")


def tidy(text: str) -> str:
    """`text` without stray spaces or invisible characters, and with its accents composed."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


@lru_cache(maxsize=2**16)
def category_key(text: str) -> str:
    """Equal for spellings that differ only in letter case, stray spaces, typography or a final full stop."""
    text = tidy(text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY))
    return text.casefold().removesuffix(".") or text


@lru_cache(maxsize=2**12)
def column_key(name: str) -> str:
    """As `category_key`; in a column's name, spaces, hyphens and underscores are also alike."""
    return category_key(name.replace("_", " ").replace("-", " "))


def snake_key(name: str) -> str:
    """`column_key`, with underscores between its words, as the standard formats name their columns."""
    return column_key(name).replace(" ", "_")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or nothing where none is near."""
    spellings = {column_key(each): each for each in known}
    nearest = difflib.get_close_matches(column_key(name), spellings, n=1, cutoff=0.7)
    return f"Did you mean '{spellings[nearest[0]]}'?" if nearest else ""
