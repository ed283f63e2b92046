"""Measures the statistics of normalization layers again."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def new_statistics(layers: Iterable[Any], least_momentum: float = 0) -> Iterator[None]:
    """Layers in eval mode use each batch's statistics, and keep their mean from scratch, for each of their branches."""
    calls: Counter[tuple[Any, int]] = Counter()

    def weigh(layer: Any, _: Any) -> None:
        calls[key := (layer, getattr(layer, "branch", 0))] += 1
        layer.momentum = max(1 / calls[key], least_momentum)

    before = [(layer, layer.momentum, layer.register_forward_pre_hook(weigh)) for layer in layers]
    for layer, _, _ in before:
        layer.training = True  # Not train(): timm keeps dropout inside some of them.
    yield
    for layer, momentum, hook in before:
        layer.training, layer.momentum = False, momentum
        hook.remove()
