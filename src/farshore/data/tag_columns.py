"""Labels that a table holds as a column of 0 and 1 for each tag or class."""

import numpy as np
import pandas as pd

from farshore.data.columns import MISSING, as_text
from farshore.data.headers import Columns
from farshore.data.schema import YES_OR_NO
from farshore.errors import UsageError, listing
from farshore.spelling import fold

_FLAGS = YES_OR_NO | {"1.0": 1.0, "0.0": 0.0, "1,0": 1.0, "0,0": 0.0, "x": 1.0}


def _flags(cells: pd.Series) -> np.ndarray | None:
    """With NaN for an empty cell."""
    texts = as_text(cells)
    flags = texts.str.lower().map(_FLAGS)
    return flags.to_numpy(np.float64) if (flags.notna() | texts.isin(MISSING)).all() else None


def named_tag_columns(columns: Columns, given: str | None) -> dict[str, str]:
    """Each tag's column, where `--label-column` lists several, or names an object such as `cats.a` and `cats.b`."""
    name = given or "label"
    if columns.find(name):
        return {}
    if nested := {own[len(name) + 1 :]: own for own in columns.left if fold(own).startswith(f"{fold(name)}.")}:
        return nested if all(_flags(columns.frame[own]) is not None for own in nested.values()) else {}
    listed = columns.among(name.split(",")) if "," in name else []
    return {own: own for own in listed} if len(listed) == name.count(",") + 1 else {}


def unnamed_tag_columns(columns: Columns, content: list[str]) -> dict[str, str]:
    """Beside the `content`, a file or a text, the table must hold nothing but two or more such columns and IDs."""
    others = [name for name in columns.features() if name not in content]
    tags = [name for name in others if _flags(columns.frame[name]) is not None and as_text(columns.frame[name]).any()]
    rest = (as_text(columns.frame[name]) for name in others if name not in tags)
    only_ids = all(
        cells.nunique() in (1, len(cells)) and not cells.str.fullmatch(r"-?\d*[.,]\d+").any() for cells in rest
    )
    return {name.removeprefix("cats."): name for name in tags} if len(tags) > 1 and only_ids else {}


def take_tags(columns: Columns, tags: dict[str, str]) -> pd.Series:
    """Each row's list of tags. It has no label if all its cells are empty, or if a column `Unlabeled` says so."""
    found = {tag: _flags(columns.frame[name]) for tag, name in tags.items()}
    if others := [tags[tag] for tag, flags in found.items() if flags is None]:
        what = (
            f"--label-column names several columns, but {listing(others)} in {columns.where} holds more than 0 and 1."
        )
        raise UsageError(f"{what} Name one column of labels, or a column of 0 and 1 for each tag.")
    for name in tags.values():
        columns.left.pop(name)
    flags = pd.DataFrame(found)
    marks = [tag for tag in flags if fold(tag) in ("unlabeled", "unlabelled")]
    labeled = flags.notna().any(axis=1) & ~(flags[marks] == 1).any(axis=1)
    names = np.array(list(flags))
    return pd.Series([names[row].tolist() for row in (flags == 1).to_numpy()], dtype=object).where(labeled, None)
