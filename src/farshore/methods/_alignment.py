"""What the methods that align domains share. All unlabeled domains count as one."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from farshore.console import log
from farshore.methods import Batch, Context, Forward
from farshore.nn.adversarial import reverse_gradient
from farshore.nn.tensors import send


def with_unlabeled(batch: Batch, run: Context) -> Batch:
    """Add an unlabeled batch to the forward pass, if the run has such domains and no method has added one."""
    if len(run.unlabeled) and "unlabeled" not in batch.also:
        batch.also["unlabeled"] = run.unlabeled.draw().x
    return batch


def by_domain(out: Forward) -> dict[int, Tensor]:
    """The features of each labeled domain in the batch under its number, and the unlabeled ones under -1."""
    domain, features = out.batch.domain, out.encoded.features
    numbers, counts = domain.unique(return_counts=True)
    ordered = features[send(domain.argsort(stable=True), features.device)]
    groups = dict(zip(numbers.tolist(), ordered.split(counts.tolist()), strict=True))
    if "unlabeled" in out.also:
        groups[-1] = out.also["unlabeled"].features
    return groups


def domain_loss(adversary: nn.Module, groups: Sequence[tuple[int, Tensor]], coefficient: float) -> Tensor:
    """The adversary's cross-entropy at naming each group, averaged over groups. Its inputs learn to raise it."""
    scores = [adversary(reverse_gradient(x, coefficient)).float().log_softmax(1)[:, number] for number, x in groups]
    return -torch.stack([score.mean() for score in scores]).mean()


def warn_if_frozen(name: str, run: Context) -> None:
    """Over frozen features an adversary wins at once, and its reversed gradient vanishes."""
    if run.net.backbone.tune == "head":
        log.warning("%s has next to no effect on frozen features. Give it --tune last or all.", name)
