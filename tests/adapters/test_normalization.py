import copy
import json

import numpy as np
import pandas as pd
import pytest
import torch
from tiny_runs import KINDS, command, data, run
from torch import nn

from farshore.adapters import Site, normalization, tent
from farshore.adapters.base import ADAPTERS
from farshore.data.read import read_index
from farshore.settings import Settings


def domain(kind, name="a"):
    return read_index(data(KINDS[kind][0]), Settings()).of(name)


def inputs(model, index):
    return model.modality.inputs(model.modality.decode(index))


def adapt_layers(model, index, name):
    return ADAPTERS.find(name)().fit(model, Site(model, index, None))


def changed(before, after):
    return {name for name, value in after.items() if not torch.equal(value, before[name])}


@pytest.mark.parametrize("kind", ["convnet", "frozen-resnet", "dson"])
def test_adabn_changes_statistics_alone_and_the_first_match_the_data(kind, monkeypatch):
    model, index = run(kind)._model, domain(kind, "b")
    monkeypatch.setattr(normalization, "_LARGEST_BATCH", 5)
    before = copy.deepcopy(model.net.state_dict())
    net = adapt_layers(model, index, "adabn").net
    assert not changed(before, model.net.state_dict()) and model.net.backbone.tune == run(kind).metrics["tune"]
    names = {name for name in changed(before, net.state_dict()) if "num_batches" not in name}
    assert names == {name for name in before if "running_" in name}
    assert not any(each.training for each in net.modules() if not isinstance(each, nn.ModuleList))
    first, seen = next(each for each in net.modules() if isinstance(each, nn.BatchNorm2d)), []
    first.register_forward_pre_hook(lambda _, x: seen.append(x[0].mean((0, 2, 3))))
    net(inputs(model, index))
    torch.testing.assert_close(first.running_mean, seen[0], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["frozen-vit", "encoder"])
def test_a_tent_step_moves_only_layer_norms_and_lowers_the_entropy(kind):
    model, index = copy.copy(run(kind)._model), domain(kind, "b")
    model.calibration = {"temperature": 1.0}
    adapted = adapt_layers(model, index, "tent")
    norms = [name for name, each in model.net.named_modules() if isinstance(each, nn.LayerNorm)]
    names = changed(model.net.state_dict(), adapted.net.state_dict())
    assert names and {name.rpartition(".")[0] for name in names} <= set(norms)
    assert any(name.startswith("backbone.blocks.1.") for name in names)

    def entropy(each):
        logits = each.net(each.net.backbone.prefix(inputs(each, index)))
        return torch.distributions.Categorical(logits=logits).entropy().mean()

    assert entropy(adapted) < entropy(model)


def test_tent_on_batchnorm_leaves_other_weights():
    model = run("points")._model
    net = adapt_layers(model, domain("points"), "tent").net
    moved = changed(dict(model.net.named_parameters()), dict(net.named_parameters()))
    assert moved and all(isinstance(net.get_submodule(name.rpartition(".")[0]), nn.BatchNorm1d) for name in moved)


def test_entropy_against_its_formula():
    logits = torch.randn(2, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    expected = torch.distributions.Categorical(logits=logits.movedim(1, 3)).entropy().mean()
    torch.testing.assert_close(tent.entropy(logits), expected)


@pytest.mark.parametrize("method", ["adabn", "tent"])
def test_the_order_of_inputs_does_not_matter(method, monkeypatch):
    monkeypatch.setattr(normalization, "_LARGEST_BATCH", 7)
    files, loaded = sorted(data("image").glob("a/*/*.png")), run("convnet")
    plain, by_class = loaded.predict(files), loaded.predict(files, adapt=method)
    backwards = loaded.predict(files[::-1], adapt=method)
    np.testing.assert_allclose(by_class.probabilities, backwards.probabilities[::-1], atol=1e-5)
    assert not np.allclose(by_class.probabilities, plain.probabilities, atol=1e-4)
    np.testing.assert_array_equal(loaded.predict(files).probabilities, plain.probabilities)


def test_each_domain_starts_from_the_trained_model(monkeypatch):
    made, original = [], tent.Tent.fit
    monkeypatch.setattr(tent.Tent, "fit", lambda *given: made.append(original(*given)) or made[-1])
    for domains in "b,t", "t":
        run("frozen-resnet").evaluate(data("image"), domains, adapt="tent")
    first, second, alone = (each.net.state_dict() for each in made)
    assert changed(first, second) and not changed(second, alone)


def test_every_output_is_labelled(tmp_path, capsys):
    path, segmenter, flags = run("convnet").path, run("segmentation").path, ("--adapt", "tent")
    capsys.readouterr()
    assert command("evaluate", path, data("image"), "--test", "t", *flags, "--json") == 0
    assert json.loads(capsys.readouterr().out)["adapt"] == "tent"
    masks = "predict", segmenter, data("segmentation") / "t", "--out", tmp_path / "masks"
    for words in (
        ("evaluate", path, data("image")),
        ("predict", path, data("image"), "--out", tmp_path / "a.csv"),
        masks,
    ):
        assert command(*words, *flags) == 0
        assert "test-time adaptation (tent)" in capsys.readouterr().out
    assert set(pd.read_csv(tmp_path / "a.csv")["adapt"]) == {"tent"}
    assert (tmp_path / "masks" / "adapt.txt").read_text() == "tent\n"
    assert command(*masks) == 0 and not (tmp_path / "masks" / "adapt.txt").exists()


@pytest.mark.parametrize(
    ("kind", "method", "reason"),
    [
        ("frozen-vit", "adabn", "no BatchNorm. Use --adapt tent"),
        ("table", "tent", "has none"),
        ("table", "tnt", "'tent'"),
    ],
)
def test_a_model_without_the_layers_is_refused(kind, method, reason, capsys):
    assert command("evaluate", run(kind).path, data(KINDS[kind][0]), "--adapt", method) == 2
    assert reason in capsys.readouterr().err


def test_one_sample_is_refused(tmp_path, capsys):
    image = next(data("image").rglob("*.png"))
    assert command("predict", run("convnet").path, image, "--out", tmp_path / "a.csv", "--adapt", "adabn") == 2
    assert "only one" in capsys.readouterr().err
