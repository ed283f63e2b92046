"""A linear model of one site, mixed into another model's answers."""

import torch
from torch import Tensor, nn

LARGEST_FEATURE = 6e4
"""Features are cut off here, so that 16 bits hold them and their squares stay finite in 32."""


def bounded(features: Tensor) -> Tensor:
    return torch.where(features == features, features, 0).clamp(-LARGEST_FEATURE, LARGEST_FEATURE)


class SiteCorrection(nn.Module):
    """From a model's answers (N, K) and its features (N, D) to better answers. A new one changes nothing.

    Answers are probabilities under the `link` softmax or sigmoid, and scaled numbers under identity. The site's
    scores are linear in the features and in the answers. They get `share` of the say, times a gate that is near 0
    for samples of other domains. `mix` multiplies the probabilities of classes.
    """

    weight: Tensor
    bias: Tensor
    answer_weight: Tensor
    sharpness: Tensor
    share: Tensor
    gate_weight: Tensor
    gate_bias: Tensor
    mix: Tensor

    def __init__(self, width: int, outputs: int, link: str) -> None:
        super().__init__()
        self.width, self.outputs, self.link = width, outputs, link
        for name, shape in ("weight", (outputs, width)), ("gate_weight", (width,)), ("share", ()):
            self.register_buffer(name, torch.zeros(shape))
        for name in "bias", "answer_weight":
            self.register_buffer(name, torch.zeros(outputs))
        self.register_buffer("sharpness", torch.ones(()))
        self.register_buffer("gate_bias", torch.tensor(30.0))
        self.register_buffer("mix", torch.ones(outputs))

    def linked(self, scores: Tensor) -> Tensor:
        """Answers from least-squares scores."""
        if self.link == "identity":
            return scores
        logits = self.sharpness * (scores - 0.5)
        return logits.softmax(1) if self.link == "softmax" else logits.sigmoid()

    def forward(self, answers: Tensor, features: Tensor) -> Tensor:
        features = bounded(features)
        own = self.linked(self.answer_weight * answers + features @ self.weight.T + self.bias)
        # Unlike a sigmoid and its complement, a softmax is exact for small probabilities in every runtime.
        gate = nn.functional.pad(features @ self.gate_weight[:, None] + self.gate_bias, (1, 0)).softmax(1)
        mixed = (gate[:, :1] + (1 - self.share) * gate[:, 1:]) * answers + self.share * gate[:, 1:] * own
        if self.link != "softmax":
            return mixed
        return mixed * self.mix / (mixed * self.mix).sum(1, keepdim=True)
