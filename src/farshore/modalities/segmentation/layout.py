"""Where images with masks are found."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from farshore.data.folders import read_class_list
from farshore.data.hashing import source_keys
from farshore.data.index import Index
from farshore.data.registry import register
from farshore.data.tables import Columns, Table
from farshore.data.tree import Tree
from farshore.modalities.image.layout import ImageLayout
from farshore.modalities.segmentation.masks import has_masks, is_one_domain, read_pairs, refuse_other_annotations
from farshore.modalities.segmentation.pairing import Pairing
from farshore.settings import Settings


@register
class SegmentationLayout(ImageLayout):
    """`Index.inputs` also has `mask`, a path or `""`, and `mask_ids`, the benchmark whose label ids it holds."""

    name = "segmentation"
    optional_inputs: ClassVar[Mapping[str, Any]] = {"mask": "", "mask_ids": ""}
    target = "mask"
    companions = ("dataset.json",)

    def modality(self) -> type[Any]:
        from farshore.modalities.segmentation.modality import Segmentation

        return Segmentation

    def toy(self) -> Any:
        from farshore.modalities.segmentation.toy import TOY

        return TOY

    def score_folder(self, tree: Tree, settings: Settings) -> float:
        """Just above the score of images, where they have masks."""
        images = self.select(tree, settings)
        if has_masks(images):
            return len(images.files) + 0.01
        refuse_other_annotations(images, tree)
        return 0.0

    def score_table(self, columns: Columns, settings: Settings) -> float:
        masks = columns.listing_files(ImageLayout.name, ["mask"], any_name=False)
        return 3.0 * bool(masks and columns.listing_files(ImageLayout.name, self.file_columns))

    def score_value(self, value: Any) -> float:
        return 0.0

    def from_table(self, table: Table) -> Index:
        column = table.file_column(ImageLayout.name, self.file_columns)
        inputs, meta = {"source": table.files(column)}, {}
        if mask := table.columns.find("mask"):
            inputs["mask"] = table.sources(mask)
            meta["label"] = pd.Series(["mask" if each else "" for each in inputs["mask"]])
        return table.index(self, inputs, f"files from '{column}'", **meta)

    def holds_domains(self, tree: Tree, named: Collection[str], own_name: str) -> bool:
        return not is_one_domain(tree, named)

    def read_domain(self, tree: Tree, domain: str, settings: Settings, place: str, above: Path) -> Index:
        classes = read_class_list(tree.root, settings.encoding) or read_class_list(above, settings.encoding)
        return read_pairs(tree, domain, place, classes, domain in settings.unlabeled)

    def select_inputs(self, tree: Tree, settings: Settings) -> Tree:
        files = self.select(tree, settings).files
        masks = set(Pairing(files).masks)
        return tree.keep(file for file in files if file not in masks)

    def decided(self, index: Index, settings: Settings) -> tuple[Any, list[str]]:
        modality, doubts = super().decided(index, settings)
        if index.has_label.any():
            doubts += modality.decide_legend(self.deciding(index.take(index.has_label), settings))
        return modality, doubts

    def target_keys(self, index: Index) -> Sequence[str]:
        return source_keys(index.inputs["mask"])
