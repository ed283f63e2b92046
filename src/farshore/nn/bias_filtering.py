"""The parts of Yuan et al. (2021), "Domain-Specific Bias Filtering for Single Labeled Domain Generalization"."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def bottleneck(inputs: int, outputs: int) -> nn.Sequential:
    """A linear layer and tanh: the shape of both the network's neck and each domain's projector."""
    linear = nn.Linear(inputs, outputs)
    nn.init.xavier_normal_(linear.weight)
    nn.init.zeros_(linear.bias)
    return nn.Sequential(linear, nn.Tanh())


def information_loss(logits: Tensor) -> Tensor:
    """The mean entropy of (N, K) predictions minus the entropy of their mean; from -log K to 0."""
    each = logits.float().log_softmax(1)
    mean = each.logsumexp(0) - math.log(len(each))
    return (mean.exp() * mean).sum() - (each.exp() * each).sum(1).mean()


def cluster(features: Tensor, probabilities: Tensor) -> Tensor:
    """Pseudo-labels (N,) from features (N, D) and predictions (N, K), by two rounds of nearest centroid (Eq. 2-4).

    The first centroids are weighted by the predictions. A class without members attracts none.
    """
    points = F.normalize(F.pad(features, (0, 1), value=1.0), dim=1)

    def nearest(membership: Tensor) -> Tensor:
        mass = membership.sum(0)
        centroids = (membership / mass.clamp(min=1e-30)).T @ points
        return (points @ F.normalize(centroids, dim=1).T).masked_fill(mass == 0, -math.inf).argmax(1)

    return nearest(F.one_hot(nearest(probabilities), probabilities.shape[1]).to(points.dtype))


class DomainAttention(nn.Module):
    """Lets each domain's projection attend to its own coordinates, with queries from every domain.

    Maps (J, N, D) to (J, N, D), where row n has the same class in every domain. It starts as the identity.
    The authors' code divides the sum over its two domains by three, which is J + 1 here.
    """

    def __init__(self, domains: int, width: int) -> None:
        super().__init__()
        self.query, self.key, self.value = (
            nn.ModuleList(nn.Sequential(nn.Linear(width, width), nn.ReLU()) for _ in range(domains)) for _ in range(3)
        )
        self.alpha = nn.Parameter(torch.zeros(domains))

    def forward(self, projections: Tensor) -> Tensor:
        attended = []
        for own, query, key, value in zip(projections, self.query, self.key, self.value, strict=True):
            # Each coordinate is a token of width 1. The fused kernel never stores the (J, N, D, D) weights.
            parts = query(projections).transpose(0, 1).flatten(1), key(own), value(own)
            queries, keys, values = (part[:, None, :, None] for part in parts)
            answers = F.scaled_dot_product_attention(queries, keys, values, scale=1.0)
            attended.append(answers.view(len(own), len(projections), -1).sum(1) / (len(projections) + 1))
        return projections + self.alpha[:, None, None] * torch.stack(attended)
