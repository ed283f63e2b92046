"""Where point clouds are found."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from farshore.data.encoding import open_text
from farshore.data.folders import read_class_list
from farshore.data.hashing import hash_bytes
from farshore.data.index import Index
from farshore.data.items import numeric_shape
from farshore.data.layout import Layout
from farshore.data.registry import register
from farshore.data.tree import Tree
from farshore.errors import UsageError
from farshore.modalities.image.layout import IMAGES, ImageLayout
from farshore.modalities.points.clouds import HDF5, is_point
from farshore.modalities.points.pointda import is_packed, read_hdf5, read_packed, turn_shapenet
from farshore.settings import Settings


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


@register
class PointsLayout(Layout):
    """`Index.inputs` has `source`, `row` (of an HDF5 file; -1 otherwise) and `turn` (PointDA-10's rotation)."""

    name = "points"
    suffixes = (".npy", ".npz", ".xyz", ".pts", ".ply", ".off", ".obj", ".las", *HDF5, ".txt")
    weight = 1.1
    packed_suffixes = HDF5
    file_columns = ImageLayout.file_columns
    optional_inputs: ClassVar[Mapping[str, Any]] = {"row": -1, "turn": False}

    def modality(self) -> type[Any]:
        from farshore.modalities.points.modality import Points

        return Points

    def toy(self) -> Any:
        from farshore.modalities.points.toy import TOY

        return TOY

    def select(self, tree: Tree, settings: Settings) -> Tree:
        with_texts = _holds_points(tree.with_suffixes((".txt",)))
        return tree.with_suffixes([ending for ending in self.suffixes if with_texts or ending != ".txt"])

    def score_value(self, value: Any) -> float:
        shape = numeric_shape(value, "f")
        return 2.0 if len(shape) == 2 and 3 <= shape[1] <= 16 else super().score_value(value)

    def read_file(self, path: Path, name: str, settings: Settings, **meta: str) -> Index:
        return replace(read_hdf5(path, name, read_class_list(path.parent), **meta), layout="HDF5 files")

    def holds_domains(self, tree: Tree, named: Collection[str], own_name: str) -> bool:
        if any(map(is_packed, (tree, *tree.folders().values()))):
            return not is_packed(tree)
        return super().holds_domains(tree, named, own_name)

    def read_domain(self, tree: Tree, domain: str, settings: Settings, place: str, above: Path) -> Index:
        if is_packed(tree):
            return read_packed(tree, domain, place, read_class_list(tree.root))
        return turn_shapenet(super().read_domain(tree, domain, settings, place, above), tree)

    def keys(self, index: Index) -> Sequence[str]:
        keys = super().keys(index)
        rows, turns = index.inputs.get("row", [-1] * len(keys)), index.inputs.get("turn", [False] * len(keys))
        return [
            hash_bytes(f"{key} {int(row)} {bool(turn)}".encode()) if row >= 0 or turn else key
            for key, row, turn in zip(keys, rows, turns, strict=True)
        ]
