"""What public benchmarks ship beside class folders: split lists, and PointDA-10's HDF5 files and poses."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from farshore.data.clouds import HDF5
from farshore.data.encoding import read_text
from farshore.data.index import Index, Problem
from farshore.data.items import cause
from farshore.data.limits import MAX_CLOUD_BYTES
from farshore.data.names import fold
from farshore.data.parts import SPLITS, build, join, suffix
from farshore.data.tree import Tree
from farshore.errors import UsageError, listing

POINTDA_CLASSES = ("bathtub", "bed", "bookshelf", "cabinet", "chair", "lamp", "monitor", "plant", "sofa", "table")
_LIST = re.compile(rf"(?:(.+)[-_])?({'|'.join(SPLITS)})(?:_kfold|_list|_split)?\.txt", re.IGNORECASE)


def _entries(path: Path) -> list[str]:
    """The paths of a list. The number after each is dropped: the folder names the class."""
    lines = (line.strip() for line in read_text(path, MAX_CLOUD_BYTES).splitlines())
    return [re.sub(r"\s+-?\d+$", "", line).replace("\\", "/").removeprefix("./") for line in lines if line]


def _listed_rows(path: Path, rows: dict[str, int]) -> tuple[list[int], list[str]]:
    """The rows that a list names, and its entries that are no sample."""
    found, missing = [], []
    for entry in dict.fromkeys(_entries(path)):
        parts = entry.split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        row = next((rows[tail] for tail in tails if tail in rows), None)
        if row is None:
            missing.append(entry)
        else:
            found.append(row)
    if not found:
        raise UsageError(f"No file listed in {path} is in the data ({listing(missing, 2)}). Check --splits and DATA.")
    return found, missing


def _split_domain(part: Index, lists: dict[str, Path]) -> list[Index]:
    domain, classes = part.domains[0], set(part.meta["label"].unique())
    rows = {name.removeprefix(f"{domain}/"): row for row, name in enumerate(part.meta["name"])}
    listed = {split: _listed_rows(lists[split], rows) for split in ("train", "validation", "test") if split in lists}
    sets = {split: {*found, *missing} for split, (found, missing) in listed.items()}
    if sets.get("test") == sets.get("train", set()) | sets.get("validation", set()):
        del listed["test"]
    parts = []
    for split, (found, missing) in listed.items():
        chosen = part.take(found)
        parts.append(replace(chosen, meta=chosen.meta.assign(split=split)))
        if missing:
            what, fix = f"{lists[split].name} lists it, but it is not there.", "Restore it, or remove its line."
            problems = [Problem(entry, what, fix, fatal=True) for entry in missing]
            labels = [name if (name := Path(entry).parent.name) in classes else "" for entry in missing]
            inputs = {"text": ""} if part.modality == "text" else {"source": ""}
            parts.append(
                build(part.modality, inputs, "", problems, name=missing, domain=domain, label=labels, split=split)
            )
    if left := len(part) - len({row for found, _ in listed.values() for row in found}):
        note = Problem(domain, f"{left:,} files are in no split list.", "List them to use them.")
        parts[0] = replace(parts[0], problems=(note,))
    return parts


def apply_lists(index: Index, folder: Path) -> Index:
    """Take each domain's splits from `<domain>_<split>.txt`. A test list of the whole domain adds no rows."""
    if index.modality in ("table", "sparse"):
        raise UsageError("--splits lists files. Give a table a column 'split', or name its files train and test.")
    if not folder.is_dir():
        raise UsageError(f"--splits {folder} is not a folder. Give the folder that holds the split lists.")
    lists: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and (match := _LIST.fullmatch(path.name)):
            lists.setdefault(fold(match[1] or index.domains[0]), {})[SPLITS[match[2].lower()]] = path
    if not any(fold(domain) in lists for domain in index.domains):
        raise UsageError(f"{folder} has no list for any domain. Name them like {index.domains[0]}_train.txt.")
    parts = []
    for domain in index.domains:
        part = replace(index.of(domain), problems=())
        parts += _split_domain(part, lists[fold(domain)]) if fold(domain) in lists else [part]
    split = join(parts)
    layout = f"{index.layout}, split by the lists in {folder}"
    return replace(split, layout=layout, problems=index.problems + split.problems)


def is_packed(tree: Tree) -> bool:
    """Whether a domain is HDF5 files of many clouds, listed as PointDA-10 lists ScanNet's."""
    return any((tree.root / f"{split}_files.txt").is_file() for split in ("train", "test")) and any(
        suffix(file[-1]) in HDF5 for file in tree.files
    )


def read_hdf5(path: Path, name: str, classes: list[str] | None = None, **meta: Any) -> Index:
    """One sample for each cloud of a file with `data` (N, P, 3+) and, if it has them, `label`."""
    import h5py

    try:
        with h5py.File(path, "r", locking=False) as file:
            if "data" not in file or file["data"].ndim != 3:
                return build("points", {"source": [str(path)]}, name=[name], **meta)
            count = len(file["data"])
            numbers = np.asarray(file["label"]).reshape(count).astype(int) if "label" in file else [-1] * count
    except (OSError, ValueError, TypeError, AttributeError) as error:
        problem = Problem(name, f"Cannot read it: {cause(error)}.", "Replace or remove it.", fatal=True)
        return build("points", {"source": [str(path)]}, problems=[problem], name=[name], **meta)
    named = dict(enumerate(classes or ()))
    labels = [named.get(number, str(number)) if number >= 0 else "" for number in numbers]
    inputs = {"source": [str(path)] * count, "row": range(count)}
    return build("points", inputs, name=[f"{name}:{row}" for row in range(count)], label=labels, **meta)


def read_packed(tree: Tree, domain: str, place: str, classes: list[str] | None) -> Index:
    """The lists give paths on their authors' disks, so only the file names count."""
    scannet = "scannet" in f"{domain} {tree.root.name}".casefold()
    classes = classes or (list(POINTDA_CLASSES) if scannet else None)
    files = {file[-1]: file for file in tree.files}
    parts = []
    for split in ("train", "test"):
        path = tree.root / f"{split}_files.txt"
        for entry in _entries(path) if path.is_file() else ():
            name = entry.rpartition("/")[2]
            file = files.get(name, (name,))
            parts.append(read_hdf5(Path(tree.path(file)), tree.name(file), classes, domain=domain, split=split))
    if not parts:
        raise UsageError(f"The lists in {tree.root} are empty. Name one HDF5 file on each line.")
    index = join(parts)
    layout = f"{place}{{train,test}}_files.txt" + " (PointDA-10's ScanNet, turned upright)" * scannet
    return replace(index, inputs=index.inputs.assign(turn=scannet), layout=layout)


def turn_shapenet(index: Index, tree: Tree) -> Index:
    """PointDA-10's protocol turns ShapeNet's clouds, except its plants."""
    labels = index.meta["label"]
    named = "shapenet" in (index.domains[0].casefold(), tree.root.name.casefold())
    if not (named and labels.isin(POINTDA_CLASSES).all() and (index.meta["split"] != "").all()):
        return index
    layout = f"{index.layout} (PointDA-10's ShapeNet, turned upright)"
    return replace(index, inputs=index.inputs.assign(turn=labels != "plant"), layout=layout)
