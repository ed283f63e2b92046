"""Each promise of a method, checked by real runs on toy data."""

import json
import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from farshore import modalities
from farshore.console import log
from farshore.errors import UsageError
from farshore.files import read_json
from farshore.inference.evaluation import evaluate
from farshore.learners.network import NetworkLearner
from farshore.learners.resolve import make_learner
from farshore.methods.combine import combine, reads_unlabeled, supports
from farshore.methods.context import Context
from farshore.predictors.network import NetworkPredictor
from farshore.predictors.stored import load_predictor
from farshore.runner.execute import execute
from farshore.runner.prepare import prepare
from farshore.runner.workspace import Workspace
from farshore.settings import Settings, merge, parse
from farshore.storage.folder import RunFolder
from farshore.testing import toys
from farshore.training.loop import Loop


class ContractError(AssertionError):
    """A method broke a promise."""


def check_method(name: str, modality: str | None = None, **settings: Any) -> None:
    """Raise an `AssertionError` that names the first promise which the method breaks.

    It must train on data with missing classes and a last batch of one, move the weights differently from `erm`,
    repeat under a seed, resume to the same weights, predict deterministically, and save only what predicts.

    Args:
        name: a registered method, or several joined by `+`.
        modality: a data type; by default each one that the method's `needs` allow.
        settings: any settings of the toy runs, such as `tune="last"` or `**{"mad.heads": 2}`.
    """
    methods = make_learner(Settings(method=name)).parts
    for kind in [modality] if modality else [each for each in modalities.names() if supports(methods, each)]:
        with tempfile.TemporaryDirectory() as scratch, _isolated():
            _check(_workspace(kind), _settings(name, kind, settings), Path(scratch))


def toy_context(method: str, modality: str = "table", **settings: Any) -> Context:
    """A run of `method` on toy data, at its first step, for testing hooks one by one."""
    with _isolated():
        prepared = prepare(_workspace(modality), _settings(method, modality, settings), _home() / "unused")
        learner = prepared.learner
        if not isinstance(learner, NetworkLearner):
            learner = NetworkLearner(NetworkLearner.Options(), learner.methods or combine("erm", Settings()))
            learner.rehearse(prepared.job)
        loop = learner.loop
        assert loop
        loop.parts.load()
    loop.run.set_mode(True)
    return loop.run


def _check(workspace: Workspace, settings: Settings, scratch: Path) -> None:
    def require(kept: bool, promise: str) -> None:
        if not kept:
            raise ContractError(f"{settings.method} on {workspace.index.modality} data must {promise}.")

    with _watched() as path:
        trained = execute(workspace, settings, scratch / "whole")
    assert trained
    folder = RunFolder(scratch / "whole")
    resolved, weights = folder.read_config().settings, folder.read_weights()
    require(all(value.isfinite().all() for value in weights.values()), "keep its weights finite")
    require(math.isfinite(read_json(folder.metrics)["test_mean"]), "give a score")

    plain = resolved.model_copy(update={"method": "erm", "unlabeled": (), "options": _own(resolved)})
    plain_weights, plain_path = _baseline(plain.model_dump_json())
    if settings.method != "erm":
        require(not _same(weights, plain_weights) or path != plain_path, "move the weights differently from erm")
    require(len(set(path)) > 1 or not _same(weights, plain_weights), "train")

    # The second run is stopped twice, so it shows both that a seed repeats and that a checkpoint is whole.
    for pauses in (2, 6):
        try:
            with _stopped_after(pauses):
                execute(workspace, settings, scratch / "again", resume=True)
        except KeyboardInterrupt:
            pass
    with _watched() as last_part:
        execute(workspace, settings, scratch / "again", resume=True)
    same = (
        _same(weights, RunFolder(scratch / "again").read_weights()) and path[len(path) - len(last_part) :] == last_part
    )
    require(same, "reach the same weights under the same seed, also when it is stopped and resumed")

    try:
        loaded, samples = load_predictor(folder, "cpu"), workspace.index.of("t")
    except UsageError as error:
        raise ContractError(f"{settings.method} must be saved in a form that loads without it. {error}") from None
    first, second, live = (evaluate(model, samples, "").outputs for model in (loaded, loaded, trained))
    require(torch.equal(first, second), "predict deterministically")
    require(torch.allclose(first, live, atol=1e-4), "predict the same after it is saved and loaded")
    idle = _idle(loaded, workspace) if isinstance(loaded, NetworkPredictor) and path else []
    require(not idle, f"save nothing that only training needs, such as {idle[:3]}")


def _idle(model: NetworkPredictor, workspace: Workspace) -> list[str]:
    """Saved parameters that no prediction depends on."""
    net = model.net.requires_grad_(True)
    logits = model.modality.logits(
        lambda x: net(net.backbone.prefix(x)), model.modality.decode(workspace.index.of("t"))
    )
    torch.stack([each.sum() for each in logits]).sum().backward()
    return [name for name, parameter in net.named_parameters() if parameter.grad is None]


def _same(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def _own(settings: Settings) -> dict[str, Any]:
    return {name: options for name, options in settings.options.items() if name == settings.modality}


@cache
def _baseline(settings: str) -> tuple[dict[str, Tensor], list[float]]:
    plain = parse(Settings, json.loads(settings))
    with tempfile.TemporaryDirectory() as scratch, _watched() as path:
        execute(_workspace(str(plain.modality)), plain, Path(scratch))
        return RunFolder(Path(scratch)).read_weights(), path


@contextmanager
def _watched() -> Iterator[list[float]]:
    """Yield a checksum of the live weights after each step. The kept weights alone may come from an early one."""
    path, step = [], Loop._step

    def watch(loop: Loop) -> None:
        step(loop)
        path.append(sum(value.double().abs().sum().item() for value in loop.run.weights().values()))

    with mock.patch.object(Loop, "_step", watch):
        yield path


@contextmanager
def _stopped_after(pauses: int) -> Iterator[None]:
    """Act as if Ctrl-C came before the loop's nth pause."""
    calls = iter(range(1, pauses + 1))
    stop = mock.Mock(is_set=lambda: next(calls, pauses) == pauses)
    with mock.patch("farshore.training.loop.deferred_stop") as deferred:
        deferred.return_value.__enter__.return_value = stop
        deferred.return_value.__exit__.return_value = False
        yield


@contextmanager
def _isolated() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        with mock.patch.dict("os.environ", FARSHORE_CACHE=str(_home() / "cache")):
            yield
    finally:
        log.setLevel(level)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="farshore-")


def _home() -> Path:
    return Path(_scratch().name)


@cache
def _workspace(modality: str) -> Workspace:
    return Workspace.read(toys.write_data(modality, _home() / modality), Settings())


@cache
def _backbone(modality: str) -> str:
    return str(toys.write_backbone(modality, _home() / f"{modality}-backbone"))


def _settings(name: str, modality: str, given: dict[str, Any]) -> Settings:
    methods = make_learner(Settings(method=name)).parts
    several = any(method.needs.domains == "several-labeled" for method in methods)
    values: dict[str, Any] = {
        "method": name,
        "labeled": "a,b" if several else "a",
        "test": "t",
        "epochs": 3,
        "batch_size": 8,
    }
    values |= {"unlabeled": "u,v" if reads_unlabeled(methods) else (), "device": "cpu", "report": False}
    if toys.toy(modality).write_backbone:
        values["backbone"] = _backbone(modality)
    return parse(Settings, merge(values, toys.toy(modality).settings, given))
