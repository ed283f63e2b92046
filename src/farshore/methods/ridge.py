from collections.abc import Iterator

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.methods import Context, Head, Method, Stage, Update, register
from farshore.methods.context import Pool
from farshore.nn import least_squares
from farshore.nn.classifier import Classifier

_MOST_LABELED = 50_000
_TOLERANCE = 0.05
"""The share of the best leave-one-out lead over the commonest answer that is given up for a fit that travels."""
_SCALES = torch.logspace(-1, 2.5, 15)


@register
class Ridge(Method):
    """A linear head in closed form: class-balanced ridge regression with a strong penalty.

    A backbone that is not frozen trains first, as under erm. The penalty is weakened, or the classes' frequencies
    are added as a prior, only if that is clearly better when each training sample is left out in turn.
    """

    name = "ridge"
    when = "Frozen pretrained features and no unlabeled domain. It takes about a second."
    citation = "Hoerl and Kennard (1970), Ridge Regression: Biased Estimation for Nonorthogonal Problems"
    departures = f"It fits at most {_MOST_LABELED:,} samples, thinning the largest classes first."

    class Options(Method.Options):
        penalty: float = Field(2.0, gt=0)
        """The strongest penalty, as a multiple of the features' mean variance."""

    def clash(self, other: Method) -> str | None:
        replaces = other.fills("weights") or other.needs.domains == "several-labeled"
        return f"{self.name} ends by fitting one head to the live weights" if replaces else None

    def edit(self, run: Context) -> None:
        if _nothing_to_train(run):
            run.net.set_neck(nn.Identity(), run.net.width)

    def head(self, run: Context) -> Head:
        return Head(Classifier(run.net.width, run.net.classes))

    def stages(self, stages: list[Stage], run: Context) -> list[Stage]:
        return [*([] if _nothing_to_train(run) else stages), Stage("solve", 1, 0, keep="last", supervised=False)]

    def updates(self, run: Context) -> Iterator[Update]:
        return super().updates(run)

    def on_stage_start(self, run: Context) -> None:
        if run.stage.supervised:
            return
        assert run.labeled.labels is not None
        rows = _thinned(run.labeled.labels)
        features, labels = features_of(run.labeled, rows, run), run.labeled.labels[rows]
        fit = least_squares.Ridge(features, labels, run.net.classes)
        counts = run.labeled.labels.bincount(minlength=run.net.classes)
        importance = counts * (1 if run.class_weight is None else run.class_weight.cpu())
        penalty, prior = choose(fit, importance / importance.sum(), self.options.penalty)
        run.record("solved", penalty=penalty, prior=bool(prior.any()))
        weight, bias = self.solve(fit, features, penalty, run)
        run.net.head.classifier().load_state_dict({"weight": weight, "bias": bias + prior})

    def solve(self, fit: least_squares.Ridge, features: Tensor, penalty: float, run: Context) -> tuple[Tensor, Tensor]:
        return fit.solve(penalty)


def choose(fit: least_squares.Ridge, importance: Tensor, strongest: float) -> tuple[float, Tensor]:
    """The first penalty and bias, in order of how well they travel, whose leave-one-out score is near the best.

    `importance`, (K,), is each class's share of that score.
    """
    shares = (importance / fit.counts.clamp(min=1))[fit.labels]
    candidates = []
    for penalty in (strongest, strongest / 10, strongest / 100):
        scores = fit.left_out(penalty)
        losses = [fit.share @ F.cross_entropy(scale * scores, fit.labels, reduction="none") for scale in _SCALES]
        prior = importance.clamp(min=1e-9).log() / _SCALES[torch.stack(losses).argmin()]
        for bias in (torch.zeros_like(prior), prior - prior.mean()):
            score = float(shares @ ((scores + bias).argmax(1) == fit.labels).float())
            candidates.append((score, penalty, bias))
    best = max(score for score, _, _ in candidates)
    standard_error = (best * max(1 - best, 0) * float(shares.square().sum())) ** 0.5
    margin = max(_TOLERANCE * (best - float(importance.max())), standard_error)
    return next((penalty, bias) for score, penalty, bias in candidates if score >= best - margin)


def features_of(pool: Pool, rows: Tensor, run: Context) -> Tensor:
    """On the CPU; every process computes all of them."""
    with run.evaluating(), torch.no_grad():
        parts = [run.net.features(pool.fetch(part, augment=False).x) for part in rows.split(run.batch_size)]
    return torch.cat(parts).float().cpu()


def _nothing_to_train(run: Context) -> bool:
    return run.net.backbone.tune == "head" and len(run.methods) == 1


def _thinned(labels: Tensor) -> Tensor:
    if len(labels) <= _MOST_LABELED:
        return torch.arange(len(labels))
    rows = torch.multinomial(1 / labels.bincount()[labels], _MOST_LABELED)
    return rows.sort().values
