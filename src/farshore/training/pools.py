"""Batches for the methods. The order of samples is a function of the seed and of how many were drawn."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

import torch
from torch import Tensor

from farshore.features.reader import move
from farshore.features.store import Store
from farshore.machine import derive_seed
from farshore.methods.context import Batch, Pool
from farshore.nn.tensors import concat, stack
from farshore.training.group import Group


@dataclass
class Feed:
    """What the pools of a run share."""

    group: Group
    batch_size: int
    seed: int
    evaluating: Callable[[], AbstractContextManager[None]] = nullcontext
    autocast: Callable[[], AbstractContextManager[object]] = nullcontext
    stage: int = 0
    drawn: dict[str, int] = field(default_factory=dict)
    """By pool, in this stage: all that a checkpoint needs to restore the order."""
    fetched: int = 0


class StorePool(Pool):
    def __init__(self, name: str, store: Store, feed: Feed, domain: int | None = None) -> None:
        """All of `store`, or one domain of it."""
        self.name, self._store, self._feed = name, store, feed
        self._id = f"{'labeled' if store.labeled else 'unlabeled'}/{domain}"
        self._domain_of = store.domain_numbers()
        self._rows = torch.arange(len(store)) if domain is None else (self._domain_of == domain).nonzero()[:, 0]
        self.labels = None if store.labels is None else store.labels[self._rows]
        self._parts = [self]
        if domain is None:
            self._parts = [StorePool(each, store, feed, number) for number, each in enumerate(store.index.domains)]
        self.domains = self._parts
        self._order: tuple[tuple[int, int], Tensor] | None = None

    def __len__(self) -> int:
        return len(self._rows)

    def draw(self, size: int | None = None) -> Batch:
        size = size or self._feed.batch_size
        if not self._store.labeled or len(self._parts) == 1:
            return self.fetch(self._next(size))
        count = len(self._parts)
        share, extra = divmod(max(size, 2 * count), count)
        first = self._advance(extra)  # The domains take turns at filling what does not divide evenly.
        sizes = [share + ((number - first) % count < extra) for number in range(count)]
        return self.fetch(torch.cat([part._rows[part._next(n)] for part, n in zip(self._parts, sizes, strict=True)]))

    def fetch(self, rows: Tensor, augment: bool = True) -> Batch:
        rows = rows.cpu()
        inside, reader = self._rows[rows], self._store.reader
        samples, targets = self._store.samples(inside), self._store.targets(inside)
        with torch.autocast(reader.device.type, enabled=False):  # Inputs are prepared in 32 bits, as for prediction.
            if augment:
                x, y = reader.augmented(samples, targets)
                self._feed.fetched += len(rows) * self._feed.group.size
            else:
                x, y = reader.inputs(samples), None if targets is None else stack(move(targets, reader.device))
                y = y if y is None or y.is_floating_point() else y.long()
        return Batch(x, y, self._domain_of[inside], rows)

    def sweep(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        store, group = self._store, self._feed.group
        parts = []
        with self._feed.evaluating(), torch.no_grad():
            for rows in store.chunks(group.share(self._rows)):
                inputs = store.reader.inputs(store.samples(rows))
                with self._feed.autocast():
                    part = function(inputs)
                parts.append(part.float() if part.is_floating_point() else part)
        if group.size > 1:
            parts = [part.to(group.device) for each in group.gather([part.cpu() for part in parts]) for part in each]
        return concat(parts) if parts[0].ndim > 1 else torch.cat(parts)

    def _advance(self, count: int) -> int:
        start = self._feed.drawn.get(self._id, 0)
        self._feed.drawn[self._id] = start + count
        return start

    def _next(self, size: int) -> Tensor:
        """This process's part of the next rows. Each epoch has its own shuffle, and a batch may span two."""
        if not len(self):
            raise ValueError("The run has no unlabeled samples. A method that draws them says so in its `needs`.")
        group = self._feed.group
        start = self._advance(size * group.size) + size * group.rank
        epochs = range(start // len(self), (start + size - 1) // len(self) + 1)
        return torch.cat(
            [
                self._shuffle(epoch)[max(start - epoch * len(self), 0) : start + size - epoch * len(self)]
                for epoch in epochs
            ]
        )

    def _shuffle(self, epoch: int) -> Tensor:
        key = (self._feed.stage, epoch)
        if self._order is None or self._order[0] != key:
            generator = torch.Generator().manual_seed(derive_seed(self._feed.seed, self._id, key))
            self._order = key, torch.randperm(len(self), generator=generator)
        return self._order[1]
