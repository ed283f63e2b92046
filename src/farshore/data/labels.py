"""What the labels of an index mean, and one spelling for each."""

from collections.abc import Sequence

from farshore.data.index import Index
from farshore.data.names import match_classes, settle_classes
from farshore.settings import Settings


def settle_labels(index: Index, settings: Settings, run_classes: Sequence[str] | None) -> Index:
    index = settle_classes(index, settings)
    return index if run_classes is None or "mask" in index.inputs else match_classes(index, run_classes)
