"""PyTorch-style data sets and samples in memory."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from farshore.data.folders import contents
from farshore.data.index import Index, Problem
from farshore.data.items import DatasetItem, as_array, split_item
from farshore.data.parts import build, suffix
from farshore.data.sheets import cell_text
from farshore.data.tree import SUFFIXES
from farshore.errors import UsageError


def _kind(x: Any, where: str) -> str:
    if isinstance(x, os.PathLike):
        return next((kind for kind in ("text", "points") if suffix(os.fspath(x)) in SUFFIXES[kind]), "image")
    if isinstance(x, str | bytes | Image.Image):
        return "text" if isinstance(x, str) else "image"
    values = as_array(x)
    if values.dtype.kind not in "fiub" or values.ndim not in (1, 2, 3):
        raise UsageError(f"{where} is a {type(x).__name__}. Give an image, a string, a vector or points (P, 3).")
    if values.ndim == 2 and values.dtype.kind == "f" and 3 <= values.shape[1] <= 16:
        return "points"
    return "table" if values.ndim == 1 else "image"


def _label(value: Any, classes: Sequence[Any] | None, where: str) -> str:
    if value is not None and not isinstance(value, str):
        values = as_array(value)
        if values.size != 1:
            raise UsageError(f"The label of {where} has the shape {values.shape}. Give one class number or name.")
        value = values.item()
        if classes is not None and isinstance(value, int | float) and value == value:
            if value >= len(classes):
                raise UsageError(f"The label {value} of {where} is past its {len(classes)} classes. Mend `classes`.")
            value = classes[int(value)] if value >= 0 else None
    return cell_text(value)


def from_values(values: Sequence[Any], modality: str, names: Sequence[str], layout: str = "", **meta: Any) -> Index:
    """Samples that are held as they are."""
    inputs: Any = {"source": values}
    problems: list[Problem] = []
    if modality == "text" and all(isinstance(value, os.PathLike) for value in values):
        inputs, problems = contents(modality, values, names)
    elif modality == "text":
        if (odd := next((row for row, value in enumerate(values) if not isinstance(value, str)), None)) is not None:
            raise UsageError(f"{names[odd]} is a {type(values[odd]).__name__}, not text. Give a string.")
        inputs = {"text": [value.strip().encode("utf-8", "replace").decode() for value in values]}
    elif modality == "table":
        try:
            rows = np.stack([as_array(value) for value in values]).astype(np.float64).reshape(len(values), -1)
        except (ValueError, TypeError):
            raise UsageError(f"The samples from {names[0]} on are not vectors of one length. Make them so.") from None
        inputs = pd.DataFrame(np.where(np.isfinite(rows), rows, np.nan)).rename(columns=str)
    elif modality == "sparse":
        raise UsageError(f"Sparse features are read from svmlight files, and {names[0]} is none. Give such a file.")
    return build(modality, inputs, layout, problems, name=names, **meta)


def read_dataset(dataset: Any, domain: str, modality: str | None, unlabeled: bool) -> Index:
    """Images and clouds stay in the data set until they are needed."""
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and len(dataset)):
        raise UsageError(f"The domain '{domain}' is empty or has no length. Give a Dataset with items and a length.")
    if modality == "segmentation":
        raise UsageError("Segmentation reads folders, not Datasets. Save the samples in images/ and masks/ folders.")
    names = [f"{domain}:{position}" for position in range(len(dataset))]
    modality = modality or _kind(split_item(dataset[0])[0], names[0])
    lazy = modality in ("image", "points")
    owner = dataset
    while not hasattr(owner, "classes") and hasattr(owner, "dataset"):  # A Subset.
        owner = owner.dataset
    classes = getattr(owner, "classes", None)
    listed = type(dataset).__name__ in ("ImageFolder", "DatasetFolder") and dataset.target_transform is None
    values, labels = [], []
    for position, name in enumerate(names):
        x, label = (None, dataset.targets[position]) if lazy and listed else split_item(dataset[position])
        values.append(DatasetItem(dataset, position) if lazy else x)
        try:
            labels.append(_label(label, classes, name))
        except UsageError:
            if not unlabeled:
                raise
            labels.append("")
    return from_values(values, modality, names, "Datasets", domain=domain, label=labels)
