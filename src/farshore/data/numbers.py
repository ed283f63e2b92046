"""Numbers as people write them: `1,5`, `1.200,50`, `$1,200.50`, `12%`, `(3)`, `<5`, `true`."""

import numpy as np
import pandas as pd

PLAIN = r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
LIMIT = "^(?:<=?|>=?|[\u2264\u2265~\u2248])\\s*"
"""What stands before a value below or above an instrument's range."""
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


def floats(plain: pd.Series) -> np.ndarray:
    """Cells that are missing or match `PLAIN`."""
    return plain.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def readings(cells: pd.Series) -> dict[str, np.ndarray]:
    """For each decimal mark, every cell's number under that mark, or NaN."""
    cells = cells.fillna("")
    if not cells.str.fullmatch(r"[-+0-9.,eE]*[0-9]|").all():
        cells = cells if cells.str.isascii().all() else cells.str.normalize("NFKC")
        for pattern, plain in _DECORATIONS:
            cells = cells.str.replace(pattern, plain, regex=True)
    found = {}
    for mark, pattern in _WRITTEN.items():
        fitting = cells.where(cells.str.fullmatch(pattern))
        found[mark] = floats(fitting.str.replace(other_mark(mark), "").str.replace(",", "."))
    return found


def decimal_mark(found: dict[str, np.ndarray]) -> str:
    """The mark under which more of the `readings` are numbers, or `""` if they do not tell."""
    point, comma = (np.count_nonzero(~np.isnan(found[mark])) for mark in ".,")
    return "." if point > comma else "," if comma > point else ""


def under(found: dict[str, np.ndarray], mark: str) -> np.ndarray:
    """The `readings` under this mark; a cell that is a number only under the other mark is read so."""
    return np.where(np.isnan(found[mark]), found[other_mark(mark)], found[mark])
