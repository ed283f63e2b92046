"""The one table that every layout is read into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

Rows = np.ndarray | Sequence[int] | slice


@dataclass(frozen=True)
class Problem:
    """Something wrong with the data, and what to do about it."""

    where: str
    """A sample's `name`, a column, a class or a domain."""
    what: str
    fix: str
    fatal: bool = False
    """The sample called `where` cannot be read: training stops, or goes on without it under `--skip-bad`."""

    @classmethod
    def unreadable(cls, where: str, message: str) -> "Problem":
        """From an error's message, whose last sentence is the next step."""
        what, stop, fix = message.rpartition(". ")
        return cls(where, f"{what}.", fix, True) if stop else cls(where, message, "Replace or remove it.", True)


@dataclass(frozen=True)
class Index:
    """Samples, one a row, in two frames of equal length whose row labels mean nothing.

    `meta` has these string columns:

    - `name`: what users call the sample: its path below DATA, its ID, or `file.csv:12`
    - `domain`
    - `label`: the class name, tags joined by `;` or a number; `"mask"` beside a mask; `""` without one
    - `split`: `"train"`, `"validation"`, `"test"`, or `""` where no split is shipped
    - `group`: samples that share a group stay on one side of the validation split; `""` is no group

    `inputs` holds the content, or says where it is, in the columns that the data type's `Layout` describes.
    """

    modality: str
    meta: pd.DataFrame
    inputs: pd.DataFrame
    layout: str = ""
    """One line that tells users how their files were understood."""
    extras: dict[str, Any] = field(default_factory=dict)
    """Facts of the layout that JSON can hold, such as a segmentation set's `classes`."""
    problems: tuple[Problem, ...] = ()
    """Found while reading."""
    target: str = "class"
    """The target type of its labels."""

    def __len__(self) -> int:
        return len(self.meta)

    def take(self, rows: Rows) -> "Index":
        """The samples at these positions, or where a boolean array is true."""
        return replace(self, meta=self.meta.iloc[rows], inputs=self.inputs.iloc[rows])

    def with_inputs(self, columns: Mapping[str, Any]) -> "Index":
        """The same samples with other content in these columns, each given as one value for each sample."""
        changed = {
            name: pd.Series(cells if isinstance(cells, np.ndarray) else np.fromiter(cells, object), self.inputs.index)
            for name, cells in columns.items()
        }
        inputs = pd.DataFrame({name: cells.array for name, cells in (dict(self.inputs.items()) | changed).items()})
        return replace(self.without_keys(), inputs=inputs)

    def without_keys(self) -> "Index":
        """Without the hashes of the content, by which the feature cache finds a sample."""
        return replace(self, meta=self.meta.drop(columns="key", errors="ignore"))

    def joined(self, other: "Index") -> "Index":
        return replace(self, meta=pd.concat([self.meta, other.meta]), inputs=pd.concat([self.inputs, other.inputs]))

    @property
    def domains(self) -> list[str]:
        """In order of first appearance."""
        return list(self.meta["domain"].unique())

    @property
    def has_label(self) -> np.ndarray:
        return (self.meta["label"] != "").to_numpy()

    def of(self, domain: str) -> "Index":
        return self.take((self.meta["domain"] == domain).to_numpy())


@dataclass(frozen=True)
class Roles:
    """The samples of one run. `meta` has one more column here: `key`, a hash of the sample's content."""

    train: Index
    validation: Index
    unlabeled: Index
    """Without labels, names or groups; by domain, and inside a domain sorted by `key`."""
    test: Index
    labeled_domains: tuple[str, ...]
    unlabeled_domains: tuple[str, ...]
    test_domains: tuple[str, ...]


def random_rows(total: int, most: int) -> np.ndarray:
    """All positions, or a fixed random choice of them, in order."""
    return np.sort(np.random.default_rng(0).choice(total, most, replace=False)) if total > most else np.arange(total)
