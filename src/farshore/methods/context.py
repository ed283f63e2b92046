"""What the loop shows a method: the network, the training data and the progress. It holds no test data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from farshore.methods.base import Method, Stage, Weights
from farshore.modalities.base import Trait
from farshore.models.network import Criterion, Encoded, Network
from farshore.nn.tensors import concat
from farshore.targets import Target


@dataclass
class Batch:
    x: Tensor
    """The network's input: raw under `--tune all`, a cached map under `last`, cached features under `head`."""
    y: Tensor | None
    """Class numbers, (N,) or (N, H, W), with `IGNORE` where nothing counts; floats (N, K) for numbers and tags.
    None in an unlabeled batch."""
    domain: Tensor
    """Each sample's domain, counted within the labeled or within the unlabeled ones; on the CPU."""
    rows: Tensor
    """Positions in the pool that it was drawn from; on the CPU."""
    mix: tuple[Tensor, float] | None = None
    """Second targets and their share of the loss."""
    also: dict[str, Tensor] = field(default_factory=dict)
    """More inputs for the same forward pass; `Forward.also` has their results."""

    @property
    def labels(self) -> Tensor:
        assert self.y is not None, "an unlabeled batch has no labels"
        return self.y


@dataclass
class Forward:
    """A supervised pass."""

    batch: Batch
    """After every method's `view`."""
    encoded: Encoded
    also: dict[str, Encoded]
    loss: Tensor
    """The head's loss plus `extra_losses`."""
    head_input: Tensor | None = None
    """`encoded.features` after every method's `features`."""
    extra_losses: list[Tensor] = field(default_factory=list)
    """The backbone's penalty and every method's `extra_loss`, for an objective that replaces the head's loss."""


class Pool(ABC):
    """Samples to draw batches from."""

    name: str
    labels: Tensor | None
    """(n,) on the CPU; None for unlabeled domains, and unless each sample has one class."""
    domains: Sequence["Pool"]
    """The same samples, a pool per domain."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def draw(self, size: int | None = None) -> Batch:
        """The next shuffled, augmented batch, always of full size. Labeled domains get equal shares of it."""

    @abstractmethod
    def fetch(self, rows: Tensor, augment: bool = True) -> Batch: ...

    @abstractmethod
    def sweep(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        """`function` of every sample, in order, in eval mode, without augmentation or gradients.

        It runs in the precision of training. All processes must call it together, and all get the whole result.
        """


@dataclass
class Context:
    net: Network
    methods: Sequence[Method]
    labeled: Pool
    unlabeled: Pool
    """Empty where the run has none."""
    traits: frozenset[Trait]
    """The data type's; `pixels` and `mixable` hold for `Batch.x` only under `--tune all`."""
    batch_size: int
    """On this process."""
    steps_for: Callable[[int], int]
    """The steps in one pass over so many samples."""
    perturb: Callable[[Tensor, bool], Tensor]
    """`perturb(x, strong)`: another view of an input with the same targets. Works on cached inputs too."""
    target: Target
    class_weight: Tensor | None
    device: torch.device
    plan: list[Stage] = field(default_factory=list)
    stage_number: int = 0
    step: int = 0
    """Within the stage, from zero."""
    lr: float = 0.0
    """This step's learning rate, outside the backbone."""
    logged: dict[str, list[Tensor]] = field(default_factory=dict)
    records: list[dict[str, Any]] = field(default_factory=list)

    @property
    def stage(self) -> Stage:
        return self.plan[self.stage_number]

    @property
    def total_step(self) -> int:
        """Counted over all stages."""
        return sum(stage.length for stage in self.plan[: self.stage_number]) + self.step

    @property
    def progress(self) -> float:
        """The share of the supervised steps that are done, from 0 to 1."""
        lengths = [stage.length * stage.supervised for stage in self.plan]
        return (sum(lengths[: self.stage_number]) + self.step * self.stage.supervised) / max(sum(lengths), 1)

    def criterion(self, batch: Batch) -> Criterion:
        """The supervised loss of this batch as a function of logits, with class weights and mixed targets."""

        def loss(logits: Tensor) -> Tensor:
            if batch.mix is None:
                return self.target.loss(logits, batch.labels, self.class_weight)
            other, share = batch.mix
            if other.is_floating_point():  # A blend of two absolute errors would be least at one of the two labels.
                return self.target.loss(logits, batch.labels.lerp(other, share), self.class_weight)
            own = self.target.loss(logits, batch.labels, self.class_weight)
            return (1 - share) * own + share * self.target.loss(logits, other, self.class_weight)

        return loss

    def supervised(self, batch: Batch, **also: Tensor) -> Forward:
        """One forward pass with every method's views, the head's loss and every extra loss."""
        batch.also.update(also)
        for method in self.methods:
            batch = method.view(batch, self)
        inputs = [batch.x, *batch.also.values()]
        if any(x.is_floating_point() for x in inputs):
            inputs = [self.net.continuous(x) for x in inputs]
        encoded, others = self.net.encode(concat(inputs)), {}
        penalty = self.net.backbone.penalty()
        if batch.also:
            start = len(batch.x)
            for name, x in batch.also.items():
                others[name] = encoded[start : start + len(x)]
                start += len(x)
            encoded = encoded[: len(batch.x)]
        features = encoded.features
        for method in self.methods:
            features = method.features(features, batch, self)
        out = Forward(batch, encoded, others, self.net.head.loss(features, self.criterion(batch)), features)
        for extra in (penalty, *(method.extra_loss(out, self) for method in self.methods)):
            if extra is not None:
                out.loss = out.loss + extra
                out.extra_losses.append(extra)
        return out

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Put the network in eval mode for a while. Gradients stay on."""
        was_training = self.net.training
        self.net.eval()
        try:
            yield
        finally:
            self.set_mode(was_training)

    def set_mode(self, training: bool) -> None:
        self.net.train(training)
        if training and not self.stage.train_backbone:
            self.net.backbone.eval()

    def weights(self) -> Weights:
        """The network's parameters and buffers that training can change. They are live: clone to keep them."""
        return self.net.changing_state()

    def load(self, weights: Weights) -> None:
        for name, live in self.weights().items():
            live.copy_(weights[name])

    def log(self, name: str, value: Tensor) -> None:
        """A scalar for the learning curves; it is averaged up to the next validation, with no sync."""
        self.logged.setdefault(name, []).append(value.detach().float())

    def record(self, event: str, **values: Any) -> None:
        """A line for the run's log, such as pseudo-label counts. Values must suit JSON."""
        self.records.append({"event": event, "stage": self.stage.name, "step": self.total_step, **values})
