"""Numbers as people write them: `1,5`, `1.200,50`, `$1,200.50`, `12%`, `(3)`, `<5`, `true`.

The rules are regular expressions. Arrow applies them to a column, and Python to one cell, as in an export's script.
"""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

PLAIN = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
LIMIT = "^(?:<=?|>=?|[\u2264\u2265~\u2248])\\s*"
"""What stands before a value below or above an instrument's range."""
_BARE = "[-+0-9.,eE]*[0-9]|"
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


def all_plain(cells: pd.Series, missing: Sequence[str], pattern: str = _NO_CODE) -> np.ndarray | None:
    """The numbers of a column of strings, if each matches `pattern` or is `missing`.

    Most columns are such, and a table may have thousands, so this goes to Arrow without pandas' overhead.
    """
    if not isinstance(cells.dtype, pd.StringDtype):
        return None
    texts = pa.array(cells.array, pa.large_string())
    plain = _matching(texts, pattern)
    return _floats(plain) if set(pc.unique(texts.filter(plain.is_null())).to_pylist()) <= {*missing, None} else None


def _rewrites(unit: str, limits: bool) -> list[tuple[str, str]]:
    """What leaves only the number of a cell, which is in Unicode's NFKC form."""
    unit = re.escape(unicodedata.normalize("NFKC", unit))
    return [(f"^{unit}\\s*|\\s*{unit}$", "")] * bool(unit) + [(LIMIT, "")] * limits + list(_DECORATIONS)


def readings(cells: pd.Series, unit: str = "", limits: bool = False) -> dict[str, np.ndarray]:
    """For each decimal mark, every cell's number under that mark, or NaN. With `limits`, `<5` is 5."""
    texts = pa.array(cells.array, pa.large_string())
    if _matching(texts, _BARE).null_count > texts.null_count:
        texts = pc.utf8_normalize(texts, "NFKC")
        for pattern, plain in _rewrites(unit, limits):
            texts = pc.replace_substring_regex(texts, pattern, plain)
    bare = {mark: pc.replace_substring(_matching(texts, _WRITTEN[mark]), other_mark(mark), "") for mark in ".,"}
    return {mark: _floats(pc.replace_substring(each, ",", ".")) for mark, each in bare.items()}


def cell_readings(texts: Iterable[str], unit: str = "", limits: bool = False) -> dict[str, np.ndarray]:
    """`readings` without Arrow, which is also the faster way through a few cells."""
    found: dict[str, list[float]] = {".": [], ",": []}
    rewrites = _rewrites(unit, limits)
    for text in texts:
        if not re.fullmatch(_BARE, text):
            text = unicodedata.normalize("NFKC", text)
            for pattern, plain in rewrites:
                text = re.sub(pattern, plain, text, flags=re.ASCII)
        for mark, values in found.items():
            is_number = re.fullmatch(_WRITTEN[mark], text)
            values.append(float(text.replace(other_mark(mark), "").replace(",", ".")) if is_number else math.nan)
    return {mark: np.array(values, np.float64) for mark, values in found.items()}


def from_texts(texts: Iterable[str], usual_mark: str = ".") -> np.ndarray:
    """Each text as a number, or NaN. The texts together decide the decimal mark, or else it is the usual one."""
    found = cell_readings(texts)
    return under(found, decimal_mark(found) or usual_mark)


def decimal_mark(found: dict[str, np.ndarray]) -> str:
    """The mark under which more of the `readings` are numbers, or `""` if they do not tell."""
    point, comma = (np.count_nonzero(~np.isnan(found[mark])) for mark in ".,")
    return "." if point > comma else "," if comma > point else ""


def under(found: dict[str, np.ndarray], mark: str) -> np.ndarray:
    """The `readings` under this mark; a cell that is a number only under the other mark is read so."""
    return np.where(np.isnan(found[mark]), found[other_mark(mark)], found[mark])
