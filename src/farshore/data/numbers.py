"""Numbers as people write them: `1,5`, `1.200,50`, `$1,200.50`, `12%`, `(3)`, `<5`, `true`."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

PLAIN = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
LIMIT = "^(?:<=?|>=?|[\u2264\u2265~\u2248])\\s*"
"""What stands before a value below or above an instrument's range."""
_NO_CODE = r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?"
_WRITTEN = {
    ".": rf"{PLAIN}|[-+]?[1-9][0-9]{{0,2}}(,[0-9]{{2,3}})*,[0-9]{{3}}(\.[0-9]*)?",
    ",": r"[-+]?(([0-9]+,?[0-9]*|,[0-9]+)([eE][-+]?[0-9]+)?|[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?)",
}
_DECORATIONS = (
    ('^\'|^="|"$|\\s*[$€£¥₹%]\\s*', ""),
    ("^[\u2212\u2013]", "-"),
    ("(\\d)[ '\u2019](\\d{3})[ '\u2019]?", r"\1\2"),
    (r"(\d)[ '](\d{3})", r"\1\2"),
    (r"^\(([\d.,]+)\)$", r"-\1"),
    (r"^([\d.,]+)-$", r"-\1"),
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
)


def other_mark(mark: str) -> str:
    return "." if mark == "," else ","


def _floats(plain: pa.Array) -> np.ndarray:
    return np.array(pc.cast(plain, pa.float64()).to_numpy(zero_copy_only=False))


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.if_else(pc.match_substring_regex(cells, f"^(?:{pattern})$"), cells, None)


def floats(cells: pd.Series) -> np.ndarray:
    """The cells that match `PLAIN`, and NaN for the others."""
    return _floats(_matching(pa.array(cells.array, pa.large_string()), PLAIN))


def all_plain(cells: pd.Series, missing: Sequence[str], pattern: str = _NO_CODE) -> np.ndarray | None:
    """The numbers of a column of strings, if each matches `pattern` or is `missing`.

    Most columns are such, and a table may have thousands, so this goes to Arrow without pandas' overhead.
    """
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    texts = pa.array(cells.array, pa.large_string())
    plain = _matching(texts, pattern)
    return _floats(plain) if set(pc.unique(texts.filter(plain.is_null())).to_pylist()) <= {*missing, None} else None


def readings(cells: pd.Series) -> dict[str, np.ndarray]:
    """For each decimal mark, every cell's number under that mark, or NaN."""
    texts = pa.array(cells.array, pa.large_string())
    if _matching(texts, "[-+0-9.,eE]*[0-9]|").null_count > texts.null_count:
        texts = pc.utf8_normalize(texts, "NFKC")
        for pattern, plain in _DECORATIONS:
            texts = pc.replace_substring_regex(texts, pattern, plain)
    bare = {mark: pc.replace_substring(_matching(texts, _WRITTEN[mark]), other_mark(mark), "") for mark in ".,"}
    return {mark: _floats(pc.replace_substring(each, ",", ".")) for mark, each in bare.items()}


def decimal_mark(found: dict[str, np.ndarray]) -> str:
    """The mark under which more of the `readings` are numbers, or `""` if they do not tell."""
    point, comma = (np.count_nonzero(~np.isnan(found[mark])) for mark in ".,")
    return "." if point > comma else "," if comma > point else ""


def under(found: dict[str, np.ndarray], mark: str) -> np.ndarray:
    """The `readings` under this mark; a cell that is a number only under the other mark is read so."""
    return np.where(np.isnan(found[mark]), found[other_mark(mark)], found[mark])
