"""The files below a folder, without what operating systems and tools leave there."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from farshore.data.clouds import HDF5, is_point
from farshore.data.encoding import open_text, printable
from farshore.data.parts import suffix
from farshore.errors import UsageError

File = tuple[str, ...]
"""The parts of a path below a folder."""

IMAGES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".jp2", ".avif", ".heic", ".heif"),
)
"""HEIC cannot be decoded, but is listed so that such photos are named and not passed over."""
SUFFIXES = {
    "image": IMAGES,
    "segmentation": IMAGES,
    "points": (".npy", ".npz", ".xyz", ".pts", ".ply", ".off", ".obj", ".las", *HDF5, ".txt"),
    "text": (".txt",),
    "sparse": (".svmlight", ".libsvm", ".svm"),
    "table": (".csv", ".tsv", ".tab", ".jsonl", ".ndjson", ".parquet", ".pq", ".xlsx", ".xlsm"),
}
_LITTER = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|@eaDir|@Recycle|@Recently-Snapshot|#recycle|#snapshot|~snapshot|\$RECYCLE\.BIN"
    r"|System Volume Information|lost\+found|Thumbs\.db|desktop\.ini|Icon\r|.*Zone\.Identifier"
    r"|(readme|licen[cs]e|copying)\.(txt|md)|readme([-_. ].*)?\.txt|classes\.txt",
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

    def of(self, modality: str) -> "Tree":
        """Only the files of this kind."""
        files = [file for file in self.files if suffix(file[-1]) in SUFFIXES[modality]]
        if modality == "points" and not _holds_points(self.of("text")):
            files = [file for file in files if suffix(file[-1]) != ".txt"]
        return self.keep(files)

    def folders(self) -> dict[str, "Tree"]:
        """The folders at the top that hold files."""
        below: dict[str, list[File]] = {}
        for file in self.files:
            if len(file) > 1:
                below.setdefault(file[0], []).append(file[1:])
        return {name: Tree(self.root / name, tuple(files), f"{self.prefix}{name}/") for name, files in below.items()}

    def modality(self) -> str | None:
        """The kind that most files are. Text files and tables also come as notes beside samples, so count less."""
        weights = {"image": 1.0, "points": 1.1, "sparse": 1.0, "text": 0.4, "table": 0.45}
        counts = Counter({kind: weight * len(self.of(kind).files) for kind, weight in weights.items()})
        ((kind, count),) = counts.most_common(1)
        return kind if count else None


def _holds_points(texts: Tree) -> bool:
    """Whether most of a few text files are rows of coordinates, and stand beside no image, as YOLO's boxes do."""
    votes = []
    for file in texts.files[:: max(1, len(texts.files) // 9)]:
        path = Path(texts.path(file))
        try:
            with open_text(path) as opened:
                lines = [line for line in opened.read(2000).splitlines()[:5] if line.strip()]
        except UsageError:
            continue
        beside = any(path.with_suffix(ending).exists() for ending in IMAGES)
        votes.append(not beside and 2 * sum(map(is_point, lines)) >= len(lines) > 0)
    return 2 * sum(votes) > len(votes)
