"""The files below a folder, without what operating systems and tools leave there."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from farshore.data.encoding import printable
from farshore.data.parts import suffix
from farshore.errors import UsageError

File = tuple[str, ...]
"""The parts of a path below a folder."""

_LITTER = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|@eaDir|@Recycle|@Recently-Snapshot|#recycle|#snapshot|~snapshot|\$RECYCLE\.BIN"
    r"|System Volume Information|lost\+found|Thumbs\.db|desktop\.ini|Icon\r|.*Zone\.Identifier"
    r"|(readme|licen[cs]e|copying)\.(txt|md)|readme|licen[cs]e|readme([-_. ].*)?\.txt|classes\.txt",
    re.IGNORECASE | re.DOTALL,
)


def _walk(folder: str, above: File, ancestors: frozenset[str]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if any(os.path.join(ancestor, "").startswith(os.path.join(real, "")) for ancestor in ancestors):
        return  # A link back to a folder that holds it.
    try:
        with os.scandir(folder) as listed:
            entries = sorted(listed, key=lambda entry: entry.name)
    except OSError as error:
        raise UsageError(f"Cannot list {printable(folder)}: {error.strerror}. Check its permissions.") from None
    if above and {"config.yaml", "preprocess"} <= {entry.name for entry in entries}:
        return  # A run that was saved among the data.
    for entry in entries:
        if _LITTER.fullmatch(entry.name):
            continue
        if not entry.is_symlink():
            is_folder, is_file = entry.is_dir(), entry.is_file()
        else:  # A broken link is kept, so that it is reported.
            is_folder, is_file = os.path.isdir(entry), os.path.isfile(entry) or not os.path.exists(entry)
        if is_folder:
            yield from _walk(entry.path, (*above, entry.name), ancestors | {real})
        elif is_file:
            yield (*above, entry.name)


@dataclass(frozen=True)
class Tree:
    """Files below `root`, sorted. `prefix` starts the name of each."""

    root: Path
    files: tuple[File, ...]
    prefix: str = ""

    @classmethod
    def scan(cls, root: Path, prefix: str = "") -> "Tree":
        return cls(root, tuple(_walk(os.fspath(root), (), frozenset())), prefix)

    def path(self, file: File) -> str:
        return os.path.join(self.root, *file)

    def name(self, file: File) -> str:
        return printable(self.prefix + "/".join(file))

    def keep(self, files: Iterable[File]) -> "Tree":
        return replace(self, files=tuple(files))

    def with_suffixes(self, suffixes: Collection[str]) -> "Tree":
        return self.keep(file for file in self.files if suffix(file[-1]) in suffixes)

    def folders(self) -> dict[str, "Tree"]:
        """The folders at the top that hold files."""
        below: dict[str, list[File]] = {}
        for file in self.files:
            if len(file) > 1:
                below.setdefault(file[0], []).append(file[1:])
        return {name: Tree(self.root / name, tuple(files), f"{self.prefix}{name}/") for name, files in below.items()}
