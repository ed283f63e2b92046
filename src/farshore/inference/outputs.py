"""Where results may be written: never over an input or a file of the run."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from farshore.data.index import Index
from farshore.data.read import input_files
from farshore.errors import UsageError
from farshore.storage.folder import RunFolder


def check_out(out: Path, run: RunFolder, kind: str, folder: bool = False) -> None:
    if out.exists() and out.is_dir() != folder:
        raise UsageError(f"--out {out} must be {kind}, not a {'file' if folder else 'folder'}.")
    if any(out.resolve().is_relative_to(own.resolve()) for own in run.contents()):
        raise UsageError(f"--out {out} is part of the run. Choose another place.")


def check_not_input(out: Path, inputs: Sequence[Any], index: Index) -> None:
    """Inputs count whether they are named, found in a folder, or listed in a table."""
    if out.is_file() and any(os.path.isfile(path) and out.samefile(path) for path in _paths(out, inputs, index)):
        raise UsageError(f"--out {out} is one of the inputs. Choose another file.")


def _paths(out: Path, inputs: Sequence[Any], index: Index) -> Iterator[str]:
    for given in inputs:
        if isinstance(given, str | os.PathLike):
            yield (path := os.path.expanduser(given))
            if os.path.isdir(path) and out.resolve().is_relative_to(Path(path).resolve()):
                yield from input_files(path, index.modality)
    if index.modality != "table" and "source" in index.inputs:
        yield from (source for source in index.inputs["source"] if isinstance(source, str) and out.name in source)
