"""Text files in the encodings that editors and spreadsheets save."""

import io
import os
from pathlib import Path

from charset_normalizer import from_bytes

from farshore.errors import UsageError

_RANKS = {"utf_32": 0, "utf_16": 0, "utf_8": 1, "cp1252": 2, "utf_16_le": 3, "utf_16_be": 3}
"""Among the encodings that fit, the lowest rank wins. By looks alone, `São Paulo` becomes `Săo` or `SÃ£o Paulo`."""


def open_text(path: Path, limit: int | None = None) -> io.TextIOWrapper:
    """A file of at most `limit` bytes as text, with every kind of line end turned into a line feed."""
    try:
        if limit is not None and path.stat().st_size > limit:
            raise UsageError(f"{path} is longer than the limit of {limit:,} bytes. Shorten or split it.")
        matches = from_bytes(path.read_bytes(), cp_isolation=list(_RANKS), threshold=100, preemptive_behaviour=False)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None
    texts = [match for match in matches if 100 * str(match).count("\0") <= len(str(match))]
    if not texts:
        raise UsageError(f"{path} is not a text file. Save it as UTF-8 text, or give it its true extension.")
    best = min(texts, key=lambda match: _RANKS[match.encoding])
    return io.TextIOWrapper(io.BytesIO(str(best).encode()), "utf-8")


def read_text(path: Path, limit: int) -> str:
    """The whole of a file that has at most `limit` characters."""
    text = open_text(path, 4 * limit).read()
    if len(text) > limit:
        raise UsageError(f"{path} is longer than the limit of {limit:,} characters. Shorten or split it.")
    return text


def printable(name: str) -> str:
    """A file name that can be stored and shown, even where its bytes are not UTF-8."""
    return name if name.isascii() else os.fsencode(name).decode("utf-8", "backslashreplace")
