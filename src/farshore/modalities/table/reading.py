"""A table's feature columns as numbers, dates and strings.

Where some rows are trained on, they decide each column's format, which `extras["formats"]` records. Any other table
keeps its text, so that the format of the training data can be applied to it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from farshore.data import dates, numbers
from farshore.data.columns import MISSING, as_text, cell_text, is_list, known_text
from farshore.data.index import Index, Problem
from farshore.data.names import WRAPPED
from farshore.data.privacy import FEWEST_SAMPLES
from farshore.data.schema import Format, doubts
from farshore.data.sheets import Sheet, check_width
from farshore.data.tables import Table
from farshore.errors import UsageError, listing
from farshore.settings import Settings
from farshore.spelling import fold

_FEW_CATEGORIES = 100
_ONE_HOT_CELLS = 2**28
"""A gigabyte of inputs."""
PANDAS_MISSING = (
    *("", "#N/A", "#N/A N/A", "#NA", "-NaN", "-nan", "<NA>", "N/A", "NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)
UNAMBIGUOUS = r"[-+]?(0|[1-9]\d{0,14})|[-+]?(0\.\d+|[1-9]\d*\.(\d\d?|\d{4,})|[1-9]\d{3,}\.\d+)([eE][-+]?\d\d?)?"


def decide(name: str, cells: pd.Series, settings: Settings, **spelling: Any) -> Format:
    """The format of these training cells, with what users have declared."""
    if fold(name) in map(fold, settings.text_column):
        return Format("text")
    return Format.decide(name, cells, **{"day_first": _date_order(settings) == "day-first"} | spelling)


def _date_order(settings: Settings) -> str | None:
    return settings.options.get("table", {}).get("date_order")


def _single_cells(frame: pd.DataFrame, where: str) -> Iterator[tuple[str, pd.Series]]:
    """Lists of numbers that all have one length, such as embeddings, get a column for each place."""
    for name, cells in frame.items():
        lists = cells.dropna() if cells.dtype == object else cells.iloc[:0]
        if len(lists) and all(map(is_list, lists)) and len(sizes := set(map(len, lists))) == 1 and min(sizes):
            check_width(frame.shape[1] + min(sizes), where)
            places = pd.DataFrame(list(map(list, lists)), lists.index).reindex(cells.index)
            if all(dtype.kind in "fiu" for dtype in places.dtypes):
                yield from places.add_prefix(f"{name}.").items()
                continue
        yield str(name), cells.dt.total_seconds() if cells.dtype.kind == "m" else cells


def _has_floats(cells: pd.Series) -> bool:
    return cells.dtype == object and any(isinstance(cell, float) and cell == cell for cell in cells)


def _undecided(cells: pd.Series) -> pd.Series:
    """As text, but for cells that any format would read alike."""
    if cells.dtype.kind in "fiuM":
        return Format("date" if cells.dtype.kind == "M" else "number").read(cells)
    if _has_floats(cells):
        return cells
    values = numbers.all_plain(cells, MISSING, UNAMBIGUOUS)
    return as_text(cells).replace("", np.nan) if values is None else pd.Series(values, cells.index)


def _as_pandas_reads(given: Mapping[str, pd.Series], sheet: Sheet) -> dict[str, pd.Series]:
    """For a wrapped model, to which ` Private` is not `Private`, and `?` is a word."""
    columns, texts = dict(given), {}
    for name, cells in given.items():
        if cells.dtype.kind in "fiuM" or _has_floats(cells):
            columns[name] = _undecided(cells)
        elif sheet.padded and (values := numbers.all_plain(cells, PANDAS_MISSING, UNAMBIGUOUS)) is not None:
            columns[name] = pd.Series(values, cells.index)
        else:
            texts[name] = cells if cells.dtype == "str" else cells.astype(object).map(cell_text).astype("str")
    missing = PANDAS_MISSING if sheet.padded else [""]
    return columns | {name: cells.mask(cells.isin(missing)) for name, cells in sheet.untrimmed(texts).items()}


def _if_plain(cells: pd.Series, deciding: np.ndarray) -> pd.Series:
    """A short cut for most columns. Among whole training numbers, another row's `5.123` needs a closer look."""
    values = numbers.all_plain(cells, MISSING)
    if values is None:
        return cells
    fractions = np.floor(values) < values
    return pd.Series(values, cells.index) if fractions[deciding].any() == fractions.any() else cells


def _hidden_numbers(name: str, form: Format, texts: pd.Series) -> Iterator[Problem]:
    """Why a column that seems to hold measurements is read as categories or words."""
    kind = "categories" if form.kind == "category" else "words"
    if texts.str.match(r"""\[?"?\{\s*['"].+['"]\s*:""").mean() > 0.5:
        what = f"The cells hold objects, which are read as {kind}."
        yield Problem(name, what, "Give each of their values a column, or save the table as JSON Lines.")
    numeric = ~np.isnan(numbers.under(form.readings(texts), form.mark))
    if numeric.sum() > max(10, len(texts) / 2) and not numeric.all():
        what = f"Most cells are numbers, but they are read as {kind} because of {listing(texts[~numeric], 5)}."
        yield Problem(name, what, "If they are measurements, declare those words with --missing COLUMN=VALUE.")


def _open_questions(name: str, form: Format, cells: pd.Series, table: Table, ordered: bool) -> Iterator[Problem]:
    """What the training cells of a column do not settle. `ordered` says that the order in dates is known."""
    if cells.dtype.kind != "O":
        return
    texts = pd.Series(known_text(cells).dropna().unique(), dtype="str")
    if form.kind not in ("number", "date"):
        yield from _hidden_numbers(name, form, texts.iloc[:1000])
        return
    if form.kind == "date":
        if not ordered and (either := dates.in_either_order(texts.tolist())):
            read, other = ("day", "month") if form.day_first else ("month", "day")
            what = f"Dates such as '{either[0]}' are ambiguous, and are read with the {read} first."
            yield Problem(name, what, f"If the {other} comes first, add --set table.date_order={other}-first.")
        return
    if len(limits := texts[texts.str.contains(numbers.LIMIT)]):
        what = f"Cells such as '{limits.iloc[0]}' are read as their limit."
        yield Problem(name, what, "If another value suits them better, write that.")
    if table.mark or numbers.decimal_mark(form.readings(texts)):
        return
    if table.sheet.delimiter == ";" and len(unsure := texts[texts.str.contains(".", regex=False)]):
        what = f"The point of '{unsure.iloc[0]}' could mark decimals or thousands, and is read as a decimal point."
        yield Problem(name, what, "If it marks thousands, save the file without thousands marks.")
    if len(unsure := texts[texts.str.fullmatch(r"\D*[1-9]\d{0,2},\d{3}\D*")]):
        raise UsageError(
            f"In column '{name}' of {table.columns.where}, the comma of '{unsure.iloc[0]}' could mark decimals or "
            "thousands. Write the column with decimal points and no thousands marks."
        )


def _read(name: str, form: Format, cells: pd.Series, problems: list[Problem]) -> pd.Series:
    read = form.read(cells)
    if form.kind in ("number", "date"):
        problems += [Problem(name, *doubt) for doubt in doubts(form, cells, read)]
    return read


def read_features(table: Table) -> tuple[pd.DataFrame, list[Problem], dict[str, Any]]:
    """The columns that are not taken, what was wrong with them, and the index's `extras`."""
    if not (names := table.columns.features()):
        where = table.columns.where
        raise UsageError(f"{where} has no column left to learn from. Add features, or a column 'text' or 'path'.")
    given = dict(_single_cells(table.columns.frame[names], table.columns.where))
    if not table.trained.any():
        if table.settings.method == WRAPPED:
            columns = _as_pandas_reads(given, table.sheet)
        else:
            columns = {name: _undecided(cells) for name, cells in given.items()}
        # Rows from Python or a request may have several writers, so only a file shows an order.
        orders = dict(_orders(columns)) if table.sheet.delimiter else {}
        return pd.DataFrame(columns), [], {"decimal_mark": table.mark, "day_first": orders}
    columns, formats, deciding = {}, {}, table.deciding
    problems: list[Problem] = []
    if table.mark == ".":
        given = {name: _if_plain(cells, deciding) for name, cells in given.items()}
    day_first = _day_first(table, given)
    spelling = {"mark": table.mark or ".", "day_first": table.mark == "," if day_first is None else day_first}
    for name, cells in given.items():
        form = decide(name, cells[deciding], table.settings, **spelling)
        problems += _open_questions(name, form, cells[deciding], table, day_first is not None)
        columns[name], formats[name] = _read(name, form, cells, problems), asdict(form)
    return pd.DataFrame(columns), problems, {"formats": formats}


def _orders(columns: Mapping[str, pd.Series]) -> Iterator[tuple[str, bool]]:
    """Whether the day comes first, in each column of dates that shows it."""
    for name, cells in columns.items():
        texts = cells[cells != ""].dropna().str.strip() if cells.dtype == "str" else cells.iloc[:0]
        if dates.look_like_dates(texts) and (shown := dates.day_comes_first(texts.unique())) is not None:
            yield name, shown


def _day_first(table: Table, columns: Mapping[str, pd.Series]) -> bool | None:
    """As declared, or as any column of dates shows."""
    if order := _date_order(table.settings):
        return order == "day-first"
    deciding = table.deciding
    texts = {name: cells[deciding] for name, cells in columns.items() if cells.dtype == "str"}
    return next((shown for _, shown in _orders(texts)), None)


def most_categories(train: Index) -> int:
    """How many categories of a column fit into memory. Each becomes an input, which some learners hold for all rows."""
    formats = train.extras.get("formats", {})
    names = [name for name in train.inputs if formats.get(name, {}).get("kind") == "category"]
    many = sum(int((train.inputs[name].value_counts() >= FEWEST_SAMPLES).sum()) > _FEW_CATEGORIES for name in names)
    return max(_FEW_CATEGORIES, _ONE_HOT_CELLS // (len(train) * max(many, 1)))


def format_of(index: Index, name: str, settings: Settings) -> Format:
    """As the reader decided it. Vectors given in Python went through no reader."""
    saved = index.extras.get("formats", {}).get(name)
    return Format(**saved) if saved else decide(name, index.inputs[name], settings)


def align_features(parts: Sequence[Index], deciding: Sequence[bool]) -> list[Index]:
    """Give several tables the columns and the formats of those that are trained on."""
    chosen = [part for part, decides in zip(parts, deciding, strict=True) if decides] or parts
    formats: dict[str, Format | None] = {}
    spelled: dict[str, str] = {}
    for part in chosen:
        for own in part.inputs:
            name = own if own in formats else spelled.setdefault(fold(own), own)
            form = None if "decimal_mark" in part.extras else format_of(part, own, Settings())
            formats[name] = _common(formats.get(name), form)
    extras: dict[str, Any] = {"formats": {name: asdict(form) for name, form in formats.items() if form}}
    if not extras["formats"]:
        extras = {"decimal_mark": "," if all(part.extras.get("decimal_mark") == "," for part in parts) else ""}
        orders = {pair for part in parts for pair in part.extras.get("day_first", {}).items()}
        extras["day_first"] = {name: order for name, order in sorted(orders) if (name, not order) not in orders}
    return [_conform(part, formats, extras) for part in parts]


def _common(first: Format | None, second: Format | None) -> Format | None:
    """An empty column decides nothing, and two kinds meet as strings."""
    if first is None or (second and first.kind == "number" and first.low is None):
        return second
    if second is None or first.kind == second.kind or (second.kind == "number" and second.low is None):
        return first
    return Format("category")


def _conform(part: Index, formats: dict[str, Format | None], extras: dict[str, Any]) -> Index:
    own = {fold(name): name for name in part.inputs}
    found = {name: name if name in part.inputs else own.get(fold(name)) for name in formats}
    columns, where = {}, listing(part.domains) or part.layout
    problems: list[Problem] = []
    for name, form in formats.items():
        cells = part.inputs[found[name]] if found[name] else pd.Series(np.nan, index=part.inputs.index)
        order = part.extras.get("day_first", {}).get(found[name])
        columns[name] = _read(name, form.in_order(order), cells, problems) if form else cells
    if absent := [name for name in found if not found[name]]:
        what = f"These columns are not there, and are read as missing: {listing(absent)}."
        problems.append(Problem(where, what, "Add them, or use --ignore-columns."))
    if extra := sorted(set(part.inputs) - set(found.values())):
        what = f"These columns are not used, since the labeled data lacks them: {listing(extra)}."
        problems.append(Problem(where, what, "If one is a labeled column under another name, rename it."))
    kept = {key: value for key, value in part.extras.items() if key not in ("formats", "decimal_mark", "day_first")}
    return replace(part, inputs=pd.DataFrame(columns), problems=(*part.problems, *problems), extras=kept | extras)
