import torch
from torch import nn

from farshore.learners import Features, HeadLearner, Needs, register


@register
class NearestMean(HeadLearner):
    """Gives each sample the class whose mean is nearest."""

    name = "nearest-mean"
    needs = Needs(traits=frozenset({"one-label", "features"}))
    when = "A handful of samples for each class."
    citation = "Tibshirani et al. (2002), Diagnosis of Multiple Cancer Types by Shrunken Centroids of Gene Expression"

    def fit_head(self, data: Features) -> nn.Module:
        members = data.target.as_matrix(data.y)
        means = members.T @ data.x / members.sum(0).clamp(min=1)[:, None]
        head = nn.Linear(data.x.shape[1], len(means))
        head.load_state_dict({"weight": means, "bias": -torch.square(means).sum(1) / 2})
        return head
