"""Linear models and trees against the libraries' own answers."""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge

import farshore
from farshore.learners import boosting, linear
from farshore.learners.base import LEARNERS
from farshore.methods.registry import METHODS
from farshore.nn import least_squares
from farshore.nn.forest import Forest
from farshore.plugins import load_plugins, loaded_files
from farshore.testing import check_method

ROOT = Path(__file__).parents[2]


def problem(samples, width):
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(samples, width, generator=generator) + torch.randn(samples, 1, generator=generator)
    return x, x[:, :2] @ torch.tensor([[1.0], [-2.0]]) + 0.1 * torch.randn(samples, 1, generator=generator)


@pytest.mark.parametrize("shape", [(60, 5), (12, 40)])
def test_ridge_for_tall_and_wide_features(shape):
    x, y = problem(*shape)
    weight, bias = least_squares.LeastSquares(x, y).solve(0.3)
    expected = Ridge(0.3 * len(x) * float(x.var(0, correction=0).mean())).fit(x.numpy(), y.numpy())
    assert np.allclose(weight, expected.coef_, atol=1e-4) and np.allclose(bias, expected.intercept_, atol=1e-4)


@pytest.mark.parametrize("shape", [(60, 5), (12, 40)])
def test_shrunk_lda(shape):
    x, labels = problem(*shape)[0], torch.arange(shape[0]) % 3

    class Shrunk:
        def fit(self, rows):
            plain = np.cov(rows.T, bias=True)
            self.covariance_ = 0.6 * plain + 0.4 * plain.trace() / len(plain) * np.eye(len(plain))

    weight, bias = least_squares.Discriminant(x, labels, 3).solve(0.4)
    expected = LinearDiscriminantAnalysis("lsqr", shrinkage=None)
    expected._parameter_constraints = {}
    expected.set_params(covariance_estimator=Shrunk()).fit(x.double().numpy(), labels.numpy())
    assert np.allclose((x @ weight.T + bias).softmax(1), expected.predict_proba(x.numpy()), atol=1e-4)


def test_partial_least_squares():
    x, y = problem(30, 50)
    for components, (_, (weight, bias)) in zip((1, 2, 3, 4, 6), linear._partial_least_squares(x, y), strict=False):
        expected = PLSRegression(components, scale=False).fit(x.numpy(), y.numpy()).predict(x.numpy())
        assert np.allclose(x @ weight.T + bias, expected, atol=1e-3)


def test_a_forest_layer_gives_lightgbms_scores():
    x, y = problem(300, 4)
    labels, settings = y[:, 0].round().clamp(-1, 1) + 1, {"objective": "multiclass", "num_class": 3, "verbosity": -1}
    booster = lightgbm.train(settings | {"num_threads": 1}, lightgbm.Dataset(x.numpy(), labels.numpy()), 8)
    forest = Forest.of([boosting.as_tree(each["tree_structure"]) for each in booster.dump_model()["tree_info"]], 3)
    assert np.allclose(forest(x), booster.predict(x.numpy(), raw_score=True), atol=1e-5)


def test_spectra_from_an_instrument_with_another_baseline(tmp_path):
    generator, axis = np.random.default_rng(0), np.linspace(-1, 1, 80)
    content = generator.uniform(1, 5, 160)
    spectra = np.outer(content, np.exp(-((axis / 0.2) ** 2))) + generator.normal(0, 3, (160, 1))
    spectra += generator.normal(0, 0.002, spectra.shape) + np.outer(np.arange(160) >= 120, 2 - axis)
    table = pd.DataFrame(spectra).add_prefix("nm").assign(label=content, domain=["a"] * 120 + ["b"] * 40)
    run = farshore.train(table, labeled="a", method="linear", report=False, out=tmp_path)
    assert run.metrics["test_mean"] < 0.25 * run.metrics["test_details"]["b"]["majority"]


@pytest.fixture
def own_registries(monkeypatch):
    for registry in (LEARNERS, METHODS):
        monkeypatch.setattr(registry, "members", registry.available())


def test_the_worked_example(own_registries):
    example = ROOT / "examples" / "nearest_mean.py"
    assert example.read_text() in (ROOT / "docs" / "new-learner.md").read_text()
    load_plugins([str(example)])
    check_method("nearest-mean", "table")


@pytest.mark.parametrize("name", ["linear", "erm", "group-dro", "nearest-mean"])
def test_a_plugin_cannot_take_a_name_that_is_taken(own_registries, tmp_path, name):
    for example, own in (("nearest_mean.py", "nearest-mean"), ("smoothing.py", "smoothing")):
        source = (ROOT / "examples" / example).read_text() + f"# {name}\n"
        (tmp_path / "first.py").write_text(source.replace(f'name = "{own}"', 'name = "nearest-mean"'))
        load_plugins([str(tmp_path / "first.py")])  # A file may be edited and loaded again.
        (tmp_path / "second.py").write_text(source.replace(f'name = "{own}"', f'name = "{name}"') + "# Another.")
        with pytest.raises(farshore.UsageError, match="is taken by"):
            load_plugins([str(tmp_path / "second.py")])
        assert (tmp_path / "second.py").resolve() not in loaded_files()
