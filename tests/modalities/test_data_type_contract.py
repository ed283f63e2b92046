import sys
from pathlib import Path

import pytest
from runs import cli

import farshore
from farshore import modalities
from farshore.data import registry
from farshore.data.registry import layout_of
from farshore.errors import UsageError
from farshore.plugins import load_plugins
from farshore.testing import check_method, toys
from farshore.testing.data_types import check_data_type

EXAMPLE = Path(__file__).parents[2] / "examples" / "dna.py"


@pytest.fixture
def own_registry(monkeypatch):
    """What a test registers is forgotten after it."""
    modalities.names()
    monkeypatch.setattr(registry.DATA_TYPES, "members", dict(registry.DATA_TYPES.members))
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if name.startswith("farshore_plugin_"):
            del sys.modules[name]


@pytest.fixture
def dna(own_registry):
    load_plugins([str(EXAMPLE)])
    return modalities.find("dna")


@pytest.mark.parametrize("name", modalities.names())
def test_each_data_type_keeps_the_contract(name):
    check_data_type(name)


def test_the_example_keeps_the_contract_trains_and_predicts(dna, tmp_path):
    check_data_type("dna")
    check_method("mixup", "dna")
    data = toys.write_data("dna", tmp_path / "data")
    run = farshore.train(
        data, labeled="a", test="t", method="erm", epochs=15, batch_size=8, report=False, out=tmp_path / "run"
    )
    assert run.metrics["modality"] == "dna" and run.metrics["test_mean"] == 1
    assert farshore.load(tmp_path / "run").predict([data / "t" / "cow"]).labels == ["cow"] * 3


def test_check_takes_a_plugin(own_registry, capsys, tmp_path):
    for name, content in {"a/1.fa": ">1\nACGT", "b/1.fa": ">1\nTTTT", "b/2.fa": ">empty"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(content)
    assert "--plugin" in cli(capsys, "check", tmp_path, "--modality", "dna").err
    found = cli(capsys, "check", tmp_path, "--plugin", EXAMPLE, "--json").json
    assert found["modality"] == "dna" and [each["where"] for each in found["problems"] if each["fatal"]] == ["b/2.fa"]


def test_a_plugin_cannot_take_a_built_in_name(own_registry):
    namespace = {
        "name": "audio",
        "suffixes": (".snd",),
        "modality": lambda self: int,
        "__module__": "farshore_plugin_1",
    }
    with pytest.raises(UsageError, match="taken by farshore"):
        modalities.register(type("Mine", (modalities.Layout,), namespace))
    assert ".wav" in layout_of("audio").suffixes
    with pytest.raises(UsageError, match="needs a `name`"):
        modalities.register(type("Nameless", (modalities.Layout,), namespace | {"name": "No Name"}))


def _centred(decode):
    return lambda self, index: (found := decode(self, index)) - found.mean(0)


def _forgetful(restore):
    def broken(self, folder):
        backbone = restore(self, folder)
        self.mean = 0
        return backbone

    return broken


@pytest.mark.parametrize(
    ("attribute", "change", "promise"),
    [
        ("decode", _centred, "whatever samples are beside it"),
        ("restore", _forgetful, "saved and restored"),
        ("shifts", lambda _: {"flip": lambda index, _: index.take(slice(None, None, -1))}, "their order"),
    ],
)
def test_a_broken_promise_is_named(dna, monkeypatch, attribute, change, promise):
    monkeypatch.setattr(dna, attribute, change(getattr(dna, attribute)))
    with pytest.raises(AssertionError, match=promise):
        check_data_type("dna")
