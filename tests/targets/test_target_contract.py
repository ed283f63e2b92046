from pathlib import Path

import pytest

from farshore import targets
from farshore.plugins import load_plugins
from farshore.targets.base import TARGETS
from farshore.targets.number import Number
from farshore.testing import check_target

ROOT = Path(__file__).parents[2]


@pytest.fixture
def own_registry(monkeypatch):
    monkeypatch.setattr(TARGETS, "members", targets.available())


@pytest.mark.parametrize("name", [name for name, each in targets.available().items() if TARGETS.is_built_in(each)])
def test_every_target_keeps_the_contract(name):
    check_target(name)


def test_the_worked_example(own_registry):
    example = ROOT / "examples" / "counts.py"
    assert example.read_text() in (ROOT / "docs" / "new-target.md").read_text()
    load_plugins([str(example)])
    check_target("count")


def test_a_broken_promise_is_named(own_registry):
    @targets.register
    class Backwards(Number):
        name = "backwards"

        def loss(self, outputs, targets, weights=None):
            return -super().loss(outputs, targets)

    with pytest.raises(AssertionError, match="lower loss for right outputs"):
        check_target("backwards")
