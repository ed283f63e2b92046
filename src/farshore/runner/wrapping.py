"""Everything before a wrapped model's run is finished as a trained one is: all its labeled data is validation data."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from farshore import modalities, targets
from farshore.console import log, saying_once
from farshore.data.domain_names import with_existing_names
from farshore.data.index import Index, Roles
from farshore.data.keys import fingerprint
from farshore.data.names import NO_DOMAIN
from farshore.errors import UsageError, listing
from farshore.inference.evaluation import check_scorable
from farshore.learners import Learner
from farshore.learners.resolve import fill_defaults
from farshore.machine import find_device, reseed
from farshore.modalities.base import Modality
from farshore.modalities.made_up import made_up_input
from farshore.models.network import Network
from farshore.nn.layers import ScaleColumns, Standardize
from farshore.predictors import Outputs, Predictor
from farshore.predictors.network import NetworkPredictor
from farshore.predictors.wrapped import WrappedPredictor
from farshore.runner.execute import execute
from farshore.runner.prepare import Prepared
from farshore.runner.workspace import Workspace
from farshore.settings import Settings, parse
from farshore.storage.folder import Config, RunFolder
from farshore.training.job import Job
from farshore.wrapping.base import Answers, Feeding, ForeignModel
from farshore.wrapping.class_order import match_classes
from farshore.wrapping.columns import AnswerColumns
from farshore.wrapping.feeding import WrapOptions, ask_all, find_feeding, with_pixel_scaling
from farshore.wrapping.memorization import seems_memorized
from farshore.wrapping.reading import Reading
from farshore.wrapping.samples import arranged, handover
from farshore.wrapping.tables import column_dtypes, find_columns, source_dtypes

_FEWEST_SAMPLES = 10
_OF_TRAINING = ("method", "effort", "unlabeled", "tune", "epochs", "batch_size", "lr", "curves")


class _Given(Learner):
    """Learns nothing: its predictor is ready."""

    name = "wrapped"
    chooses_models = True

    def __init__(self, predictor: Predictor) -> None:
        super().__init__(self.Options())
        self._predictor = predictor

    def fit(self, job: Job) -> Predictor:
        return self._predictor


def wrap_model(model: ForeignModel, data: Any, settings: Settings, out: Path, overwrite: bool) -> Predictor:
    """A table is read as one that is not trained on, so that the model gets the cells that it will get later."""
    if idle := [name for name in _OF_TRAINING if getattr(settings, name) != getattr(Settings(), name)]:
        raise UsageError(f"A wrapped model is not trained, so `{idle[0]}` has no effect. Leave it out.")
    declared = {"modality": model.modality, "target_type": model.target_type}
    given = {name: getattr(settings, name) or each for name, each in declared.items()}
    settings = settings.model_copy(update=given | {"method": _Given.name})
    workspace = Workspace.read(data, settings.model_copy(update={"labeled": (NO_DOMAIN,), "classes": ()}))
    preparing = partial(_prepare, model, source_dtypes(data))
    predictor = execute(workspace, settings, out, overwrite=overwrite, preparing=preparing)
    assert isinstance(predictor, WrappedPredictor)
    predictor.known = None
    return predictor


def _prepare(model: ForeignModel, dtypes: dict[str, Any], workspace: Workspace, given: Settings, out: Path) -> Prepared:
    modality = _modality(workspace.index, given, given.backbone or handover(workspace.index.modality).light_backbone)
    workspace.index = _without_splits(workspace.index, modality.settings)
    answer_columns = model.columns if isinstance(model, AnswerColumns) else ()
    with saying_once(*(f"--ignore-columns {name}." for name in answer_columns)):  # They rightly give the label away.
        roles, skipped = workspace.roles(modality)
    reference = roles.train.joined(roles.validation)
    if len(reference) < (2 if modality.target.dense else _FEWEST_SAMPLES):
        raise UsageError(f"{len(reference)} labeled samples are too few to judge a model by. Give at least 10.")
    usual = _usual_feeding(model, reference, given, dtypes)
    encoder = _encoder(modality, reference, model)
    feeding, answers = find_feeding(model, usual, modality, reference)
    own_features = answers.features is not None and not given.backbone
    if not (own_features or given.backbone) and handover(modality.name).light_backbone:
        encoder = _encoder(_modality(workspace.index, given, None), reference, model)
    predictor = _predictor(model, feeding, answers, encoder, own_features, reference, given)
    reference = (
        reference
        if predictor.known is None
        else reference.take(reference.meta["key"].isin(predictor.known[0]).to_numpy())
    )
    check_scorable(predictor.target, roles.test)

    nothing = reference.take(slice(0))
    roles = Roles(nothing, reference, nothing, roles.test, roles.labeled_domains, (), roles.test_domains)
    domains = {"labeled": roles.labeled_domains, "test": roles.test_domains}
    predictor.modality.settings = settings = predictor.settings.model_copy(update=domains)
    job = Job(settings, predictor.modality, nothing, reference, nothing, RunFolder(out))
    features = "its own" if own_features else settings.backbone
    job.results = {"backbone": model.name, "tune": "head"}
    job.results["wrapped"] = {
        "kind": model.kind,
        "name": model.name,
        "stored": model.code is None,
        "features": features,
    }
    job.results["wrapped"]["seems_trained_on_data"] = _warn_if_memorized(predictor, reference)
    fingerprints = {"validation data": fingerprint(reference), "test data": fingerprint(roles.test)}
    return Prepared(_Given(predictor), job, roles, skipped, Config(settings, workspace.data, fingerprints))


def _modality(index: Index, given: Settings, backbone: str | None) -> Modality:
    """With a backbone that needs no training. By default, every labeled domain but those of `--test` is reference."""
    kind, given = modalities.find(index.modality), with_existing_names(given, index.domains)
    with_labels = [name for name in index.meta["domain"][index.has_label].unique() if name not in (given.test or ())]
    if not with_labels:
        raise UsageError(f"The data has no labels to judge the model by ({index.layout}). Check --label-column.")
    chosen = {
        "modality": kind.name,
        "target_type": index.target,
        "metric": targets.find(index.target).check_metric(given.metric).name,
        "backbone": backbone or kind.default_backbone(frozenset({"features"})),
        "labeled": given.labeled or tuple(with_labels),
        "classes": (),
        "image_size": None,
    }
    modality = kind(given.model_copy(update=chosen))
    tune = "head" if "head" in modality.tunes() else modality.tunes()[0]
    modality.settings = modality.settings.model_copy(update={"tune": tune})
    modality.settings = fill_defaults(modality, [], len(index))
    return modality


def _without_splits(index: Index, settings: Settings) -> Index:
    split = index.meta["split"]
    is_reference = index.meta["domain"].isin(settings.labeled)
    if {"train"} < set(split[is_reference]):
        log.warning("The data has a train split, and all splits are used. If the model learned from it, leave it out.")
    return replace(index, meta=index.meta.assign(split=split.mask(is_reference, "")))


def _usual_feeding(model: ForeignModel, reference: Index, given: Settings, dtypes: dict[str, Any]) -> Feeding:
    """What the data and the settings say. Sparse features count as scikit-learn's reader counts them."""
    options = parse(WrapOptions, given.options.get("wrap", {}), "wrap.")
    feeding = Feeding(size=[given.image_size] * 2 if given.image_size else None)
    if options.mean or options.std:
        feeding = replace(feeding, mean=list(options.mean or [0.0]), std=list(options.std or [1.0]))
    if reference.modality == "table":
        return replace(feeding, columns=column_dtypes(reference, model.columns or list(reference.inputs), dtypes))
    if reference.modality == "sparse":
        first = int(all(0 not in row[:1] for row in reference.inputs["indices"]))
        return replace(feeding, width=reference.extras["width"] - first, first_feature=first)
    if reference.modality == "audio":
        return replace(feeding, rate=options.rate or mode(clip.rate for clip in reference.inputs["source"]))
    return feeding


def _encoder(modality: Modality, reference: Index, model: ForeignModel) -> NetworkPredictor:
    """Fitted to the data's own classes. A table's features are the model's columns, or all but a model's answers."""
    if model.columns and modality.name == "table":
        columns = find_columns(reference, model.columns)
        others = [name for name in reference.inputs if name not in columns and reference.inputs[name].nunique() > 1]
        reference = replace(
            reference, inputs=reference.inputs[others if isinstance(model, AnswerColumns) and others else columns]
        )
    modality.target.names = modality.find_classes(reference)
    modality.target.fit(reference.meta["label"])
    reseed(torch.device("cpu"), modality.settings.seed, "backbone")
    backbone = modality.fit(reference)
    backbone.set_tune(modality.settings.tune or "all")
    net = Network(backbone, len(modality.target.names) if modality.target.dense else 1)
    net.standardize, net.neck = nn.Identity(), nn.Identity()
    return NetworkPredictor(modality, net, find_device(modality.settings.device))


def _predictor(
    model: ForeignModel,
    feeding: Feeding,
    answers: Answers,
    encoder: NetworkPredictor,
    own_features: bool,
    reference: Index,
    given: Settings,
) -> WrappedPredictor:
    """`answers` are for the first few samples, which for masks must do."""
    modality, target = encoder.modality, encoder.target
    if target.dense:
        reading = Reading.of(answers, None, target)
        if len(reading.names) != len(target.names):
            raise UsageError(
                f"The model has {len(reading.names)} classes, and the masks {len(target.names)}: "
                f"{listing(target.names)}. List the model's classes, in its order, in the data's classes.txt."
            )
        return WrappedPredictor(model, feeding, reading, encoder, own_features)
    unscaled = "pixels" in modality.traits and feeding.form != "plain" and (feeding.mean, feeding.std) == ([0], [1])
    if unscaled and target.has_classes and "wrap" not in given.options:
        feeding = with_pixel_scaling(model, feeding, modality, reference)
    answers = ask_all(model, feeding, modality, reference)
    reading = Reading.of(answers, model.classes, target)
    if target.link == "identity":
        vars(target)["sign"] = 0  # Or answers would be kept to the sign of the labels.
    else:
        reading = _settle_classes(model, reading, answers, reference, modality, given)
    predictor = WrappedPredictor(model, feeding, reading, encoder, own_features)
    _remember(predictor, answers, reference)
    given_as = handover(modality.name)
    some = given_as.plain(modality, reference.take(slice(given_as.batch_size)), feeding)
    for doubt in model.doubts(next(arranged(some, feeding))[1]):
        log.warning("%s", doubt)
    with suppress(UsageError):
        if model.code is not None and (made_up := made_up_input(modality, feeding.columns)) is not None:
            first, second = (predictor.outputs_for(made_up) for _ in range(2))
            predictor.probe = {"input": made_up, "outputs": first} if np.allclose(first, second) else None
    return predictor


def _settle_classes(
    model: ForeignModel, reading: Reading, answers: Answers, reference: Index, modality: Modality, given: Settings
) -> Reading:
    """Give the target the model's classes, in the model's order and the data's spelling."""
    target, labels = modality.target, reference.meta["label"]
    reading = reading.completed(target.names, answers.names) if not model.classes else reading
    outputs = reading.outputs(answers, target).nan_to_num()
    chosen = outputs == outputs.amax(1, keepdim=True) if target.has_classes else outputs > 0
    agreement = (target.as_matrix(target.encode(labels)).T @ chosen.float()).numpy()
    named = not isinstance(model, AnswerColumns) or reading.scale == "labels"
    target.names = match_classes(reading.names, target.names, given.classes, agreement, named)
    if strange := target.unknown_names(labels):
        log.warning("The model does not know these classes, so they are not scored: %s.", listing(strange))
    target.fit(labels[target.scorable(labels)])
    return reading


def _remember(predictor: WrappedPredictor, answers: Answers, reference: Index) -> None:
    """Scale the encoder's features, and note the outputs of the samples that can be scored."""
    found, net = predictor.outputs(answers, reference), predictor.encoder.net
    if not predictor.own_features and net.backbone.tune == "head":
        scaling = (Standardize if predictor.modality.pretrained() else ScaleColumns)(found.features.shape[1])
        scaling.fit(found.features)
        found.features = scaling(found.features)
        net.standardize = scaling.to(predictor.device)
    answered = found.matrix.isfinite().all(1).numpy()
    if answered.sum() < _FEWEST_SAMPLES:
        raise UsageError(f"The model answers for only {answered.sum()} of the samples. Check its inputs.")
    if not answered.all():
        log.warning("Left out, as the model has no answer for them: %s.", listing(reference.meta["name"][~answered]))
    keys = reference.meta["key"]
    rows = np.flatnonzero(answered & ~keys.duplicated().to_numpy())
    predictor.known = pd.Index(keys.iloc[rows]), Outputs(rows, found.matrix[rows], found.features[rows])


def _warn_if_memorized(predictor: WrappedPredictor, reference: Index) -> bool:
    if predictor.target.dense:
        return False
    same_size = predictor.model.training_size == len(reference)
    reference = reference.take(predictor.target.scorable(reference.meta["label"]))
    reference = reference.take(~reference.meta["key"].duplicated().to_numpy())
    found, labels = predictor.read(reference), predictor.target.encode(reference.meta["label"])
    if memorized := seems_memorized(predictor.target, found.matrix, labels, found.features, same_size):
        log.warning(
            "The data looks like the model's own training data: it makes far fewer errors there than such data allows. "
            "If so, the run's score is too good, and audits will mislead. Wrap it on samples that are new to it."
        )
    return memorized
