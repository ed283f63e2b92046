"""Whether a model seems to have been trained on the data that is meant to judge it."""

import numpy as np
import torch
from torch import Tensor

from farshore.targets import Target

_MOST_SAMPLES = 2000


def seems_memorized(target: Target, outputs: Tensor, targets: Tensor, features: Tensor, same_size: bool) -> bool:
    """Whether it errs far less than each sample's nearest neighbour does, which shows how hard the data is.

    `same_size` says that the model records as many training samples as there are here, so that less is enough.
    """
    rows = np.random.default_rng(0).permutation(len(outputs))[:_MOST_SAMPLES]
    distances = torch.cdist(features[rows], features[rows]).fill_diagonal_(torch.inf)
    truth, answers = target.truth(targets[rows]).double(), target.answers(outputs[rows], {}).double()
    if target.link != "identity":
        answers = target.as_matrix(answers.argmax(1)) if target.has_classes else answers.round()
    own, neighbours = ((each - truth).abs().amax(1).sum() for each in (answers, truth[distances.argmin(1)]))
    if target.link == "identity":
        return bool(own * (3 if same_size else 100) < neighbours)
    return bool(own <= 0.01 * len(rows) and neighbours >= 3 + 10 * own) or bool(same_size and 3 * own < neighbours)
