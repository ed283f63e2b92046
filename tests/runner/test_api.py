import shutil

import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import farshore
from farshore.modalities import names
from farshore.storage.folder import RunFolder


@pytest.mark.parametrize("modality", names())
def test_a_copied_run_gives_its_score_without_backbone_or_cache(toy, tmp_path, monkeypatch, modality):
    settings = toy(modality) | {"test": "t"}
    if modality in ("image", "text"):
        settings["backbone"] = shutil.copytree(settings["backbone"], tmp_path / "backbone")
    run = farshore.train(**settings, out=tmp_path / "run")
    shutil.rmtree(tmp_path / "backbone", ignore_errors=True)
    monkeypatch.setenv("FARSHORE_CACHE", str(tmp_path / "empty"))
    again = farshore.load(run.path.rename(tmp_path / "moved")).evaluate(settings["data"], "t")
    assert again["test_details"] == run.metrics["test_details"]


def test_unbalanced_classes_in_one_tree_with_unlabeled_images_elsewhere(toy, tmp_path):
    settings = toy("image") | {"backbone": "convnet", "epochs": 15}
    data = settings.pop("data")
    labeled = shutil.copytree(data / "a", tmp_path / "parts")
    for path in sorted(labeled.glob("cow/*"))[1:]:
        path.unlink()
    (tmp_path / "site").mkdir()
    for path in data.glob("v/*/*"):
        shutil.copy(path, tmp_path / "site")
    del settings["labeled"]
    domains = {"site": tmp_path / "site", "other": data / "u"}
    run = farshore.train(labeled, **settings, domains=domains, unlabeled="site,other", out=tmp_path / "run")
    assert run.metrics["method"] == "self-train" and run.metrics["samples"]["unlabeled"] == 14
    assert run.metrics["test"] == {} and run.metrics["test_mean"] is None
    assert run.predict(data / "t" / "ant").labels == ["ant"] * 3


def test_a_class_that_no_labeled_domain_has_is_left_out_of_the_score(toy, tmp_path):
    run = farshore.train(**toy("table") | {"labeled": "b", "epochs": 30}, test="t", out=tmp_path)
    details = run.metrics["test_details"]["t"]
    assert details["scored"] == 0.5 and details["recall"] == {"ant": run.metrics["test"]["t"]}


def test_datasets_and_a_module_of_your_own(tmp_path):
    class Mean(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = nn.Conv2d(3, 8, 1)

        def forward(self, x):
            return self.mix(x).mean((2, 3))

    torch.manual_seed(0)
    labels = torch.arange(40) % 3
    images = {name: 0.2 * torch.rand(40, 3, 8, 8) + 0.7 * torch.eye(3)[labels, :, None, None] for name in "ab"}
    data, module = {name: TensorDataset(x, labels) for name, x in images.items()}, Mean()
    before = module.mix.weight.clone()
    run = farshore.train(data, labeled="a", backbone=module, image_size=8, epochs=5, report=False, out=tmp_path)
    assert run.metrics["test"] == {"b": 1} and torch.equal(module.mix.weight, before)
    with pytest.raises(farshore.UsageError, match="backbone="):
        farshore.load(tmp_path).predict([images["b"][0]])
    assert farshore.load(tmp_path, backbone=Mean()).predict(list(images["b"][:3])).labels == ["0", "1", "2"]


@pytest.mark.parametrize(("method", "tune"), [("mad", "head"), ("mad+dsu", "last"), ("dsu+augmix", "all")])
def test_a_method_gets_a_mode_in_which_it_acts(toy, tmp_path, method, tune):
    run = farshore.train(**toy("image") | {"epochs": 1}, method=method, out=tmp_path)
    assert run.metrics["tune"] == RunFolder(tmp_path).read_config().settings.tune == tune


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "mda"}, "Did you mean"),
        ({"method": "mad+mad"}, "twice"),
        ({"method": "dsbf+mcd", "unlabeled": "u"}, "both set the objective"),
        ({"method": "swad+ema"}, "both set which weights"),
        ({"method": "dsbf"}, "--unlabeled"),
        ({"method": "mmd-aae"}, "two or more labeled"),
        ({"method": "augmix", "tune": "head"}, "raw inputs"),
        ({"method": "dsu", "tune": "head"}, "feature maps"),
        ({"set": {"mad.head": 3}}, "Did you mean 'mad.heads'"),
        ({"set": {"mda.heads": 3}}, "'mda'"),
        ({"set": {"mad.stage1": 1}}, "mad.stage1"),
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": 0}, "--epochs"),
        ({"plugins": "absent.py"}, "absent.py"),
    ],
)
def test_refusals_come_before_the_data_is_read(tmp_path, settings, message):
    with pytest.raises(farshore.UsageError, match=message):
        farshore.train(tmp_path / "absent", labeled="a", out=tmp_path / "run", **settings)


@pytest.mark.parametrize(
    ("modality", "settings", "message"),
    [
        ("table", {"method": "augmix"}, "needs images"),
        ("table", {"tune": "head"}, "without pretrained weights"),
        ("table", {"metric": "miou"}, "does not suit"),
        ("image", {"method": "miro", "backbone": "convnet"}, "needs pretrained weights"),
        ("segmentation", {"method": "dsbf", "unlabeled": "u"}, "one label per sample"),
    ],
)
def test_refusals_that_depend_on_the_data_write_nothing(toy, tmp_path, modality, settings, message):
    with pytest.raises(farshore.UsageError, match=message):
        farshore.train(**toy(modality) | settings, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("modality", ["image", "table"])
def test_read_only_data_works_and_is_left_as_it_was(toy, tmp_path, modality):
    settings, home = toy(modality), tmp_path / "données"
    data = settings.pop("data")
    shutil.copytree(data if data.is_dir() else data.parent, home)
    for path in home.rglob("*"):
        path.chmod(0o555 if path.is_dir() else 0o444)

    def state():
        return {path: path.stat().st_mtime_ns for path in (home, *home.rglob("*"))}

    before, data = state(), home if data.is_dir() else home / data.name
    run = farshore.train(data, **settings, out=tmp_path / "run")
    assert run.evaluate(data)["test"] == run.metrics["test"] and len(run.predict(data)) == 50
    assert state() == before


def test_a_test_domain_that_lacks_a_class_scores_as_in_a_complete_tree(toy, tmp_path):
    settings = toy("image")
    run = farshore.train(**settings, test="t", out=tmp_path / "run")
    complete = shutil.copytree(settings["data"] / "t", tmp_path / "complete")
    shutil.copytree(settings["data"] / "b" / "bee", complete / "bee")
    recall = run.evaluate(domains={"t": complete})["test_details"]["t"]["recall"]
    assert run.metrics["test"]["t"] == pytest.approx((recall["ant"] + recall["cow"]) / 2)
