"""What the labels of an index mean, and one spelling for each."""

from collections.abc import Sequence
from dataclasses import replace

from farshore import targets
from farshore.data.columns import read_numbers
from farshore.data.index import Index, Problem
from farshore.data.names import match_classes, settle_classes
from farshore.data.registry import layout_of
from farshore.settings import Settings


def settle_labels(index: Index, settings: Settings, run_classes: Sequence[str] | None) -> Index:
    """Decide the target type by the labels that may be trained on, and write every label in its form."""
    text, domains = index.meta["label"], index.meta["domain"]
    trained = domains.isin(settings.labeled).to_numpy()
    if not trained.any():
        trained = ~domains.isin([*settings.unlabeled, *(settings.test or ())]).to_numpy()
    masks = bool((fixed := layout_of(index.modality).target) and targets.find(fixed).dense)
    labels = targets.Labels(text, read_numbers(text), trained, bool(index.extras.get("label_lists")), masks)
    target = targets.detect(labels, settings)
    text, notes = target.tidy(labels, settings, run_classes)
    problems = (*index.problems, *(Problem(settings.label_column or "label", *note) for note in notes))
    index = replace(index, meta=index.meta.assign(label=text), problems=problems, target=target.name)
    if target.dense or not target.has_classes:
        return index
    index = settle_classes(index, settings)
    return index if run_classes is None else match_classes(index, run_classes)
