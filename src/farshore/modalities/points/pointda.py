"""HDF5 files of many clouds, and the poses of the PointDA-10 benchmark."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from farshore.data.benchmarks import list_entries
from farshore.data.index import Index, Problem
from farshore.data.items import cause
from farshore.data.parts import join, suffix
from farshore.data.registry import layout_of
from farshore.data.tree import Tree
from farshore.errors import UsageError
from farshore.modalities.points.clouds import HDF5

POINTDA_CLASSES = ("bathtub", "bed", "bookshelf", "cabinet", "chair", "lamp", "monitor", "plant", "sofa", "table")


def _is_called(name: str, domain: str, tree: Tree) -> bool:
    return name in f"{domain} {tree.root.name}".casefold()


def is_packed(tree: Tree) -> bool:
    """Whether a domain is HDF5 files of many clouds, listed as PointDA-10 lists ScanNet's."""
    return any((tree.root / f"{split}_files.txt").is_file() for split in ("train", "test")) and any(
        suffix(file[-1]) in HDF5 for file in tree.files
    )


def read_hdf5(path: Path, name: str, classes: list[str] | None = None, **meta: Any) -> Index:
    """One sample for each cloud of a file with `data` (N, P, 3+) and, if it has them, `label`."""
    import h5py

    build = layout_of("points").build
    try:
        with h5py.File(path, "r", locking=False) as file:
            if "data" not in file or file["data"].ndim != 3:
                return build({"source": [str(path)]}, name=[name], **meta)
            count = len(file["data"])
            numbers = np.asarray(file["label"]).reshape(count).astype(int) if "label" in file else [-1] * count
    except (OSError, ValueError, TypeError, AttributeError) as error:
        problem = Problem(name, f"Cannot read it: {cause(error)}.", "Replace or remove it.", fatal=True)
        return build({"source": [str(path)]}, "", [problem], name=[name], **meta)
    named = dict(enumerate(classes or ()))
    labels = [named.get(number, str(number)) if number >= 0 else "" for number in numbers]
    inputs = {"source": [str(path)] * count, "row": range(count)}
    return build(inputs, name=[f"{name}:{row}" for row in range(count)], label=labels, **meta)


def read_packed(tree: Tree, domain: str, place: str, classes: list[str] | None, encoding: str | None) -> Index:
    """The lists give paths on their authors' disks, so only the file names count."""
    classes = classes or (list(POINTDA_CLASSES) if _is_called("scannet", domain, tree) else None)
    files = {file[-1]: file for file in tree.files}
    parts = []
    for split in ("train", "test"):
        path = tree.root / f"{split}_files.txt"
        for entry in list_entries(path, encoding) if path.is_file() else ():
            name = entry.rpartition("/")[2]
            file = files.get(name, (name,))
            parts.append(read_hdf5(Path(tree.path(file)), tree.name(file), classes, domain=domain, split=split))
    if not parts:
        raise UsageError(f"The lists in {tree.root} are empty. Name one HDF5 file on each line.")
    return replace(join(parts), layout=f"{place}{{train,test}}_files.txt")


def with_published_poses(index: Index, domain: str, tree: Tree) -> Index:
    """The turn of `points.pointda_poses`. The published scores rest on it, though it tells plants from all else."""
    if _is_called("scannet", domain, tree):
        return replace(index, inputs=index.inputs.assign(turn=True), layout=f"{index.layout} (turned upright)")
    if not _is_called("shapenet", domain, tree):
        return index
    what = "As in PointDA-10's protocol, all clouds but plants are turned, so a cloud's pose depends on its label."
    note = Problem(domain, what, "Set points.pointda_poses=false for a score that new clouds can reach.")
    inputs = index.inputs.assign(turn=index.meta["label"] != "plant")
    return replace(index, inputs=inputs, layout=f"{index.layout} (turned upright)", problems=(*index.problems, note))
