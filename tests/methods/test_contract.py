from pathlib import Path
from typing import ClassVar

import pytest
import torch
from torch import nn

from farshore.errors import UsageError
from farshore.learners import HeadLearner
from farshore.learners.base import LEARNERS
from farshore.learners.resolve import nameable
from farshore.methods import Head, Method, registry
from farshore.methods.cards import card
from farshore.nn.classifier import Classifier
from farshore.plugins import load_plugins
from farshore.testing import check_method, contract

BUILT_IN = {name: each for name, each in nameable().items() if each.__module__.startswith("farshore.")}
PAIRS = [(name, modality) for name, method in BUILT_IN.items() for modality in card(method)["modalities"]]
# Audio shares its network with series, so it runs one method of each kind. `benchmarks/gpu.py` runs every pair.
ON_AUDIO = {"erm", "mad", "dsbf", "linear", "trees", "self-train", "adabn", "dsu", "mixup", "fixmatch", "gud"}
PAIRS = [(name, modality) for name, modality in PAIRS if modality != "audio" or name in ON_AUDIO]
# Nine steps are too few for a layer that fires once in a hundred, and need no long ascents or wide layers.
QUICK = {"padain.p": 0.5, "gud.steps": 2, "m-ada.steps": 2, "dsbf.bottleneck": 16}
MIXES = [f"mad+{name}" for name in ("mixup", "augmix", "acvc", "padain", "mixstyle", "dsu", "dsbf")]
EXAMPLE = Path(__file__).parents[2] / "examples" / "smoothing.py"


def variation(name, modality):
    """Each pair runs once. Images train under autocast, and two other data types bring numbers and tags."""
    if modality == "image":
        return {"precision": "bf16"}
    target_type = {"sparse": "number", "series": "multilabel"}.get(modality)
    return {"target_type": target_type} if target_type and not BUILT_IN[name].needs.classes else {}


@pytest.mark.parametrize(("name", "modality"), sorted(PAIRS, key=lambda pair: pair[::-1]))
def test_every_method_on_the_data_types_that_it_claims(name, modality):
    check_method(name, modality, **QUICK, **variation(name, modality))


@pytest.mark.parametrize("target_type", ["number", "multilabel"])
def test_numbers_and_tags_are_trained_on_or_refused(target_type):
    for name, method in BUILT_IN.items():
        covered = [variation(*pair).get("target_type") for pair in PAIRS if pair[0] == name]
        if method.needs.classes:
            with pytest.raises(UsageError, match="needs one class for each sample"):
                check_method(name, "image", target_type=target_type)
        elif target_type not in covered:
            check_method(name, "image", **QUICK, target_type=target_type)


def test_the_check_adds_numbers_and_tags_for_the_methods_that_claim_them(monkeypatch):
    checked = []
    monkeypatch.setattr(contract, "_check", lambda workspace, *_: checked.append(workspace.index.target))
    check_method("jigen")
    check_method("augmix")
    assert checked == ["class", "number", "multilabel", "class"]


@pytest.mark.parametrize("name", [*MIXES, "mad+dsu+swad", "dsbf+mixstyle", "dsbf+adabn", "mad+mixup+irm"])
def test_combinations(name):
    check_method(name, "image", **QUICK)


@pytest.mark.parametrize(
    ("name", "modality", "settings"),
    [
        ("mad+dsu", "segmentation", {}),
        ("mad+dsbf", "image", {"tune": "all"}),
        ("dsbf", "text", {"tune": "all"}),
        ("dsbf", "table", {"labeled": "a,b", "unlabeled": (), "optimizer": "sgd"}),
        ("dsbf", "points", {"dsbf.rounds": 4, "dsbf.own_statistics": True}),
    ],
)
def test_other_modes(name, modality, settings):
    check_method(name, modality, **QUICK, **settings)


@pytest.mark.parametrize("name", BUILT_IN)
def test_cards_are_filled(name):
    found = card(BUILT_IN[name])
    assert found["summary"] and found["when"] and found["citation"] and found["modalities"] and found["slots"]
    assert all(option["help"] for option in found["options"].values())


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(registry.METHODS, "members", dict(registry.available()))


def test_the_worked_example(own_registry):
    source = EXAMPLE.read_text()
    assert len(source.splitlines()) <= 40
    assert source in (EXAMPLE.parents[1] / "docs" / "new-method.md").read_text()
    load_plugins([str(EXAMPLE)])
    check_method("smoothing", "table")
    check_method("mad+smoothing", "table")


class ClassMeans(HeadLearner):
    name = "class-means"
    scale = 1

    def fit_head(self, data):
        head = Classifier(data.x.shape[1], len(data.target.names))
        head.weight.data = self.scale * data.target.as_matrix(data.y).T @ data.x
        return head


def test_the_check_serves_a_plugins_learner(monkeypatch):
    monkeypatch.setattr(LEARNERS, "members", dict(LEARNERS.available()))
    LEARNERS.register(ClassMeans)
    check_method("class-means", "table")
    monkeypatch.setattr(ClassMeans, "scale", 0)
    with pytest.raises(AssertionError, match="depend on the input"):
        check_method("class-means", "table")


class Idle(Method):
    name = "idle"


class Forgetful(Method):
    name = "forgetful"
    calls = 0

    def features(self, features, batch, run):
        self.calls += 1
        return features * (1 + self.calls / 10)


class Unseeded(Method):
    name = "unseeded"
    draws: ClassVar = torch.Generator()

    def features(self, features, batch, run):
        return features + torch.rand((), generator=self.draws)


class Hoarder(Method):
    name = "hoarder"

    def edit(self, run):
        run.net.replace("backbone.readout.spare", nn.Linear(2, 2))


class Unloadable(Method):
    name = "unloadable"

    def head(self, run):
        layer = nn.Linear(run.net.width, run.net.classes)
        layer.spare = nn.Parameter(torch.ones(3))
        return Head(layer)


@pytest.mark.parametrize(
    ("method", "promise"),
    [
        (Idle, "differently from erm"),
        (Forgetful, "same weights"),
        (Unseeded, "same weights"),
        (Hoarder, "only training needs"),
        (Unloadable, "loads"),
    ],
)
def test_the_check_catches_broken_methods(own_registry, method, promise):
    registry.register(method)
    with pytest.raises(AssertionError, match=promise):
        check_method(method.name, "table")
