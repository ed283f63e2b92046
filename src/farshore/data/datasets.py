"""PyTorch-style data sets and samples in memory."""

from collections.abc import Sequence
from typing import Any

from farshore.data.columns import cell_text
from farshore.data.index import Index
from farshore.data.items import DatasetItem, as_array, split_item
from farshore.data.layout import Layout
from farshore.data.registry import best_layout, layout_of
from farshore.errors import UsageError
from farshore.settings import Settings


def _detect(value: Any, where: str) -> Layout:
    if layout := best_layout(lambda each: each.score_value(value)):
        return layout
    raise UsageError(f"{where} is a {type(value).__name__}. Give an image, a string, a vector or points (P, 3).")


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


def read_dataset(dataset: Any, domain: str, settings: Settings) -> Index:
    """The samples of a lazy data type stay in the data set until they are needed."""
    if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__") and len(dataset)):
        raise UsageError(f"The domain '{domain}' is empty or has no length. Give a Dataset with items and a length.")
    names = [f"{domain}:{position}" for position in range(len(dataset))]
    layout = layout_of(settings.modality) if settings.modality else _detect(split_item(dataset[0])[0], names[0])
    if layout.target:
        raise UsageError(f"{layout.name.capitalize()} reads folders, not Datasets. Save the samples in folders.")
    lazy, unlabeled = layout.lazy, domain in settings.unlabeled and domain not in settings.labeled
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
    inputs, problems = layout.from_values(values, names, settings)
    return layout.build(inputs, "Datasets", problems, name=names, domain=domain, label=labels)
