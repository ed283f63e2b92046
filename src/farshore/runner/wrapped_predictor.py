"""Makes a predictor of a model from elsewhere, by what its answers for the reference data show."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from statistics import mode
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import scale
from torch import nn

from farshore.console import log
from farshore.data.index import Index
from farshore.errors import UsageError, listing
from farshore.machine import find_device, reseed
from farshore.modalities.base import Modality
from farshore.modalities.made_up import made_up_input
from farshore.models.network import Network
from farshore.nn.layers import ScaleColumns, Standardize
from farshore.predictors import Outputs
from farshore.predictors.network import NetworkPredictor
from farshore.predictors.wrapped import WrappedPredictor
from farshore.settings import Settings, parse
from farshore.spelling import fold
from farshore.wrapping.base import Answers, Feeding, ForeignModel
from farshore.wrapping.class_order import match_classes
from farshore.wrapping.columns import AnswerColumns
from farshore.wrapping.feeding import WrapOptions, ask_all, with_clean_cells, with_pixel_scaling
from farshore.wrapping.reading import Reading
from farshore.wrapping.samples import arranged, handover
from farshore.wrapping.tables import column_dtypes, find_columns

FEWEST_SAMPLES = 10
_COMPARED = 1000


def usual_feeding(model: ForeignModel, reference: Index, given: Settings, dtypes: dict[str, Any]) -> Feeding:
    """What the data and the settings say. Sparse features count as scikit-learn's reader counts them."""
    options = parse(WrapOptions, given.options.get("wrap", {}), "wrap.")
    feeding = Feeding(size=[given.image_size] * 2 if given.image_size else None, clean=bool(options.clean))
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


def best_encoder(modality: Modality, reference: Index, model: ForeignModel) -> NetworkPredictor:
    """Of the data type's ways to encode samples, the one under which a linear model fits the labels best.

    Sites are compared and mended by linear models of the features. Options that users have set stay as they are.
    """
    first, own = _fit_encoder(modality, reference, model), modality.settings.options.get(modality.name, {})
    encoders = [first]
    for options in handover(modality.name).other_encodings:
        if all(own.get(name) is None for name in options):
            changed = modality.settings.options | {modality.name: own | options}
            other = type(modality)(modality.settings.model_copy(update={"options": changed}))
            encoders.append(_fit_encoder(other, reference, model))
    if len(encoders) == 1:
        return first
    some = reference.take(np.random.default_rng(0).permutation(len(reference))[:_COMPARED])
    labels = first.target.as_matrix(first.target.encode(some.meta["label"])).numpy()

    def fit(encoder: NetworkPredictor) -> float:
        """Minus the squared error of ridge regression, with each sample left out."""
        features = scale(encoder.read(some, "Comparing encodings").features.double().numpy())
        return RidgeCV(np.logspace(-1, 4, 6)).fit(features, labels).best_score_

    return max(encoders, key=fit)


@contextmanager
def _without_warnings() -> Iterator[None]:
    """What an encoder leaves out, the model may well use."""

    def is_note(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING

    log.addFilter(is_note)
    try:
        yield
    finally:
        log.removeFilter(is_note)


def _fit_encoder(modality: Modality, reference: Index, model: ForeignModel) -> NetworkPredictor:
    """Fitted to the data's own classes. A table's features are the model's columns, or all but a model's answers."""
    if model.columns and modality.name == "table":
        columns = find_columns(reference, model.columns)
        inputs = reference.inputs[columns]
        if isinstance(model, AnswerColumns) and (reference.inputs.drop(columns=columns).nunique() > 1).any():
            inputs = reference.inputs.assign(**dict.fromkeys(columns, 0.0))  # A constant is known, and no feature.
        reference = replace(reference, inputs=inputs)
    modality.target.names = modality.find_classes(reference)
    modality.target.fit(reference.meta["label"])
    reseed(torch.device("cpu"), modality.settings.seed, "backbone")
    with _without_warnings():
        backbone = modality.fit(reference)
    backbone.set_tune(modality.settings.tune or "all")
    net = Network(backbone, len(modality.target.names) if modality.target.dense else 1)
    net.standardize, net.neck = nn.Identity(), nn.Identity()
    return NetworkPredictor(modality, net, find_device(modality.settings.device))


def make_predictor(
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
        if (own := {fold(name): name for name in reading.names}).keys() == set(map(fold, target.names)):
            reading = replace(reading, names=[own[fold(name)] for name in target.names])
        return WrappedPredictor(model, feeding, reading, encoder, own_features)
    unscaled = "pixels" in modality.traits and feeding.form != "plain" and (feeding.mean, feeding.std) == ([0], [1])
    if unscaled and target.has_classes and "wrap" not in given.options:
        feeding = with_pixel_scaling(model, feeding, modality, reference)
    if "wrap" not in given.options:
        feeding = with_clean_cells(model, feeding, modality, reference)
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
    if answered.sum() < FEWEST_SAMPLES:
        raise UsageError(f"The model answers for only {answered.sum()} of the samples. Check its inputs.")
    if not answered.all():
        log.warning("Left out, as the model has no answer for them: %s.", listing(reference.meta["name"][~answered]))
    keys = reference.meta["key"]
    rows = np.flatnonzero(answered & ~keys.duplicated().to_numpy())
    predictor.known = pd.Index(keys.iloc[rows]), Outputs(rows, found.matrix[rows], found.features[rows])
