"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from farshore.data.index import Index
from farshore.modalities.export_input import ExportInput, Input, with_sources
from farshore.modalities.image.export import Pixels, meaning, pictures
from farshore.modalities.image.layout import ImageLayout
from farshore.modalities.image.reader import rendered
from farshore.modalities.segmentation import example

_CHECKED_SIDE = 256


def export_input(modality: Any, _: Path) -> ExportInput:
    about = {"tile": modality.tile, "longest_side": modality.options.longest_side, "reader": asdict(modality.reader)}
    most = min(about["tile"], about["longest_side"] or _CHECKED_SIDE, _CHECKED_SIDE)

    def trim(index: Index) -> Index:
        images = [np.asarray(modality.reader.read(source)) for source in index.inputs["source"]]
        height, width = (min(most, *(each.shape[axis] for each in images)) for axis in (0, 1))
        return with_sources(index, [rendered(each[:height, :width]) for each in images])

    return ExportInput(
        Pixels(None),
        [Input("images", ("height", "width", 3), f"{meaning(modality)} The output has the same height and width.")],
        example,
        about,
        lambda index: example.prepare(
            [np.asarray(modality.reader.read(each)) for each in index.inputs["source"]], about
        ),
        # Neither square nor whole patches: a trace would keep the shortcuts that models take for those.
        lambda generator, count, size: pictures(generator, count, 61 + 6 * size, 75 + 8 * size),
        trim,
        sizes=("tile",),
        suffixes=ImageLayout.suffixes,
        restrict=modality.without_unseen,
    )
