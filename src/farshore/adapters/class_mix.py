"""A site's mix of classes, from the model's answers (Saerens et al., 2002; Alexandari et al., 2020)."""

import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.adapters.base import Home

_ROUNDS, _PRIOR_SAMPLES = 200, 5
_LEVELS, _MISFIT = 3, 0.1


def likelihoods(home: Home, answers: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's likelihood (N, K) for these answers, up to a factor for each row; and the mix at home.

    A temperature and a bias for each class are first fitted at home, as the answers may weigh the classes otherwise.
    """
    labels = F.pad(home.labels, (0, answers.shape[1] - home.labels.shape[1])).double()
    usual = (labels.sum(0) + 0.5) / (labels.sum(0) + 0.5).sum()
    logits, site = (
        F.pad(each, (0, answers.shape[1] - each.shape[1])).double().clamp(min=1e-6).log()
        for each in (home.answers, answers)
    )
    values = torch.zeros(len(usual) + 1, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([values], max_iter=30, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        found = F.cross_entropy(logits * values[0].exp() + values[1:], labels) + values.square().sum() / (
            2 * len(labels)
        )
        found.backward()
        return found

    with torch.enable_grad():
        optimizer.step(loss)
    values = values.detach()
    return (site * values[0].exp() + values[1:]).softmax(1) / usual, usual


def most_likely_mix(likelihood: Tensor, usual: Tensor) -> tuple[Tensor, float]:
    """By EM, drawn a little towards the `usual` mix; and the logarithm of how much likelier it makes the answers."""
    mix = usual
    for _ in range(_ROUNDS):
        mix = (mix * (likelihood.T @ (1 / (likelihood @ mix))) + _PRIOR_SAMPLES * usual) / (
            len(likelihood) + _PRIOR_SAMPLES
        )
    return mix, float(((likelihood @ mix) / (likelihood @ usual)).log().sum())


def mix_explains(home: Home, answers: Tensor) -> bool:
    """Whether the answers are like those at home under some mix of classes: as sure, for each answered class.

    Inputs that have moved from one class towards another have the mean of another mix, but not its answers.
    """
    mix = most_likely_mix(*likelihoods(home, answers))[0]
    weights = home.labels.double() @ (mix / home.labels.sum(0).clamp(min=1))
    edges = home.answers.amax(1).quantile(torch.arange(1, _LEVELS) / _LEVELS)
    cells = [each.argmax(1) * _LEVELS + torch.bucketize(each.amax(1), edges) for each in (home.answers, answers)]
    expected = cells[0].bincount(weights / weights.sum(), _LEVELS * len(mix))
    found = cells[1].bincount(minlength=len(expected)) / len(answers)
    noise = (expected * (1 / len(answers) + weights.square().sum() / weights.sum().square())).sqrt()
    return bool(((found - expected).abs() - 1.5 * noise).sum() / 2 < _MISFIT)
