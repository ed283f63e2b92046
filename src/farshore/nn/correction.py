"""A head that was corrected with a few labels from a new site."""

import torch
from torch import Tensor, nn


def radial(x: Tensor, anchors: Tensor, reach: Tensor) -> Tensor:
    """The Gaussian kernel (N, A) between features (N, D) and anchors (A, D), whose squared width is `reach`."""
    centre = anchors.mean(0)
    x, anchors = x - centre, anchors - centre
    squares = x.square().sum(1, keepdim=True) + anchors.square().sum(1) - 2 * x @ anchors.T
    return (-squares.clamp(min=0) / reach).exp()


class Corrected(nn.Module):
    """From features (N, D) to outputs (N, K): a mix of the `base` head's answers and the site's own model.

    The site's model is linear in the features, in the base's answers and in a kernel around the labeled samples. A
    linear gate leaves samples that look like the old domain to the base. For classes, answers are probabilities at
    the run's `temperature`, and the base knows the first K - `added` of them.
    """

    temperature: Tensor
    base_scale: Tensor
    base_offset: Tensor
    base_weight: Tensor
    anchors: Tensor
    reach: Tensor
    coefficients: Tensor
    sharpness: Tensor

    def __init__(self, base: nn.Module, width: int, outputs: int, added: int, labeled: int, classes: bool) -> None:
        super().__init__()
        self.base, self.width, self.outputs = base, width, outputs
        self.added, self.labeled, self.classes = added, labeled, classes
        self.linear, self.gate = nn.Linear(width, outputs), nn.Linear(width, 1)
        for name in ("temperature", "base_scale", "base_weight", "reach", "sharpness"):
            self.register_buffer(name, torch.ones(()))
        self.register_buffer("base_offset", torch.zeros(outputs))
        self.register_buffer("anchors", torch.zeros(labeled, width))
        self.register_buffer("coefficients", torch.zeros(labeled, outputs))

    def base_answers(self, x: Tensor) -> Tensor:
        outputs = self.base(x)
        answers = (outputs / self.temperature).softmax(1) if self.classes else outputs
        return self.base_scale * nn.functional.pad(answers, (0, self.added)) + self.base_offset

    def mix(self, before: Tensor, scores: Tensor, gate: Tensor) -> Tensor:
        """Outputs from the base's answers, the site model's least-squares scores and the gate's logit."""
        site = (self.sharpness * scores).softmax(1) if self.classes else scores
        shares = nn.functional.pad(gate, (1, 0)).softmax(1)  # Unlike 1 - sigmoid, exact for small probabilities.
        mixed = shares[:, :1] * before + shares[:, 1:] * site
        return self.temperature * mixed.clamp(min=1e-30).log() if self.classes else mixed

    def forward(self, x: Tensor) -> Tensor:
        before = self.base_answers(x)
        scores = self.base_weight * before + self.linear(x) + radial(x, self.anchors, self.reach) @ self.coefficients
        return self.mix(before, scores, self.gate(x))
