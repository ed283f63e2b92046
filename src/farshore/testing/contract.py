"""Each promise of a method or a learner, checked by real runs on toy data."""

import copy
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from farshore import modalities
from farshore.errors import UsageError
from farshore.files import read_json
from farshore.inference.evaluation import evaluate
from farshore.learners.network import NetworkLearner
from farshore.learners.resolve import make_job, make_learner, make_modality
from farshore.machine import keeping_global_state
from farshore.methods.combine import combine, supports
from farshore.methods.context import Context
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor
from farshore.predictors.stored import load_predictor
from farshore.runner.execute import execute
from farshore.runner.prepare import prepare
from farshore.runner.workspace import Workspace
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.testing.toy_runs import OTHER_LABELS, isolated, scratch_folder, toy_settings, toy_workspace
from farshore.training.job import Job
from farshore.training.loop import Loop

_STOPS = (2, 6)
"""The repeated run is stopped at these pauses between steps, each counted from its last start."""


class ContractError(AssertionError):
    """A method broke a promise."""


def check_method(name: str, modality: str | None = None, **settings: Any) -> None:
    """Raise an `AssertionError` that names the first promise which the method or the learner breaks.

    It must train on data with missing classes and a last batch of one, move the weights differently from `erm`,
    repeat under a seed, resume to the same weights, predict deterministically, and save only what predicts.

    Args:
        name: a registered method or learner, or several joined by `+`.
        modality: a data type. By default it is each one that the method's `needs` allow, and on one of them the
            method also trains on numbers and on tags, if it claims those.
        settings: any settings of the toy runs, such as `tune="last"`, `target_type="number"` or `**{"mad.heads": 2}`.
    """
    for kind, given in [(modality, settings)] if modality else _cases(name, settings):
        with keeping_global_state(), tempfile.TemporaryDirectory() as scratch, isolated():
            _check(toy_workspace(kind, given.get("target_type")), toy_settings(name, kind, given), Path(scratch))


def toy_context(method: str, modality: str = "table", **settings: Any) -> Context:
    """A run of `method` on toy data, at its first step, for testing hooks one by one."""
    return toy_loop(method, modality, **settings).run


def toy_loop(method: str, modality: str, **settings: Any) -> Loop:
    with isolated():
        workspace = toy_workspace(modality, settings.get("target_type"))
        prepared = prepare(workspace, toy_settings(method, modality, settings), scratch_folder() / "unused")
        learner = prepared.learner
        if not isinstance(learner, NetworkLearner):
            learner = NetworkLearner(NetworkLearner.Options(), learner.methods or combine("erm", Settings()))
            learner.validate(prepared.job)
        loop = learner.loop
        assert loop
        loop.parts.load()
    loop.run.set_mode(True)
    return loop


def _cases(name: str, settings: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    parts = make_learner(Settings(method=name)).parts
    kinds = [kind for kind in modalities.names() if supports(parts, kind)]
    labeled_by_sample = [kind for kind in kinds if "one-label" in modalities.find(kind).traits]
    if settings.get("target_type") in OTHER_LABELS:
        return [(kind, settings) for kind in labeled_by_sample]
    cases = [(kind, settings) for kind in kinds]
    if not any(part.needs.classes for part in parts):
        cases += [(kind, settings | {"target_type": each}) for kind in labeled_by_sample[-1:] for each in OTHER_LABELS]
    return cases


def _check(workspace: Workspace, settings: Settings, scratch: Path) -> None:
    index = workspace.index

    def require(kept: bool, promise: str) -> None:
        if not kept:
            raise ContractError(f"{settings.method} on {index.modality} data ({index.target} labels) must {promise}.")

    with _recording_steps() as steps:
        trained = execute(workspace, settings, scratch / "whole")
    assert trained
    folder, weights, samples = RunFolder(scratch / "whole"), _weights(trained), index.of("t")
    resolved, outputs = folder.read_config().settings, evaluate(trained, samples, "").outputs
    require(all(value.isfinite().all() for value in weights.values()), "keep its weights finite")
    require(math.isfinite(read_json(folder.metrics)["test_mean"]), "give a score")

    if by_gradient := isinstance(make_learner(resolved), NetworkLearner):
        options = {name: each for name, each in resolved.options.items() if name == resolved.modality}
        plain = resolved.model_copy(update={"method": "erm", "unlabeled": (), "options": options})
        plain_weights, plain_steps = _baseline(plain.model_dump_json())
        if settings.method != "erm":
            require(not _same(weights, plain_weights) or steps != plain_steps, "move the weights differently from erm")
        require(len(set(steps)) > 1 or not _same(weights, plain_weights), "train")
    else:
        fitted = evaluate(trained, index.of("a"), "").outputs
        require(len(fitted.unique(dim=0)) > 1, "give answers that depend on the input")

    again, last_steps = _stopped_and_resumed(_job(workspace, resolved, scratch / "again"))
    same = _same(weights, _weights(again)) and steps[len(steps) - len(last_steps) :] == last_steps
    same = same and (bool(weights) or torch.equal(outputs, evaluate(again, samples, "").outputs))
    require(same, "reach the same weights under the same seed, also when it is stopped and resumed")

    try:
        loaded = load_predictor(folder, "cpu")
    except UsageError as error:
        raise ContractError(f"{settings.method} must be saved in a form that loads without it. {error}") from None
    first, second = (evaluate(loaded, samples, "").outputs for _ in range(2))
    require(torch.equal(first, second), "predict deterministically")
    require(torch.allclose(first, outputs, atol=1e-4), "predict the same after it is saved and loaded")
    unused = _unused_parameters(loaded, workspace) if isinstance(loaded, NetworkPredictor) and by_gradient else []
    require(not unused, f"save nothing that only training needs, such as {unused[:3]}")


def _job(workspace: Workspace, resolved: Settings, out: Path) -> Job:
    learner = make_learner(resolved)
    modality = make_modality(resolved, learner)
    roles, _ = workspace.roles(modality)
    job = make_job(learner, modality, roles.train, roles.validation, roles.unlabeled, RunFolder(out))
    if not learner.chooses_models:
        job.built = job.backbone
    out.mkdir(exist_ok=True)
    return job


def _fit(job: Job) -> Predictor:
    """With a new learner on a copy of the job, so that only its folder carries over from an earlier attempt."""
    shared = {id(part): part for part in (job.train, job.validation, job.unlabeled)}
    learner, job = make_learner(job.settings), copy.deepcopy(job, shared)
    learner.validate(job)
    return learner.fit(job)


def _stopped_and_resumed(job: Job) -> tuple[Predictor, list[float]]:
    """The result, and the steps since the last start. It shows that a seed repeats and that a checkpoint is whole."""
    for pauses in _STOPS:
        with suppress(KeyboardInterrupt), _stopped_after(pauses), _recording_steps() as steps:
            return _fit(job), steps
    with _recording_steps() as steps:
        return _fit(job), steps


@cache
def _baseline(settings: str) -> tuple[dict[str, Tensor], list[float]]:
    plain = Settings.model_validate_json(settings)
    with tempfile.TemporaryDirectory() as scratch, _recording_steps() as steps:
        job = _job(toy_workspace(str(plain.modality), plain.target_type), plain, Path(scratch))
        return _weights(make_learner(plain).fit(job)), steps


def _unused_parameters(model: NetworkPredictor, workspace: Workspace) -> list[str]:
    """Saved parameters that no prediction depends on."""
    net = model.net.requires_grad_(True)
    logits = model.modality.logits(
        lambda x: net(net.backbone.prefix(x)), model.modality.decode(workspace.index.of("t").take(slice(2)))
    )
    torch.stack([each.sum() for each in logits]).sum().backward()
    return [name for name, parameter in net.named_parameters() if parameter.grad is None]


def _weights(model: Predictor) -> dict[str, Tensor]:
    """Empty for a predictor that is no network, which is compared by its outputs."""
    return model.net.state_dict() if isinstance(model, NetworkPredictor) else {}


def _same(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


@contextmanager
def _recording_steps() -> Iterator[list[float]]:
    """Yield a checksum of the live weights after each step. The kept weights alone may come from an early one."""
    checksums, step = [], Loop._step

    def recorded(loop: Loop) -> None:
        step(loop)
        values = torch.cat([value.flatten() for value in loop.run.weights().values()])
        checksums.append(values.abs().sum(dtype=torch.float64).item())

    with mock.patch.object(Loop, "_step", recorded):
        yield checksums


@contextmanager
def _stopped_after(pauses: int) -> Iterator[None]:
    """Act as if Ctrl-C came before the loop's nth pause."""
    calls = iter(range(1, pauses + 1))

    @contextmanager
    def deferred_stop() -> Iterator[Any]:
        yield mock.Mock(is_set=lambda: next(calls, pauses) == pauses)

    with mock.patch("farshore.training.loop.deferred_stop", deferred_stop):
        yield
