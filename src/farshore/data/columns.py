"""Cells become numbers or categories."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from farshore.data import numbers as written
from farshore.data.index import Index, Problem
from farshore.data.names import fold
from farshore.data.sheets import cell_text
from farshore.errors import UsageError, listing

MISSING = (
    *("", "?", "NA", "N/A", "n/a", "n.a.", "N.A.", "NaN", "nan", "NAN", "null", "NULL", "Null", "<NA>", "\\N"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
NO_NUMBER = ("none", "na", "-", "--", "\u2013", "\u2014", ".", "missing", "unknown", "inf", "-inf", "infinity")
"""Missing among numbers, though each could be a category."""
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
_WRITTEN = {
    ".": rf"{_PLAIN}|[-+]?[1-9]\d{{0,2}}(,\d{{2,3}})*,\d{{3}}(\.\d*)?",
    ",": r"[-+]?((\d+,?\d*|,\d+)([eE][-+]?\d+)?|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)",
}
"""Numbers by their decimal mark."""
_NUMERIC_SHARE = 0.9


def as_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with `""` for an empty cell."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.astype("str").fillna("").str.strip()
    if column.dtype == object:
        return pd.Series([cell_text(cell).strip() for cell in column], index=column.index, dtype="str")
    codes, values = pd.factorize(column)
    texts = pd.array([*(cell_text(value).strip() for value in values), ""], dtype="str")
    return pd.Series(texts.take(codes), index=column.index)


def known_text(column: pd.Series) -> pd.Series:
    """Trimmed strings, with NaN for an empty cell and for a word that means one."""
    cells = as_text(column)
    return cells.mask(cells.isin(MISSING))


def read_numbers(cells: pd.Series) -> np.ndarray:
    """Each cell as a finite number, or NaN. The cells together decide the decimal mark, and a point wins a tie."""
    codes, distinct = pd.factorize(as_text(cells))
    found = written.readings(pd.Series(distinct, dtype="str"))
    values = written.under(found, written.decimal_mark(found) or ".")
    return np.where(np.isfinite(values), values, np.nan)[codes]


def _bare(cells: pd.Series) -> pd.Series:
    """Numbers without currency and percent signs, spaces between thousands, or accountants' minus signs."""
    cells = cells.str.normalize("NFKC") if not cells.str.isascii().all() else cells
    for pattern, plain in (
        ("^'|\\s*[$€£¥%]\\s*", ""),
        ("^[\u2212\u2013]", "-"),
        ("(\\d)[ '\u2019](\\d{3})[ '\u2019]?", r"\1\2"),
        (r"(\d)[ '](\d{3})", r"\1\2"),
        (r"^\(([\d.,]+)\)$", r"-\1"),
        (r"^([\d.,]+)-$", r"-\1"),
        (r"(?i)^true$", "1"),
        (r"(?i)^false$", "0"),
    ):
        cells = cells.str.replace(pattern, plain, regex=True)
    return cells


def _decimal_mark(cells: pd.Series) -> str:
    """The mark under which more cells are numbers."""
    point, comma = (cells.str.fullmatch(_WRITTEN[mark]).sum() for mark in ".,")
    return "." if point > comma else "," if comma > point else ""


def _floats(cells: pd.Series) -> np.ndarray:
    return cells.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def _numbers(cells: pd.Series, usual_mark: str, where: str) -> tuple[np.ndarray, np.ndarray]:
    """The numbers in cells that are missing or text, and which cells are neither missing nor a number."""
    if usual_mark != "," and (cells.isna() | cells.str.fullmatch(_PLAIN)).all():
        return _floats(cells), np.zeros(len(cells), bool)
    codes, distinct = pd.factorize(cells)
    texts = pd.Series(distinct, dtype="str")
    bare = _bare(texts)
    mark = _decimal_mark(bare) or usual_mark
    unsure = bare[bare.str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}")]
    if not mark and len(unsure) and bare.str.fullmatch(_WRITTEN["."]).all():
        raise UsageError(
            f"In {where}, the comma of '{unsure.iloc[0]}' could mark decimals or thousands. "
            "Write the column with decimal points and no thousands marks."
        )
    values = np.full(len(bare), np.nan)
    for each in (",", ".") if mark != "," else (".", ","):  # The column's own mark has the last word.
        fits = bare.str.fullmatch(_WRITTEN[each]).to_numpy()
        values[fits] = _floats(bare[fits].str.replace("," if each == "." else ".", "").str.replace(",", "."))
    words = np.isnan(values) & ~texts.str.lower().isin(NO_NUMBER).to_numpy()
    return np.append(values, np.nan)[codes], np.append(words, False)[codes]


def _is_numeric(cells: pd.Series, values: np.ndarray, words: np.ndarray, forgiving: bool) -> bool:
    """Digits with leading zeros are codes. A few words among many different numbers are slips."""
    known = ~np.isnan(values)
    if not known.any():
        return not cells.notna().any()
    if cells.str.fullmatch(r"0\d+").any() and cells[known].str.fullmatch(r"\d+").all():
        return False
    if not words.any():
        return True
    return forgiving and known.sum() >= _NUMERIC_SHARE * (known | words).sum() and len(np.unique(values[known])) > 10


def _categories(cells: pd.Series, values: np.ndarray, words: np.ndarray, deciding: np.ndarray) -> pd.Series:
    """Where most cells are numbers, they are written plainly: a trained run may read the column as numeric."""
    numbers = ~np.isnan(values)
    if numbers[deciding].sum() > words[deciding].sum():
        unusual = numbers & ~cells.str.fullmatch(_PLAIN).to_numpy(bool)
        cells = cells.mask(unusual, as_text(pd.Series(values, index=cells.index))) if unusual.any() else cells
    return cells if cells.dropna().str.isascii().all() else cells.str.normalize("NFC")


def _slips(name: str, cells: pd.Series) -> Problem:
    what = f"{len(cells):,} cells of this numeric column are read as missing: {listing(map(repr, cells.unique()), 5)}."
    return Problem(name, what, "Write them as numbers, or leave them empty.")


def read_features(
    frame: pd.DataFrame, deciding: np.ndarray, delimiter: str, where: str, forgiving: bool
) -> tuple[pd.DataFrame, list[Problem]]:
    """Each column as float64 or as strings. Only the `deciding` rows say which."""
    texts = {name: as_text(frame[name]) for name in frame if frame[name].dtype.kind not in "fiub"}
    first = np.flatnonzero(deciding)[: max(1, 20_000 // max(1, len(texts)))]
    sample = pd.concat([pd.Series([], dtype="str"), *(cells.iloc[first] for cells in texts.values())])
    usual_mark = _decimal_mark(sample) or {",": "."}.get(delimiter, "")
    if not usual_mark and delimiter == ";" and not sample.str.fullmatch(r"[-+]?\d+\.\d+").any():
        usual_mark = ","
    columns, problems = {}, []
    for name in frame:
        if name in texts:
            cells = texts.pop(name)
            cells = cells.mask(cells.isin(MISSING))
            values, words = _numbers(cells, usual_mark, f"column '{name}' of {where}")
            if not _is_numeric(cells[deciding], values[deciding], words[deciding], forgiving):
                columns[name] = _categories(cells, values, words, deciding)
                continue
            problems += [_slips(name, cells[words])] if words.any() else []
        else:
            values = frame[name].to_numpy(np.float64, na_value=np.nan)
        columns[name] = pd.Series(np.where(np.isfinite(values), values, np.nan), index=frame.index)
    return pd.DataFrame(columns, index=frame.index), problems


def align_features(parts: Sequence[Index], labeled: Sequence[bool]) -> list[Index]:
    """Give several tables the columns and the types of those that are trained on."""
    numeric: dict[str, bool] = {}
    spelled: dict[str, str] = {}
    for part in [part for part, decides in zip(parts, labeled, strict=True) if decides] or parts:
        names = {own: own if own in numeric else spelled.get(fold(own), own) for own in part.inputs}
        for own, name in names.items():
            spelled.setdefault(fold(own), name)
            numeric[name] = numeric.get(name, True) and part.inputs[own].dtype.kind == "f"
    return [_conform(part, numeric) for part in parts]


def _conform(part: Index, numeric: dict[str, bool]) -> Index:
    own = {fold(name): name for name in part.inputs}
    columns, problems, absent = {}, [], []
    for name, is_numeric in numeric.items():
        found = name if name in part.inputs else own.get(fold(name))
        absent += [] if found else [name]
        cells = part.inputs[found] if found else pd.Series(np.nan, index=part.inputs.index)
        if is_numeric and cells.dtype.kind != "f":
            values, words = _numbers(cells, ".", name)
            problems += [_slips(name, cells[words])] if words.any() else []
            cells = pd.Series(np.where(np.isfinite(values), values, np.nan), index=cells.index)
        elif not is_numeric and cells.dtype.kind == "f":
            cells = as_text(cells).mask(cells.isna())
        columns[name] = cells
    if absent:
        what = f"These columns are not there, and are read as missing: {listing(absent)}."
        problems.append(Problem(listing(part.domains) or part.layout, what, "Add them, or use --ignore-columns."))
    return replace(part, inputs=pd.DataFrame(columns), problems=(*part.problems, *problems))
