"""`--adapt`: fitting a copy of a model to one site's unlabeled inputs. `auto` does what suits each member."""

import copy
import math

import torch
from torch import Tensor, nn

from farshore.console import log
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.errors import UsageError, unknown
from farshore.files import read_json
from farshore.inference import adaptation
from farshore.nn.class_mix import dominant_class
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor
from farshore.sites.observations import random_rows
from farshore.sites.pseudo_labels import self_trained
from farshore.sites.reference import ReferenceSummary as Kept
from farshore.storage.folder import RunFolder

METHODS = ("auto", "adabn", "tent")
_MOST_SAMPLES, _FEW_SAMPLES, _FEWEST_TO_CENTRE = 5000, 32, 10
_LIKE_SPREAD, _LIKE_FEATURES = 1.5, 0.9
"""A site is taken for the training data, moved, if this share of its features spreads within this factor."""
_MOVED, _MOVED_FEATURES = 0.2, 0.7
"""And if this share of them has moved by so many standard deviations."""


def check_adaptable(model: Predictor, method: str) -> None:
    if method not in METHODS:
        raise unknown("--adapt", method, METHODS)
    if method != "auto":
        adaptation.check_layers(model, method)


def adapt(model: Predictor, folder: RunFolder, index: Index, method: str) -> Predictor:
    """A copy of the model in `folder`. Members that the method does not suit stay as they are."""
    check_adaptable(model, method)
    if len(index) < 2:
        raise UsageError("--adapt learns from a domain's samples, and there is only one. Give more, or leave it out.")
    if len(index) < _FEW_SAMPLES:
        log.warning("%d samples are few to adapt to: %s may do harm.", len(index), method)
    members = [member for _, member in model.members]
    if method == "auto":
        members = _adapted_members(model, folder, index) or members
    else:
        members = [adaptation.adapt_layers(member, index, method) for member in members]
    adapted = model.with_members(members)
    adapted.adapted = method
    return adapted


def _adapted_members(model: Predictor, folder: RunFolder, index: Index) -> list[Predictor] | None:
    """None where adapting would probably do harm."""
    members = [member for _, member in model.members]
    if model.target.dense:
        return [adaptation.adapt_layers(member, index, "adabn") for member in members]
    if len(index) < _FEWEST_TO_CENTRE:
        log.warning("--adapt auto leaves the model as it is: it needs at least %d samples.", _FEWEST_TO_CENTRE)
        return None
    index = with_keys(index)
    index = index.take(index.meta["key"].to_numpy().argsort(kind="stable")[random_rows(len(index), _MOST_SAMPLES)])
    site, kept = model.read(index, "Reading the site"), Kept.load(folder, model.target)
    parts = site.members or [site]
    own = kept.home.features if kept else None
    home = (
        list(zip(own.split(own.variance.sqrt()), own.split(own.mean), strict=True))
        if own
        else [_stored_moments(folder)]
    )
    if model.target.has_classes:
        if (top := _dominant(model, [part.matrix for part in parts], kept)) is not None:
            log.info("--adapt auto leaves the model as it is: the site seems to be mostly '%s'.", model.classes[top])
            return None
    elif not _is_offset(parts[0].features, *home[0]):
        log.info("--adapt auto leaves the model as it is: the site does not differ by an offset alone.")
        return None
    for number, (member, part, moments) in enumerate(zip(members, parts, home, strict=False)):
        if not isinstance(member, NetworkPredictor):
            continue
        if member.net.backbone.tune != "head" and adaptation.has_layers(member, "adabn"):
            members[number] = adaptation.adapt_layers(member, index, "adabn")
        else:
            members[number] = _recentred(member, part.features, *moments)
    return self_trained(model.with_members(members), index) if model.target.has_classes else members


def _stored_moments(folder: RunFolder) -> tuple[Tensor, Tensor]:
    """Of the lead's validation features, which every run has."""
    features = read_json(folder.reference)["features"]
    return torch.tensor(features["variance"]).sqrt(), torch.tensor(features["mean"])


@torch.no_grad()
def _dominant(model: Predictor, outputs: list[Tensor], kept: Kept | None) -> int | None:
    """By the lead. A run that kept no samples is judged as if its classes had been cleanly apart."""
    lead, classes = model.lead, len(model.classes)
    if kept is None or not isinstance(lead, NetworkPredictor):
        return dominant_class(outputs[0], outputs[0].std() * classes**0.5 * torch.eye(classes), torch.arange(classes))
    samples, labels = kept.home.features.simulate(600)
    known = lead.net.head(lead.net.neck(kept.home.features.split(samples)[0].to(lead.device))).cpu()
    return dominant_class(outputs[0], known, labels.argmax(1))


def _is_offset(site: Tensor, spread: Tensor, mean: Tensor) -> bool:
    """Another instrument moves most features and keeps their spread. Where only a few move, the labels do too."""
    floor = 1e-3 * spread.mean()
    alike = ((site.std(0) + floor) / (spread + floor)).log().abs() < math.log(_LIKE_SPREAD)
    moved = (site.mean(0) - mean).abs() > _MOVED * (spread + floor)
    return bool(alike.float().mean() >= _LIKE_FEATURES and moved.float().mean() >= _MOVED_FEATURES)


class _Affine(nn.Module):
    scale: Tensor
    shift: Tensor

    def __init__(self, scale: Tensor, shift: Tensor) -> None:
        super().__init__()
        self.register_buffer("scale", scale)
        self.register_buffer("shift", shift)

    def forward(self, features: Tensor) -> Tensor:
        return features * self.scale + self.shift


def _recentred(model: NetworkPredictor, site: Tensor, spread: Tensor, mean: Tensor) -> NetworkPredictor:
    """Move the site's features onto the training mean and, for classes, half-way to the training spread."""
    scale = torch.ones_like(mean)
    if model.target.has_classes:
        scale = ((spread + 1e-6) / (site.std(0) + 1e-6)).clamp(1 / 3, 3).sqrt()
    net = copy.deepcopy(model.net, {id(model.net.backbone): model.net.backbone})
    net.standardize = nn.Sequential(net.standardize, _Affine(scale, mean - scale * site.mean(0)))
    moved = NetworkPredictor(model.modality, net, model.device)
    moved.calibration = model.calibration
    return moved
