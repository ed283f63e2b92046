"""Where point clouds are found."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from pydantic import TypeAdapter

from farshore.data.folders import read_class_list
from farshore.data.hashing import hash_bytes
from farshore.data.index import Index, Problem
from farshore.data.items import numeric_shape
from farshore.data.layout import Content, Layout
from farshore.data.parts import suffix
from farshore.data.registry import register
from farshore.data.tree import Tree
from farshore.modalities.image.layout import IMAGES, ImageLayout
from farshore.modalities.points import findings
from farshore.modalities.points.clouds import HDF5
from farshore.modalities.points.pointda import is_packed, read_hdf5, read_packed, with_published_poses
from farshore.modalities.points.text_clouds import holds_points
from farshore.settings import Settings

_ORDERED = Problem(
    "npy files",
    "They are read as point clouds, which have no order, but their rows look ordered in time.",
    "If they are recordings, add --modality series; --modality points ends this warning.",
)


def _holds_points(texts: Tree, settings: Settings) -> bool:
    """Whether most of a few text files are rows of coordinates, and stand beside no image, as YOLO's boxes do."""
    votes = []
    for file in texts.files[:: max(1, len(texts.files) // 9)]:
        path = Path(texts.path(file))
        beside = any(path.with_suffix(ending).exists() for ending in IMAGES)
        votes.append(not beside and holds_points(path, settings.encoding))
    return 2 * sum(votes) > len(votes)


def _option(settings: Settings, name: str) -> bool:
    return TypeAdapter(bool).validate_python(settings.options.get("points", {}).get(name, False))


@register
class PointsLayout(Layout):
    """`Index.inputs` has `source`, `row`, `turn` and `encoding`: see `read_cloud`."""

    name = "points"
    suffixes = (".npy", ".npz", ".xyz", ".pts", ".ply", ".off", ".obj", ".las", ".laz", ".pcd", *HDF5, ".txt")
    weight = 1.1
    packed_suffixes = HDF5
    companions = ("train_files.txt", "test_files.txt")
    file_columns = ImageLayout.file_columns
    optional_inputs: ClassVar[Mapping[str, Any]] = {"row": -1, "turn": False, "encoding": ""}

    def modality(self) -> type[Any]:
        from farshore.modalities.points.modality import Points

        return Points

    def toy(self) -> Any:
        from farshore.modalities.points.toy import TOY

        return TOY

    def select(self, tree: Tree, settings: Settings) -> Tree:
        with_texts = _holds_points(tree.with_suffixes((".txt",)), settings)
        return tree.with_suffixes([ending for ending in self.suffixes if with_texts or ending != ".txt"])

    def score_value(self, value: Any) -> float:
        shape = numeric_shape(value, "f")
        return 2.0 if len(shape) == 2 and 3 <= shape[1] <= 16 else super().score_value(value)

    def from_files(self, paths: Sequence[Any], names: Sequence[str], settings: Settings) -> Content:
        arrays = [path for path in paths if isinstance(path, str) and suffix(path) == ".npy"]
        doubtful = not settings.modality and findings.look_ordered_in_time(arrays)
        return {"source": paths, "encoding": settings.encoding or ""}, [_ORDERED] if doubtful else []

    def read_file(self, path: Path, name: str, settings: Settings, **meta: str) -> Index:
        classes = read_class_list(path.parent, settings.encoding)
        return replace(read_hdf5(path, name, classes, **meta), layout="HDF5 files")

    def holds_domains(self, tree: Tree, named: Collection[str], own_name: str) -> bool:
        if any(map(is_packed, (tree, *tree.folders().values()))):
            return not is_packed(tree)
        return super().holds_domains(tree, named, own_name)

    def read_domain(self, tree: Tree, domain: str, settings: Settings, place: str, above: Path) -> Index:
        if is_packed(tree):
            index = read_packed(tree, domain, place, read_class_list(tree.root, settings.encoding), settings.encoding)
        else:
            index = super().read_domain(tree, domain, settings, place, above)
        return with_published_poses(index, domain, tree) if _option(settings, "pointda_poses") else index

    def keys(self, index: Index) -> Sequence[str]:
        keys = super().keys(index)
        rows, turns = index.inputs.get("row", [-1] * len(keys)), index.inputs.get("turn", [False] * len(keys))
        return [
            hash_bytes(f"{key} {int(row)} {bool(turn)}".encode()) if row >= 0 or turn else key
            for key, row, turn in zip(keys, rows, turns, strict=True)
        ]

    def cautions(self, index: Index, settings: Settings) -> Iterable[Problem]:
        if not _option(settings, "keep_scale"):
            return
        trained = index.meta["domain"].isin(settings.labeled or index.domains[:1]).to_numpy()
        radii = findings.sizes(findings.some(index.take(trained)))["radius"]
        for domain in index.take(~trained).domains:
            if warning := findings.out_of_scale(index.of(domain), radii.min(), radii.max()):
                yield Problem(domain, warning, findings.SCALE_ADVICE)

    def describe(self, index: Index, settings: Settings) -> dict[str, str]:
        found = {"columns": "x, y and z, by name or else the first three; any others are not used"}
        for domain in index.domains:
            points, radii = (column for _, column in findings.sizes(findings.some(index.of(domain))).items())
            counts = f"{points.min():,.0f} to {points.max():,.0f} points"
            found[f"clouds of {domain}"] = f"{counts}, with a radius of {radii.min():.3g} to {radii.max():.3g}"
        return found
