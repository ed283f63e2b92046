"""From an index to what the network takes: decoded samples, or the cached output of the frozen prefix."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.features.cache import FeatureCache, weights_digest
from farshore.files import digest
from farshore.machine import has_bfloat16
from farshore.modalities.base import Modality, perturb_features
from farshore.models.backbone import Backbone
from farshore.nn.tensors import Samples, stack

_CACHE_VERSION = 5
"""Raise it when decoding or a backbone's arithmetic changes."""
_FEATURE_ROWS = 1024
_IN_32_BITS = ContextVar("in_32_bits", default=False)


@contextmanager
def in_32_bits() -> Iterator[None]:
    """For a while, every frozen prefix runs in 32 bits, whatever its run was trained with."""
    token = _IN_32_BITS.set(True)
    try:
        yield
    finally:
        _IN_32_BITS.reset(token)


def move(samples: Samples, device: torch.device) -> Samples:
    if isinstance(samples, list):
        return [stack(move(sample, device)) for sample in samples]
    if device.type == "cuda" and samples.device.type == "cpu":
        return samples.pin_memory().to(device, non_blocking=True)
    return samples.to(device)


def channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def to_device(module: nn.Module, device: torch.device) -> nn.Module:
    """With convolution kernels channels-last, as their inputs are."""
    for parameter in module.to(device).parameters():
        parameter.data = channels_last(parameter.data)
    return module


def pack(samples: list[Tensor]) -> Samples:
    """Stacked if they have one shape."""
    return torch.stack(samples) if len({sample.shape for sample in samples}) == 1 else samples


class Reader:
    """Samples are on the CPU until they become a batch. A pretrained prefix's outputs are cached by `key`."""

    def __init__(self, modality: Modality, backbone: Backbone, device: torch.device) -> None:
        self.modality, self.backbone, self.device = modality, backbone, device
        self.frozen = backbone.tune != "all"
        self.batch_size = _FEATURE_ROWS if backbone.tune == "head" else modality.eval_batch_size
        """For the part of the network that trains."""
        self._caches: dict[str, FeatureCache] = {}

    @cached_property
    def prefix_digest(self) -> str:
        return weights_digest(self.backbone.frozen())

    @property
    def precision(self) -> str:
        """That of the run's training, but 32 bits where bfloat16 was not asked for and would be emulated."""
        usable = self.modality.settings.precision == "bf16" or has_bfloat16(self.device.type)
        return self.backbone.precision if usable and not _IN_32_BITS.get() else "32"

    @property
    def cache(self) -> FeatureCache:
        if (precision := self.precision) not in self._caches:
            model = [self.prefix_digest, repr(self.backbone.frozen()), self.modality.fingerprint()]
            self._caches[precision] = FeatureCache(digest([_CACHE_VERSION, *model, self.device.type, precision]))
        return self._caches[precision]

    def stream(self, index: Index) -> Iterator[tuple[np.ndarray, Samples]]:
        """Every sample once, in batches and in any order, with its position."""
        rows = np.arange(len(index))
        cached = self.frozen and self.modality.pretrained() and "key" in index.meta
        keys = index.meta["key"].to_numpy() if cached else None
        if keys is not None:
            missing, size = [], self.batch_size
            for chunk in np.split(rows, range(size, len(rows), size)):
                found = {row: value for row in chunk if (value := self.cache.get(keys[row])) is not None}
                missing += [row for row in chunk if row not in found]
                if found:
                    yield np.array(list(found)), pack(list(found.values()))
            rows = np.array(missing, dtype=np.int64)
        for chunk, samples in self._decoded(index, rows):
            if self.frozen:
                samples = self._prefix(samples)
                if keys is not None:
                    for row, output in zip(chunk, samples, strict=True):
                        self.cache.put(keys[row], output)
            yield chunk, samples

    def read(self, index: Index) -> Samples:
        """In order."""
        if not self.frozen:
            return self.modality.decode(index)
        if not len(index):
            return []
        rows, batches = zip(*self.stream(index), strict=True)
        order = np.concatenate(rows).argsort()
        stacked = [batch for batch in batches if isinstance(batch, Tensor)]
        if len(stacked) == len(batches) and len({batch.shape[1:] for batch in stacked}) == 1:
            return torch.cat(stacked)[torch.from_numpy(order)]
        samples = [sample for batch in batches for sample in batch]
        return pack([samples[position] for position in order])

    def inputs(self, samples: Samples) -> Tensor:
        samples = move(samples, self.device)
        return channels_last(stack(samples) if self.frozen else self.modality.inputs(samples))

    def augmented(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        targets = None if targets is None else move(targets, self.device)
        if self.frozen:
            return self.inputs(samples), None if targets is None else stack(targets)
        x, y = self.modality.augment(move(samples, self.device), targets)
        return channels_last(x), y

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        return perturb_features(x, strong) if self.frozen else self.modality.perturb(x, strong)

    def logits(self, model: Callable[[Tensor], Tensor], samples: Samples) -> Samples:
        if self.frozen:
            return model(self.inputs(samples))
        return self.modality.logits(model, move(samples, self.device))

    @torch.no_grad()
    def _prefix(self, samples: Samples) -> Samples:
        with torch.autocast(self.device.type, enabled=False):
            x = self.modality.inputs(move(samples, self.device))
            outputs = self.backbone.prefix(x, bfloat16=self.precision == "bf16").float().cpu()
        if isinstance(samples, list) and self.backbone.tune == "last":  # Cut off the padding.
            return pack([output[: len(sample)] for output, sample in zip(outputs, samples, strict=True)])
        return outputs

    def _decoded(self, index: Index, rows: np.ndarray) -> Iterator[tuple[np.ndarray, Samples]]:
        """Batches of like length. The next one is decoded while the caller works on this one."""
        if not len(rows):
            return
        size = self.modality.eval_batch_size
        if len(rows) <= size:
            yield rows, self.modality.decode(index if len(rows) == len(index) else index.take(rows))
            return
        if (lengths := self.modality.lengths(index.take(rows))) is not None:
            rows = rows[np.argsort(lengths, kind="stable")]
        chunks = np.split(rows, range(size, len(rows), size))
        with ThreadPoolExecutor(1) as pool:
            coming = pool.submit(self.modality.decode, index.take(chunks[0]))
            for number, chunk in enumerate(chunks, 1):
                samples = coming.result()
                if number < len(chunks):
                    coming = pool.submit(self.modality.decode, index.take(chunks[number]))
                yield chunk, samples
