from pathlib import Path
from typing import ClassVar

import pytest
import torch
from torch import nn

from farshore.learners.resolve import nameable
from farshore.methods import Head, Method, registry
from farshore.methods.cards import card
from farshore.testing import check_method

BUILT_IN = {name: each for name, each in nameable().items() if each.__module__.startswith("farshore.")}
PAIRS = [(name, modality) for name, method in BUILT_IN.items() for modality in card(method)["modalities"]]
# Nine steps are too few for a layer that fires once in a hundred, and need no long ascents or wide layers.
QUICK = {"padain.p": 0.5, "gud.steps": 2, "m-ada.steps": 2, "dsbf.bottleneck": 16}
MIXES = [f"mad+{name}" for name in ("mixup", "augmix", "acvc", "padain", "mixstyle", "dsu", "dsbf")]
EXAMPLE = Path(__file__).parents[2] / "examples" / "smoothing.py"


@pytest.mark.parametrize(("name", "modality"), sorted(PAIRS, key=lambda pair: pair[::-1]))
def test_every_method_on_every_data_type_that_it_claims(name, modality):
    check_method(name, modality, **QUICK)


@pytest.mark.parametrize("name", [*MIXES, "mad+dsu+swad", "dsbf+mixstyle", "dsbf+adabn"])
def test_combinations(name):
    check_method(name, "image", **QUICK)


@pytest.mark.parametrize(
    ("name", "modality", "settings"),
    [
        ("mad+dsu", "segmentation", {}),
        ("mad+dsbf", "image", {"tune": "all"}),
        ("dsbf", "text", {"tune": "all"}),
        ("dsbf", "table", {"labeled": "a,b", "unlabeled": (), "optimizer": "sgd"}),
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
    registry.load_plugins([str(EXAMPLE)])
    check_method("smoothing", "table")
    check_method("mad+smoothing", "table")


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
