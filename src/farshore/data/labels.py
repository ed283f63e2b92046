"""What the labels of an index mean, and one spelling for each."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from farshore import targets
from farshore.data.columns import read_numbers
from farshore.data.index import Index, Problem
from farshore.data.names import match_classes, settle_classes
from farshore.data.registry import layout_of
from farshore.errors import UsageError
from farshore.settings import Settings

_FEW_CLASSES, _MANY_CLASSES = 20, 50


def _refuse_measurements_as_classes(labels: targets.Labels, settings: Settings) -> None:
    """Many whole numbers may be prices or the IDs of classes. Only a balanced run of them from 0 or 1 is surely IDs."""
    if settings.target_type or settings.metric or settings.classes or settings.rename:
        return
    given = labels.numbers[labels.trained & (labels.text != "").to_numpy()]
    values, counts = np.unique(given[np.isfinite(given)], return_counts=True)
    if len(values) <= _FEW_CLASSES or counts.sum() < 0.9 * len(given):
        return
    span = np.ptp(values) + 1
    numbered = values[0] in (0, 1) and span == len(values) and 5 <= counts.min() >= 0.7 * counts.max()
    if span > 5 * len(values) or (len(values) > _MANY_CLASSES and not numbered):
        raise UsageError(
            f"The labels are {len(values):,} different whole numbers from {values[0]:.0f} to {values[-1]:.0f}, which "
            "is ambiguous. If they measure something, add --target-type number. If each names a class, add "
            "--target-type class."
        )


def settle_labels(index: Index, settings: Settings, run_classes: Sequence[str] | None) -> Index:
    """Decide the target type by the labels that may be trained on, and write every label in its form."""
    text, domains = index.meta["label"], index.meta["domain"]
    trained = domains.isin(settings.labeled).to_numpy()
    if not trained.any():
        trained = ~domains.isin([*settings.unlabeled, *(settings.test or ())]).to_numpy()
    masks = bool((fixed := layout_of(index.modality).target) and targets.find(fixed).dense)
    labels = targets.Labels(text, read_numbers(text), trained, bool(index.extras.get("label_lists")), masks)
    target = targets.detect(labels, settings)
    if target.has_classes and run_classes is None and "<class>" not in index.layout:
        _refuse_measurements_as_classes(labels, settings)
    text, notes = target.tidy(labels, settings, run_classes)
    problems = (*index.problems, *(Problem(settings.label_column or "label", *note) for note in notes))
    index = replace(index, meta=index.meta.assign(label=text), problems=problems, target=target.name)
    if target.dense or not target.has_classes:
        return index
    index = settle_classes(index, settings)
    return index if run_classes is None else match_classes(index, run_classes)
