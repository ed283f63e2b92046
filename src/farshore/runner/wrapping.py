"""Everything before a wrapped model's run is finished as a trained one is: all its labeled data is validation data."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from farshore import modalities, targets
from farshore.console import log
from farshore.data.domain_names import with_existing_names
from farshore.data.index import Index, Roles
from farshore.data.keys import fingerprint
from farshore.data.names import NO_DOMAIN, WRAPPED
from farshore.errors import UsageError
from farshore.inference.decisions import check_min_recall
from farshore.inference.evaluation import check_scorable
from farshore.inference.screening import screen
from farshore.learners import Learner
from farshore.learners.resolve import fill_defaults
from farshore.modalities.base import Modality
from farshore.models.hub import ModelUnavailableError
from farshore.predictors import Predictor
from farshore.predictors.wrapped import WrappedPredictor
from farshore.runner.execute import execute
from farshore.runner.prepare import Prepared
from farshore.runner.workspace import Workspace
from farshore.runner.wrapped_predictor import FEWEST_SAMPLES, best_encoder, make_predictor, usual_feeding
from farshore.settings import Settings
from farshore.storage.folder import Config, RunFolder
from farshore.training.job import Job
from farshore.wrapping.base import ForeignModel
from farshore.wrapping.feeding import find_feeding
from farshore.wrapping.memorization import seems_memorized
from farshore.wrapping.samples import handover
from farshore.wrapping.tables import source_dtypes

OWN = "own"
"""As `--backbone`: the features of the model itself."""
_OF_TRAINING = ("method", "effort", "unlabeled", "tune", "epochs", "batch_size", "lr", "curves")


class _Given(Learner):
    """Learns nothing: its predictor is ready."""

    name = WRAPPED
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
    workspace = replace(workspace, _audited=True)  # The findings of `check` advise on training, unlike the reader's.
    screen(workspace.index, (each for each in workspace.index.problems if not each.fatal), skip_bad=False)
    preparing = partial(_prepare, model, source_dtypes(data))
    predictor = execute(workspace, settings, out, overwrite=overwrite, preparing=preparing)
    assert isinstance(predictor, WrappedPredictor)
    predictor.known = None
    return predictor


def _prepare(model: ForeignModel, dtypes: dict[str, Any], workspace: Workspace, given: Settings, out: Path) -> Prepared:
    usual_way, named = handover(workspace.index.modality), None if given.backbone == OWN else given.backbone
    modality = _modality(workspace.index, given, named or usual_way.light_backbone)
    workspace.index = _without_splits(workspace.index, modality.settings)
    roles, skipped = workspace.roles(modality)
    reference = roles.train.joined(roles.validation)
    if len(reference) < (2 if modality.target.dense else FEWEST_SAMPLES):
        raise UsageError(f"{len(reference)} labeled samples are too few to judge a model by. Give at least 10.")
    usual = usual_feeding(model, reference, given, dtypes)
    encoder = best_encoder(modality, reference, model)
    feeding, answers = find_feeding(model, usual, modality, reference)
    own_features = answers.features is not None and not named
    if given.backbone == OWN and not own_features:
        raise UsageError(f"{model.name} shows no features. Leave out --backbone {OWN}.")
    if usual_way.light_backbone and not given.backbone and not (own_features and usual_way.prefers_own_features):
        try:
            encoder, own_features = best_encoder(_modality(workspace.index, given, None), reference, model), False
        except ModelUnavailableError as error:
            if not own_features:
                raise
            log.warning("The model's own features are used, from which `update` learns less. %s", error)
    predictor = make_predictor(model, feeding, answers, encoder, own_features, reference, given)
    if predictor.known is not None:
        reference = reference.take(reference.meta["key"].isin(predictor.known[0]).to_numpy())
    check_min_recall(predictor.target, given.min_recall, reference.meta["label"])
    check_scorable(predictor.target, roles.test)

    nothing = reference.take(slice(0))
    roles = Roles(nothing, reference, nothing, roles.test, roles.labeled_domains, (), roles.test_domains)
    domains = {"labeled": roles.labeled_domains, "test": roles.test_domains}
    predictor.modality.settings = settings = predictor.settings.model_copy(update=domains)
    job = Job(settings, predictor.modality, nothing, reference, nothing, RunFolder(out))
    features = OWN if own_features else settings.backbone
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
