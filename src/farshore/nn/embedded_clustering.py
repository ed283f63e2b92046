"""Deep embedded clustering with a reconstruction term, as Chen et al. (2019) use it to find hidden domains."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.nn.adversarial import perceptron

_CODE = 16
_CLUSTER_WEIGHT = 0.1
_KMEANS_ROUNDS = 10


class EmbeddedClustering(nn.Module):
    """An auto-encoder of features (N, D) whose codes gather round `clusters` centres."""

    def __init__(self, width: int, clusters: int) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.LayerNorm(width, elementwise_affine=False), perceptron(width, 256, _CODE))
        self.decoder = perceptron(_CODE, 256, width)
        self.centres = nn.Parameter(torch.zeros(clusters, _CODE))

    def assignments(self, codes: Tensor) -> Tensor:
        """(N, clusters) probabilities under a Student-t kernel."""
        return F.normalize(1 / (1 + (codes.float()[:, None] - self.centres).square().sum(2)), p=1, dim=1)

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """The reconstruction error, and the divergence of the assignments from rows of what `refit` gave."""
        codes = self.encoder(features)
        error = F.mse_loss(self.decoder(codes).float(), self.encoder[0](features).float())
        return error + _CLUSTER_WEIGHT * F.kl_div(self.assignments(codes).log(), targets, reduction="batchmean")

    @torch.no_grad()
    def refit(self, codes: Tensor, previous: Tensor | None = None) -> Tensor:
        """Place the centres by k-means, and return sharpened assignments, (N, clusters), to train towards.

        Starting from the samples' `previous` clusters keeps each cluster's number.
        """
        codes, clusters = codes.to(self.centres), len(self.centres)
        if previous is None:
            self.centres.copy_(codes[torch.randperm(len(codes))[torch.arange(clusters) % len(codes)]])
            previous = self.assignments(codes).argmax(1)
        nearest = previous.to(codes.device)
        for _ in range(_KMEANS_ROUNDS):
            member = F.one_hot(nearest, clusters).T.to(codes.dtype)
            count = member.sum(1, keepdim=True)
            self.centres.copy_(torch.where(count > 0, member / count.clamp(min=1) @ codes, self.centres))
            soft = self.assignments(codes)
            nearest = soft.argmax(1)
        return F.normalize(soft.square() / soft.sum(0), p=1, dim=1)
