"""Published estimates of a classifier's loss at a site without labels. Each returns the expected fall in accuracy."""

import itertools

import numpy as np
import torch
from scipy import stats
from torch import Tensor
from torch.nn import functional as F


def atc(home: Tensor, wrong: Tensor, site: Tensor) -> float:
    """Average thresholded confidence (Garg et al., 2022), by negative entropy. `wrong` marks the errors at home."""
    usual, found = (-torch.special.entr(each.double()).sum(1) for each in (home, site))
    threshold = usual.quantile(wrong.double().mean())
    return float((found < threshold).double().mean() - (usual < threshold).double().mean())


def cbpe(home: Tensor, site: Tensor, balanced: bool) -> float:
    """Confidence-based performance estimation (NannyML): the score if the calibrated probabilities were the truth."""

    def expected(answers: Tensor) -> float:
        hits = (answers * F.one_hot(answers.argmax(1), answers.shape[1])).sum(0)
        return float((hits / answers.sum(0).clamp(min=1e-9)).mean() if balanced else hits.sum() / len(answers))

    return expected(home) - expected(site)


def agreement_on_the_line(home: list[Tensor], site: list[Tensor], score: float) -> float:
    """ALine-S (Baek et al., 2022): a line through the probits of several models' agreements, applied to the score.

    Too few pairs to give a slope get a slope of 1.
    """

    def probit(shares) -> np.ndarray:
        return stats.norm.ppf(np.clip(shares, 0.01, 0.99))

    usual, found = (
        probit([float((a.argmax(1) == b.argmax(1)).float().mean()) for a, b in itertools.combinations(each, 2)])
        for each in (home, site)
    )
    slope = np.polyfit(usual, found, 1)[0] if len(usual) > 2 and np.ptp(usual) > 0.1 else 1.0
    return float(score - stats.norm.cdf(found.mean() + slope * (probit(score) - usual.mean())))


@torch.enable_grad()
def disagreement_discrepancy(home: Tensor, home_answers: Tensor, site: Tensor, site_answers: Tensor) -> float:
    """Dis² (Rosenfeld and Garg, 2023), without its allowance for chance, on the features' first 16 principal axes.

    A linear critic learns to agree with the model at home and to disagree at the site, and is scored on other samples.
    """
    x, decided = torch.cat([home, site]), torch.cat([home_answers, site_answers]).argmax(1)
    torch.manual_seed(0)
    x = torch.pca_lowrank(x, min(16, *x.shape))[0] * len(x) ** 0.5
    at_site, trains = torch.arange(len(x)) >= len(home), torch.arange(len(x)) % 2 == 0
    critic, classes = torch.nn.Linear(x.shape[1], home_answers.shape[1]), home_answers.shape[1]
    optimizer = torch.optim.Adam(critic.parameters(), 0.1)
    for _ in range(50):
        logits = critic(x)
        own = logits.gather(1, decided[:, None])[:, 0]
        against = F.softplus(own - (logits.sum(1) - own) / (classes - 1))[at_site & trains].mean()
        optimizer.zero_grad()
        (F.cross_entropy(logits[~at_site & trains], decided[~at_site & trains]) + against).backward()
        optimizer.step()
    differs = (critic(x).argmax(1) != decided).float()
    return float(differs[at_site & ~trains].mean() - differs[~at_site & ~trains].mean())
