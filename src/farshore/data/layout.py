"""How the files, table rows and Python values of one data type become an `Index`. Nothing here imports PyTorch."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from farshore.data import folders
from farshore.data.hashing import source_keys
from farshore.data.index import Index, Problem
from farshore.data.parts import TABLES, build, suffix
from farshore.data.tree import Tree
from farshore.errors import UsageError
from farshore.settings import Settings

if TYPE_CHECKING:
    from farshore.data.tables import Columns, Table

Content = tuple[Mapping[str, Any] | pd.DataFrame, list[Problem]]
"""The columns of `Index.inputs`, and what was wrong while reading them."""


class Layout(ABC):
    """The defaults suit a data type with one file for each sample, in `<domain>/<class>/<file>`.

    They put each path, or each value given in Python, into the column `source`, for the `Modality` to decode.
    """

    name: ClassVar[str]
    """What `--modality` takes; the same as its `Modality`'s."""
    suffixes: ClassVar[tuple[str, ...]]
    """In lower case, with the dot."""
    weight: ClassVar[float] = 1.0
    """What one file counts in detection. Less than 1 for formats that also come as notes beside samples."""
    sample_per_file: ClassVar[bool] = True
    """If false, a file holds many samples, and is named `<domain>` or `<domain>_<split>`."""
    packed_suffixes: ClassVar[tuple[str, ...]] = ()
    """Of the files that `read_file` reads."""
    companions: ClassVar[tuple[str, ...]] = ()
    """The names of other files that it reads, such as lists of samples. Any further file is counted in a warning."""
    file_columns: ClassVar[tuple[str, ...]] = ("path", "file", "filename", "file_name", "filepath", "file_path")
    """The columns in which a table may list samples' files."""
    header_words: ClassVar[tuple[str, ...]] = ("path",)
    """Column names that help to find a table's header below a title."""
    optional_inputs: ClassVar[Mapping[str, Any]] = {}
    """Further columns of `Index.inputs`, each with the value of a sample that lacks it."""
    lazy: ClassVar[bool] = True
    """Whether samples are opened only when they are decoded, so that `Modality.check` must try each."""
    target: ClassVar[str | None] = None
    """The kind of target, if the data type fixes it and keeps it in `Index.inputs`."""
    equal_by_chance: ClassVar[bool] = False
    """Whether identical samples may rightly have different labels, as rows of a few columns may."""

    @abstractmethod
    def modality(self) -> type[Any]:
        """The `Modality` subclass. Import it here, so that reading data needs no PyTorch."""

    def toy(self) -> Any:
        """A `farshore.modalities.toy.Toy`, on which the contract tests run."""
        raise UsageError(f"The data type '{self.name}' has no toy data. Give its Layout a method `toy`.")

    # Detection. Without --modality, the data type with the highest score above 0 reads the data.

    def select(self, tree: Tree, settings: Settings) -> Tree:
        """The files of this data type. If it finds none, the folder's tables go to `from_table`."""
        return tree.with_suffixes(self.suffixes)

    def select_packed(self, tree: Tree, settings: Settings) -> Tree:
        """The files that go to `read_file` though their suffix is a table's or a sample's, as their content shows."""
        return tree.keep(())

    def score_folder(self, tree: Tree, settings: Settings) -> float:
        return self.weight * len(self.select(tree, settings).files)

    def score_table(self, columns: "Columns", settings: Settings) -> float:
        """About 2 for a column of its files, and 10 for a flag that only this data type has."""
        column = columns.listing_files(self.name, self.file_columns)
        return 0.0 if column is None else 2.1 if column == columns.find("path") else 2.0

    def score_value(self, value: Any) -> float:
        """For a Dataset's item or a table's cell; a path is a `Path`. Below 1 is a guess, which cells never follow."""
        if isinstance(value, Mapping):  # The Hugging Face hub stores a file as its bytes and its path.
            return 2.0 * (suffix(str(value.get("path"))) in self.suffixes)
        return float(isinstance(value, os.PathLike) and suffix(os.fspath(value)) in self.suffixes)

    # Reading.

    def build(self, inputs: Mapping[str, Any] | pd.DataFrame, *details: Any, **meta: Any) -> Index:
        """`parts.build` for this data type, with its `optional_inputs` filled in."""
        if not isinstance(inputs, pd.DataFrame):
            rows, inputs = pd.RangeIndex(len(meta["name"])), dict(inputs)
            for column, default in self.optional_inputs.items():
                dtype = object if default == "" else type(default)
                inputs[column] = pd.Series(inputs.get(column, default), rows, dtype)
        return build(self.name, inputs, *details, **meta)

    def from_files(self, paths: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        """One sample for each file. One that cannot be read keeps its row, and has a fatal problem under its name."""
        return {"source": paths}, []

    def from_values(self, values: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        """One sample for each value given in Python. Where `lazy`, a Dataset's values are `DatasetItem`s."""
        return {"source": values}, []

    def from_table(self, table: "Table") -> Index:
        """The samples of a table whose names, domains, labels, splits and groups are already taken."""
        column = table.file_column(self.name, self.file_columns)
        inputs, problems = self.from_files(table.files(column), list(table.names), table.settings)
        return table.index(self, inputs, f"files from '{column}'", problems)

    def read_file(self, path: Path, name: str, settings: Settings, **meta: str) -> Index:
        """A file of many samples that is no table. `meta` is the `domain` and `split` that its place shows."""
        raise UsageError(f"{path} is not {self.name} data. Give files that end in {', '.join(self.suffixes)}.")

    def holds_domains(self, tree: Tree, named: Collection[str], own_name: str) -> bool:
        """Whether the folders at the top are domains. `named` are the domains that have a role."""
        return folders.holds_domains(tree, named, own_name)

    def read_domain(self, tree: Tree, domain: str, settings: Settings, place: str, above: Path) -> Index:
        """One domain's folder, which lies in `above`. `place` starts the pattern that `Index.layout` shows."""
        files, meta, pattern = folders.class_folders(tree, domain)
        inputs, problems = self.from_files([tree.path(file) for file in files], meta["name"], settings)
        return self.build(inputs, place + pattern, problems, **meta)

    def align(self, parts: Sequence[Index], deciding: Sequence[bool]) -> list[Index]:
        """Make several files' samples agree before they are joined. The `deciding` parts are trained on."""
        return list(parts)

    def expand(self, index: Index, settings: Settings) -> Index:
        """The last step of reading, in training and in prediction: a sample may become several, such as windows."""
        return index

    # Inputs of a prediction.

    def is_path(self, value: Any) -> bool:
        return isinstance(value, str | os.PathLike)

    def is_sample_file(self, path: str, settings: Settings) -> bool:
        """Whether a file goes to `from_files`, and not to `from_table` or `read_file`."""
        return self.sample_per_file and suffix(path) not in TABLES + self.packed_suffixes

    def select_inputs(self, tree: Tree, settings: Settings) -> Tree:
        """The files of a folder to predict."""
        return self.select(tree, settings)

    def split_value(self, value: Any) -> Iterable[Any]:
        """The samples in one value given in Python, such as the rows of a matrix."""
        return [value]

    # What is known of samples without a model.

    def keys(self, index: Index) -> Sequence[str]:
        """A hash of each sample's content and of nothing else."""
        return source_keys(index.inputs["source"])

    def target_keys(self, index: Index) -> Sequence[str] | None:
        """The same for targets that are kept in `Index.inputs`."""
        return None

    def findings(self, index: Index) -> Iterable[Problem]:
        """What would make a score misleading or a model weak, though every sample can be read."""
        return ()

    def cautions(self, index: Index, settings: Settings) -> Iterable[Problem]:
        """For `check` alone: what `Modality.warnings` would say in a run with these settings."""
        return ()

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        """How the data is read, for `check`: one line for each column, band or range, under its name."""
        return {}
