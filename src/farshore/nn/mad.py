"""The two-branch classifier of Qu et al. (2023), "Modality-Agnostic Debiasing for Single Domain Generalization"."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from farshore.nn.classifier import IGNORE, Classifier, cross_entropy


class MADHead(nn.Module):
    """A drop-in for a model's last linear layer.

    A biased branch with several heads per class trains first and takes the easiest cues. The general branch
    is kept orthogonal to it and is the one that predicts, so prediction costs one linear layer.

        loss = head.loss(features, labels, stage=1 if step < 0.06 * steps else 2)
        logits = head(features)

    Args:
        width: D, of features (N, D) or (N, D, h, w).
        classes: K.
        heads: M, the biased heads per class.
        dilations: for maps, use DeepLab-V2's classifier with these rates.
    """

    def __init__(self, width: int, classes: int, heads: int = 5, *, dilations: Sequence[int] = ()) -> None:
        super().__init__()
        if min(width, classes, heads) < 1:
            raise ValueError(f"width, classes and heads must be positive, not {width}, {classes} and {heads}.")
        self.classes, self.heads = classes, heads
        self.general = Classifier(width, classes, dilations)
        self.biased = Classifier(width, classes * heads, dilations)

    def forward(self, features: Tensor) -> Tensor:
        """The general branch's logits, (N, K) or (N, K, h, w)."""
        return self.general(features)

    def head_logits(self, features: Tensor) -> Tensor:
        """Every biased head's logit, (N, K, M) or (N, K, M, h, w)."""
        return self.biased(features).unflatten(1, (self.classes, self.heads))

    def biased_logits(self, features: Tensor) -> Tensor:
        """The smooth maximum over each class's heads (Eq. 1)."""
        return self.head_logits(features).logsumexp(2)

    def orthogonality(self) -> Tensor:
        """Squared cosines between a class's general and biased weights: summed over heads, averaged over classes."""
        biased = F.normalize(self.biased.weight, dim=1).unflatten(0, (self.classes, self.heads))
        general = F.normalize(self.general.weight, dim=1)
        return (biased * general[:, None]).sum(2).square().sum(1).mean()

    def loss(self, features: Tensor, labels: Tensor, stage: int = 2, *, ignore_index: int | None = None) -> Tensor:
        """Eq. 4. In stage 1 the general branch learns from the orthogonality term alone.

        `labels` are class numbers, (N,) or (N, H, W), or probabilities (N, K). `ignore_index` is 255 for maps
        and -100 for vectors unless given.
        """
        if stage not in (1, 2):
            raise ValueError(f"stage must be 1 or 2, not {stage!r}.")
        if ignore_index is None:
            ignore_index = 255 if features.ndim == 4 else IGNORE
        loss = cross_entropy(self.biased_logits(features), labels, ignore=ignore_index) + self.orthogonality()
        if stage == 2:
            loss = loss + cross_entropy(self(features), labels, ignore=ignore_index)
        return loss
