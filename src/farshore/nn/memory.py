"""The layers that Liu et al. (2020), "Open Compound Domain Adaptation", keep in the model."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.nn.adversarial import perceptron

_SCALE = 16.0


class CosineClassifier(nn.Module):
    """Logits from the angle between features (N, D) and each class's weights. Short features give softer ones."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.width, self.classes = width, classes
        self.weight = nn.Parameter(torch.empty(classes, width).uniform_(-1, 1) * width**-0.5)

    def forward(self, features: Tensor) -> Tensor:
        squashed = features / (1 + features.norm(dim=1, keepdim=True))
        return _SCALE * F.linear(squashed, F.normalize(self.weight, dim=1))


class ClassMemory(nn.Module):
    """Adds a weighted mean of class centroids to `neck`'s features, through a gate that a domain code controls.

    It starts as `neck` alone. The domain encoder learns from `code`, never from a training pass.
    """

    centroids: Tensor

    def __init__(self, neck: nn.Module, width: int, classes: int, code_width: int) -> None:
        super().__init__()
        self.neck, self.width, self.classes, self.code_width = neck, width, classes, code_width
        self.encoder = perceptron(width, 256, code_width)
        self.gate = nn.Linear(code_width, width)
        nn.init.zeros_(self.gate.weight)
        nn.init.zeros_(self.gate.bias)
        self.register_buffer("centroids", torch.zeros(classes, width))

    def code(self, pooled: Tensor) -> Tensor:
        return self.encoder(F.layer_norm(pooled, (self.width,)))

    def forward(self, pooled: Tensor) -> Tensor:
        features = self.neck(pooled)
        similarity = F.linear(F.normalize(features, dim=1), F.normalize(self.centroids, dim=1))
        recalled = (_SCALE * similarity).softmax(1) @ self.centroids
        code = F.normalize(self.code(pooled), dim=1)
        return features + self.gate(code.detach() if self.training else code).tanh() * recalled
