"""Sparse features in the svmlight format."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from farshore.data.encoding import open_text
from farshore.data.index import Index, Problem
from farshore.data.limits import MAX_ROW_CHARACTERS, MAX_SPARSE_WIDTH
from farshore.data.parts import build
from farshore.errors import UsageError

_QUERY = re.compile(r"\bqid:\S+")
_NOTHING = (np.empty(0, np.int32), np.empty(0, np.float32))


def parse_features(cells: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Sorted indices and their values, without zeros."""
    try:
        pairs = np.array([(int(index), float(value)) for index, _, value in (cell.partition(":") for cell in cells)])
    except ValueError:
        raise ValueError("The line is not `label index:value index:value ...`.") from None
    indices, values = pairs.reshape(-1, 2).T
    if not ((indices >= 0) & (indices < MAX_SPARSE_WIDTH)).all():
        raise ValueError(f"An index is negative, or past the limit of {MAX_SPARSE_WIDTH:,} features.")
    if not (np.abs(values) <= np.finfo(np.float32).max).all():
        raise ValueError("A value is not a finite number.")
    indices, first = np.unique(indices.astype(np.int32), return_index=True)
    if len(indices) < len(values):
        raise ValueError("An index occurs twice.")
    values = values[first].astype(np.float32)
    return indices[values != 0], values[values != 0]


def sample_lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str, list[str]]]:
    """The number of each line that holds a sample, its label or `""`, and its `index:value` cells."""
    for number, line in enumerate(open_text(path, encoding=encoding), 1):
        if len(line) > MAX_ROW_CHARACTERS:
            raise UsageError(f"{path}:{number} is past the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it.")
        if cells := _QUERY.sub("", line.partition("#")[0]).split():
            yield (number, "", cells) if ":" in cells[0] else (number, cells[0], cells[1:])


def read_sparse(path: Path, name: str, domain: str = "", split: str = "", encoding: str | None = None) -> Index:
    """Indices are kept as written, so files agree whether they count from 0 or from 1."""
    names, labels, rows, problems = [], [], [], []
    for number, label, cells in sample_lines(path, encoding):
        names.append(f"{name}:{number}")
        labels.append(label)
        try:
            rows.append(parse_features(cells))
        except (ValueError, OverflowError) as error:
            rows.append(_NOTHING)
            problems.append(Problem(names[-1], str(error), "Mend or remove the line.", fatal=True))
    if not rows:
        raise UsageError(f"{path} has no samples. Write one `label index:value ...` on each line.")
    width = max((int(indices[-1]) + 1 for indices, _ in rows if len(indices)), default=0)
    inputs = dict(zip(("indices", "values"), zip(*rows, strict=True), strict=True))
    layout = "svmlight files"
    return build(
        "sparse", inputs, layout, problems, {"width": width}, name=names, domain=domain, label=labels, split=split
    )
