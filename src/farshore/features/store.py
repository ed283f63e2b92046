"""Random access to one role's samples: from memory where they fit, streamed where they do not."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from farshore.console import log, progress
from farshore.data.index import Index
from farshore.features.reader import Reader
from farshore.nn.tensors import Samples


class Store:
    def __init__(self, index: Index, reader: Reader, labeled: bool) -> None:
        self.index, self.reader, self.labeled = index, reader, labeled
        self.dense = reader.modality.target.dense
        self._samples: Samples | None = None
        self._targets = reader.modality.targets(index) if labeled and not self.dense else None

    def __len__(self) -> int:
        return len(self.index)

    @property
    def labels(self) -> Tensor | None:
        """Class numbers, where each sample has one."""
        has_classes = self.reader.modality.target.has_classes and not self.dense
        return self._targets if has_classes and isinstance(self._targets, Tensor) else None

    def load(self, title: str, budget: int) -> int:
        """Hold the samples in memory if they fit in `budget` bytes. Returns the bytes taken."""
        held: Tensor | dict[int, Tensor] = {}
        size = count = 0
        with progress(title, len(self)) as advance:
            for rows, samples in self.reader.stream(self.index):
                size += samples.nbytes if isinstance(samples, Tensor) else sum(each.nbytes for each in samples)
                count += len(rows)
                if size / count * len(self) * (2 if self.dense else 1) > budget:
                    log.info("%s: streaming, as they exceed FARSHORE_MEMORY_GB.", title)
                    return 0
                if count == len(rows) and isinstance(samples, Tensor):
                    held = samples.new_empty(len(self), *samples.shape[1:])
                if isinstance(held, Tensor) and isinstance(samples, Tensor) and held.shape[1:] == samples.shape[1:]:
                    held[torch.from_numpy(rows)] = samples
                else:
                    held = dict(enumerate(held)) if isinstance(held, Tensor) else held
                    held.update(zip(rows.tolist(), samples, strict=True))
                advance(len(rows))
        self._samples = held if isinstance(held, Tensor) else [held[row] for row in range(len(self))]
        if self.labeled and self.dense:
            self._targets = self.reader.modality.targets(self.index)
        return size

    def samples(self, rows: Tensor) -> Samples:
        return self.reader.read(self.index.take(rows.numpy())) if self._samples is None else _take(self._samples, rows)

    def targets(self, rows: Tensor) -> Samples | None:
        if self._targets is not None:
            return _take(self._targets, rows)
        return self.reader.modality.targets(self.index.take(rows.numpy())) if self.labeled else None

    def chunks(self, rows: Tensor) -> Iterator[Tensor]:
        return iter(rows.split(self.reader.batch_size) if len(rows) else ())

    def domain_numbers(self) -> Tensor:
        return torch.from_numpy(self.index.meta["domain"].factorize()[0].astype(np.int64))


def _take(samples: Samples, rows: Tensor) -> Samples:
    return samples.index_select(0, rows) if isinstance(samples, Tensor) else [samples[row] for row in rows.tolist()]
