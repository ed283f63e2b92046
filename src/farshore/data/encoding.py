"""Text files in the encodings that editors and spreadsheets save."""

import codecs
import io
import os
from pathlib import Path

from farshore.errors import UsageError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    """Bytes that are not UTF-8 are read as cp1252, which also mends files joined from both."""
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("farshore-cp1252", _as_windows)


def _encoding(head: bytes) -> str | None:
    """`None` for bytes that are no text."""
    for mark, name in _MARKS:
        if head.startswith(mark):
            return name
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > max(len(head) // 16, 8 * min(even, odd)):
        return "utf-16-le" if odd > even else "utf-16-be"
    return None if even + odd > len(head) // 100 else "utf-8"


def open_text(path: Path) -> io.TextIOWrapper:
    """Open a file for reading, with every kind of line end turned into a line feed."""
    try:
        with path.open("rb") as file:
            encoding = _encoding(file.read(4096))
        if encoding is None:
            raise UsageError(f"{path} is not a text file. Save it as UTF-8 text, or give it its true extension.")
        return path.open(encoding=encoding, errors="farshore-cp1252" if encoding.startswith("utf-8") else "replace")
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def read_text(path: Path, limit: int) -> str:
    """The whole of a file that has at most `limit` characters."""
    with open_text(path) as file:
        text = file.read(limit + 1)
    if len(text) > limit:
        raise UsageError(f"{path} is longer than the limit of {limit:,} characters. Shorten or split it.")
    return text


def printable(name: str) -> str:
    """A file name that can be stored and shown, even where its bytes are not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")
