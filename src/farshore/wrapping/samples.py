"""Samples in the forms that other libraries take them in."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.wrapping.base import Feeding
from farshore.wrapping.tables import as_frame


def _frame(modality: Any, index: Index, feeding: Feeding) -> pd.DataFrame:
    return as_frame(index, feeding.columns, feeding.clean)


def _images(modality: Any, index: Index, feeding: Feeding) -> list[Image.Image]:
    images = [modality.reader.read(source) for source in index.inputs["source"]]
    if feeding.size:
        images = [image.resize(feeding.size[::-1], Image.Resampling.BILINEAR) for image in images]
    return [image.convert("L") for image in images] if feeding.grey else images


def _sparse_rows(modality: Any, index: Index, feeding: Feeding) -> sparse.csr_matrix:
    """Features past the model's width are dropped."""
    indices, values = (np.concatenate(index.inputs[name].tolist()) for name in ("indices", "values"))
    ends = np.cumsum([0, *map(len, index.inputs["indices"])])
    last = feeding.first_feature + (feeding.width or indices.max(initial=0) + 1)
    matrix = sparse.csr_matrix((values, indices, ends), (len(index), max(last, indices.max(initial=0) + 1)))
    return matrix[:, feeding.first_feature : last]


def _clouds(modality: Any, index: Index, feeding: Feeding) -> list[np.ndarray]:
    from farshore.modalities.points.clouds import read_cloud
    from farshore.modalities.points.findings import sources

    return [read_cloud(*source) for source in sources(index)]


def _sources(modality: Any, index: Index, feeding: Feeding) -> list[Any]:
    return index.inputs["source"].tolist()


@dataclass(frozen=True)
class Handover:
    """How the samples of one data type are handed over."""

    plain: Callable[[Any, Index, Feeding], Any] = _sources
    batch_size: int = 16
    light_backbone: str | None = None
    """One that needs no download, for a run that takes its features from the model."""
    other_encodings: tuple[dict[str, Any], ...] = ()
    """Options of the data type that give other features at little cost."""
    prefers_own_features: bool = True
    """False for images: a tuned network's features fail at a new site together with its answers."""


_HANDOVERS = {
    "table": Handover(_frame, 8192, None, ({"scaling": "log"},)),
    "sparse": Handover(_sparse_rows, 512),
    "text": Handover(lambda _, index, __: index.inputs["text"].fillna("").tolist(), 128, "counts"),
    "image": Handover(_images, 16, "convnet", prefers_own_features=False),
    "segmentation": Handover(_images, 1, "convnet"),
    "series": Handover(lambda modality, index, _: list(map(modality.schema.readings, index.inputs["source"])), 128),
    "audio": Handover(
        lambda _, index, feeding: [clip.read(feeding.rate) for clip in index.inputs["source"]], 16, "log-mel-statistics"
    ),
    "points": Handover(_clouds),
}


def handover(modality: str) -> Handover:
    """A plugin's data type hands over its sources as they are."""
    return _HANDOVERS.get(modality, Handover())


def arranged(samples: Any, feeding: Feeding) -> Iterator[tuple[np.ndarray, Any]]:
    """Plain samples as batches in the model's form, each with its positions. An array holds samples of one shape."""
    rows = np.arange(len(samples) if isinstance(samples, list) else samples.shape[0])
    if feeding.form == "plain":
        yield rows, samples
    elif sparse.issparse(samples):
        yield rows, samples.toarray()
    elif isinstance(samples, pd.DataFrame):
        numeric = all(dtype.kind in "fiub" for dtype in samples.dtypes)
        yield rows, samples.to_numpy(np.float64 if numeric else object)
    else:
        arrays, shapes = [_array(sample, feeding) for sample in samples], defaultdict(list)
        for row, array in enumerate(arrays):
            shapes[array.shape].append(row)
        for alike in shapes.values():
            yield np.array(alike), np.stack([arrays[row] for row in alike])


def _array(sample: Any, feeding: Feeding) -> np.ndarray:
    if isinstance(sample, Image.Image):
        pixels = np.atleast_3d(np.asarray(sample, np.float32)) / 255
        if {len(feeding.mean), len(feeding.std)} - {1, pixels.shape[2]}:
            raise UsageError(f"wrap.mean and wrap.std need one value, or one for each of {pixels.shape[2]} channels.")
        sample = (pixels - np.array(feeding.mean, np.float32)) / np.array(feeding.std, np.float32)
    array = np.asarray(sample)
    if feeding.form == "channels-first":
        return np.moveaxis(array, -1, 0) if array.ndim > 1 else array[None]
    return array.ravel() if feeding.form == "flat" else array
