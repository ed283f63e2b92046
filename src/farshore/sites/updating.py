"""A new run from an old one and a few labels."""

import copy
import os
import time
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.data.keys import fingerprint, with_keys
from farshore.errors import UsageError, listing
from farshore.files import write_json
from farshore.inference.estimation import reference
from farshore.inference.evaluation import Evaluation, summarize
from farshore.inference.shift import Moments
from farshore.models.network import Head
from farshore.nn.correction import Corrected
from farshore.predictors import Outputs, Predictor
from farshore.predictors.ensemble import Ensemble
from farshore.predictors.network import NetworkPredictor
from farshore.predictors.stored import save_predictor
from farshore.report import try_report
from farshore.report.analysis import Analysis
from farshore.sites.observations import is_numeric, observe, of_outputs, random_rows
from farshore.sites.reference import DomainSummary
from farshore.sites.reference import ReferenceSummary as Kept
from farshore.sites.refit import Refit
from farshore.storage.folder import RunFolder
from farshore.targets.confusion import ConfusionMatrix

MOST_LABELS, _MOST_UNLABELED = 1000, 2000
_NEVER = -30.0
"""The constant answer's logit for a new class."""


@dataclass
class Labeled:
    features: list[Tensor]
    targets: Tensor


def check_updatable(model: Predictor, kept: Kept | None, out: RunFolder) -> Kept:
    target = model.target
    if target.dense or not (target.has_classes or is_numeric(target)):
        raise UsageError(f"update learns classes and numbers, not the target type {target.name}. Train a new run.")
    if not all(isinstance(member, NetworkPredictor) for _, member in model.members):
        raise UsageError("update refits a model's head, and this kind of model has none. Train a new run.")
    if kept is None:
        raise UsageError(
            "This run keeps no features of its training data, which update needs: it was trained by an earlier "
            "release, or with --set keep=nothing. Train it again."
        )
    if out.contents():
        raise UsageError(
            f"--out {out.path} holds {listing(each.name for each in out.contents())}. Choose a new folder."
        )
    return kept


def _networks(model: Predictor) -> list[NetworkPredictor]:
    return [member for _, member in model.members if isinstance(member, NetworkPredictor)]


@torch.no_grad()
def outputs_from_features(model: Predictor, features: list[Tensor]) -> Outputs:
    """What the model makes of samples whose features are known."""
    rows = torch.arange(len(features[0])).numpy()
    parts = [
        Outputs(rows, member.net.head(member.net.neck(each.to(member.device))).cpu(), each)
        for member, each in zip(_networks(model), features, strict=True)
    ]
    return Outputs(rows, _blend(model, [part.matrix for part in parts]), features[0], parts)


def _blend(model: Predictor, outputs: list[Tensor]) -> Tensor:
    return model.blend(outputs) if isinstance(model, Ensemble) else outputs[0]


def _new_head(member: NetworkPredictor, site: Tensor, names: list[str], total: float) -> Corrected:
    """Around the head that was trained, even after earlier updates. `total` is the weight of all members together."""
    target, net = member.target, member.net
    earlier = net.head.layer if isinstance(net.head.layer, Corrected) else None
    added = len(names) - len(target.names)
    base = copy.deepcopy(earlier.base if earlier else nn.Sequential(net.neck, net.head.layer)).cpu()
    sizes = site.shape[1], len(names), added + (earlier.added if earlier else 0), len(site)
    head = Corrected(base, *sizes, target.has_classes).eval()
    constant = torch.tensor(target.constant)
    offset = earlier.base_offset.cpu() if earlier else (1 - total) * (constant.softmax(0) if head.classes else constant)
    head.base_offset = nn.functional.pad(offset, (0, added))
    head.base_scale = earlier.base_scale.cpu() if earlier else torch.tensor(total)
    head.temperature = torch.tensor(member.calibration.get("temperature", 1.0))
    return head


@torch.no_grad()
def refit(
    model: Predictor, kept: Kept, site: Labeled, names: list[str], unlabeled: list[Tensor] | None
) -> tuple[Predictor, Tensor]:
    """The model with new heads and the outputs `names`, and its cross-validated outputs for `site`.

    The old model stays as it is, and shares its backbones with the new one.
    """
    total, members, outputs = sum(weight for weight, _ in model.members), [], []
    for number, old in enumerate(_networks(model)):
        head = _new_head(old, site.features[number], names, total)
        member = _with_names(old, names)
        samples, truth = kept.home.features.simulate(1000)
        training, truth = (
            kept.home.features.split(samples)[number],
            nn.functional.pad(truth, (0, len(names) - truth.shape[1])),
        )
        fit = Refit(head, training, truth, unlabeled[number] if unlabeled else None)
        outputs.append(fit.fit(site.features[number], member.target.as_matrix(site.targets)))
        member.net.classes, member.net.width = len(names), head.width
        member.net.neck, member.net.head = nn.Identity(), Head(head).to(member.device).eval()
        members.append(member)
    updated: Predictor = members[0]
    if isinstance(model, Ensemble):
        updated = Ensemble([(weight / total, new) for (weight, _), new in zip(model.members, members, strict=True)])
        updated.calibration = model.calibration
    left_out = _blend(updated, outputs)
    if is_numeric(model.target):
        updated.calibration = updated.target.calibrate(left_out, site.targets)
    return updated, left_out


def _with_names(member: NetworkPredictor, names: list[str]) -> NetworkPredictor:
    """A copy whose target and whose network's own layers can be replaced."""
    new, target = copy.copy(member), copy.copy(member.target)
    target.names, target.constant = names, target.constant + [_NEVER] * (len(names) - len(target.names))
    new.modality, new.net = copy.copy(member.modality), copy.copy(member.net)
    new.modality.target, new.net._modules = target, dict(member.net._modules)
    return new


def update(
    model: Predictor, kept: Kept, labeled: Index, unlabeled: Index | None, parent: RunFolder, metrics: dict[str, Any]
) -> tuple[Predictor, Kept, Evaluation, dict[str, Any]]:
    """The new model, what it keeps, its scores on the kept validation samples, and its `metrics.json`."""
    started, labeled = time.monotonic(), with_keys(labeled)
    if len(labeled) + len(kept.learned_keys) > MOST_LABELS:
        raise UsageError(
            f"update learns from at most {MOST_LABELS:,} labels, those of earlier updates included. "
            "With more, train a new run that has the site as a labeled domain."
        )
    new = [name for name in model.target.names_in(labeled.meta["label"]) if name not in model.classes]
    names = [*model.classes, *new]
    target = _with_names(_networks(model)[0], names).target
    features, targets = (
        observe(model, labeled, "Reading labeled samples").features,
        target.encode(labeled.meta["label"]),
    )
    site, keys = Labeled(features, targets), labeled.meta["key"].tolist()
    home = kept.home.simulated_validation()
    others = None
    if unlabeled is not None:
        unlabeled = with_keys(unlabeled.take(random_rows(len(unlabeled), _MOST_UNLABELED)))
        if len(unlabeled := unlabeled.take(~unlabeled.meta["key"].isin(keys).to_numpy())):
            others = observe(model, unlabeled, "Reading unlabeled samples").features
    updated, left_out = refit(model, kept, site, names, others)

    def before(samples: list[Tensor], truth: Tensor) -> float:
        outputs = outputs_from_features(model, samples).matrix
        return target.score(nn.functional.pad(outputs, (0, len(new)), value=float(outputs.min()) + _NEVER), truth)

    held = outputs_from_features(updated, home.features)
    validation = _evaluation(updated, held, kept.home.targets, labeled)
    scores = {
        "site": (before(features, targets), target.score(left_out[: len(labeled)], targets)),
        "old_domain": (before(home.features, kept.home.targets), validation.scores.score()),
    }
    gains = {name: target.metric.sign * (after - first) for name, (first, after) in scores.items()}
    summary = {
        "labeled": len(labeled),
        "earlier_labeled": len(kept.learned_keys),
        "unlabeled": len(others[0]) if others else 0,
        "new_classes": new,
        **{name: {"before": first, "after": after} for name, (first, after) in scores.items()},
        "gain": gains["site"],
        "cost": -gains["old_domain"],
        "fingerprint": fingerprint(labeled),
    }
    metrics = metrics | summarize({}, updated) | {"parent": os.path.abspath(parent.path), "update": summary}
    metrics |= {"validation": validation.scores.score(), "validation_details": validation.details(updated)}
    seen = of_outputs(updated, held, kept.home.targets)
    new_site = DomainSummary.of(
        target,
        features,
        target.as_matrix(targets),
        seen.take(slice(0)),
        kept.home.targets[:0],
        scales=kept.home.features.scales,
    )
    sites = kept.sites + [new_site] * bool(new_site)
    kept = Kept(replace(kept.home, validation=replace(seen, features=[])), sites, kept.learned_keys + keys)
    return updated, kept, validation, metrics | {"seconds": time.monotonic() - started}


def _evaluation(model: Predictor, held: Outputs, targets: Tensor, any_samples: Index) -> Evaluation:
    scores, features = model.target.scores(), Moments()
    scores.add(held.matrix, targets)
    features.add(held.features)
    return Evaluation(len(targets), scores, any_samples.take(slice(0)), held.matrix, targets, features)


def write_run(
    model: Predictor, kept: Kept, validation: Evaluation, metrics: dict[str, Any], parent: RunFolder, folder: RunFolder
) -> None:
    """What `update` returned. `metrics.json` comes last, since it marks a run as finished."""
    config = parent.read_config()
    fingerprints = config.fingerprints | {"new labels": metrics["update"]["fingerprint"]}
    folder.write_config(replace(config, fingerprints=fingerprints))
    save_predictor(model, folder)
    write_json(folder.reference, reference(validation, model))
    kept.save(folder)
    folder.write_log(parent.read_log() if parent.log.is_file() else [])
    if isinstance(validation.scores, ConfusionMatrix):
        Analysis(folder).write_confusions([validation.scores.cells()])
    if config.settings.report:
        try_report(folder.path, metrics)
    folder.finish(metrics)
