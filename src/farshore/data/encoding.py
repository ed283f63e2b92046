"""Bytes as text."""

import io
import os
from pathlib import Path

from charset_normalizer import from_bytes

from farshore.errors import UsageError


def as_unicode(data: bytes) -> str | None:
    """None unless the bytes are UTF-8, UTF-16 or UTF-32."""
    encodings = ["utf_8", "utf_16", *(["utf_32", "utf_16_le", "utf_16_be"] if b"\0" in data else [])]
    match = from_bytes(data, cp_isolation=encodings, threshold=100, preemptive_behaviour=False).best()
    return None if match is None else str(match)


def decode(data: bytes, where: object, encoding: str | None = None) -> str:
    """Unicode is read as such. Other encodings cannot be told apart, so `encoding` must name the one in use."""
    try:
        text = as_unicode(data)
        text = data.decode(encoding or "utf-8") if text is None else text
    except UnicodeDecodeError as error:
        line = len(data[: error.start + 1].splitlines())
        raise UsageError(
            f"{where}:{line} is not {encoding or 'UTF-8'} text: line {line} has the byte 0x{data[error.start]:02x}. "
            "Save the file as UTF-8, or name its encoding, such as --encoding cp1252 (or cp1251, gbk, shift_jis)."
        ) from None
    if 100 * text.count("\0") > len(text):
        raise UsageError(f"{where} is not a text file. Save it as UTF-8 text, or give it its true extension.")
    return text


def read_text(path: Path, limit: int | None = None, encoding: str | None = None) -> str:
    """The whole of a file that has at most `limit` characters, with every kind of line end as a line feed."""
    too_long = UsageError(f"{path} is longer than the limit of {limit or 0:,} characters. Shorten or split it.")
    try:
        if limit is not None and path.stat().st_size > 4 * limit:
            raise too_long
        text = decode(path.read_bytes(), path, encoding)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    if limit is not None and len(text) > limit:
        raise too_long
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def open_text(path: Path, limit: int | None = None, encoding: str | None = None) -> io.TextIOWrapper:
    """`read_text`, to be read line by line."""
    return io.TextIOWrapper(io.BytesIO(read_text(path, limit, encoding).encode()), "utf-8")


def printable(name: str) -> str:
    """A file name that can be stored and shown, even where its bytes are not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")
