"""The promises of `holds` and `fails`, on the simulated sites of `benchmarks/measuring.py`."""

import runpy
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from farshore.targets import betting
from farshore.targets.measuring import Accuracy, BalancedAccuracy, CappedError, recalls

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "measuring.py"))
simulate, classes, in_order = (BENCHMARK[name] for name in ("simulate", "classes", "in_order"))


@pytest.mark.parametrize(
    "name", ["accuracy 80", "balanced accuracy 80", "MAE, 3% of errors at the cap", "RMSE, 1.5% of errors at the cap"]
)
def test_a_site_at_its_limit_seldom_holds(name):
    false = np.isfinite(simulate("holds", *BENCHMARK["AT_THE_LIMIT"][name], 40, 150)).sum()
    assert stats.binomtest(int(false), 40, 0.05, alternative="greater").pvalue > 0.05


@pytest.mark.parametrize(("name", "most"), [("accuracy 90, limit 80", 60), ("accuracy 60, limit 80", 25)])
def test_few_labels_settle_a_clear_case(name, most):
    settled = np.isfinite(simulate(*BENCHMARK["OFF_THE_LIMIT"][name], 120, most)).sum()
    assert stats.binomtest(int(settled), 120, 0.5, alternative="less").pvalue > 0.05


def test_the_risk_holds_over_every_order_of_a_small_weighted_site(monkeypatch):
    """Exactly, where drawing without replacement matters most. A high risk makes bounds that can be wrong."""
    monkeypatch.setattr(betting, "RISK", 0.6)
    values, weights, wrong = np.array([1, 1, 0.8, 0, 0]), np.array([3, 1, 2, 1, 1.0]), 0.0
    for order in map(list, permutations(range(5))):
        chance = np.prod(weights[order] / np.cumsum(weights[order][::-1])[::-1])
        draws = betting.Draws(values[order], np.zeros(5, int), 1, weights[order], weights.sum())
        wrong += chance * (betting.lower_bounds(draws, ((0.4, 1.0),))[-1] >= values.mean())
    assert 0.2 < wrong <= 0.6


def test_a_rare_class_that_is_missed_never_holds():
    random, test = np.random.default_rng(0), BalancedAccuracy(["0", "1"])
    site = classes(random, [1.0, 0.01], [0.95, 0.05], 0.9)
    for drawn in 10, 60, 300, 1000:
        labeled = in_order(random, test, site, drawn)
        low, high = test.interval(labeled, drawn)
        assert low <= 0.505 <= high
    found = recalls(labeled, 1000)
    assert high < 0.8 and found["1"]["interval"][0] <= 0.01 <= found["1"]["interval"][1] < 0.25
    assert found["0"]["interval"][0] > 0.97


def test_rare_answers_are_drawn_more_often_and_the_estimate_makes_up_for_it():
    random, test = np.random.default_rng(0), BalancedAccuracy(["0", "1"])
    site = classes(random, [0.99, 0.6], [0.95, 0.05], 0.9)
    draws = [in_order(random, test, site, 300) for _ in range(30)]
    assert np.mean([(each["answer"][:100] == "1").mean() for each in draws]) > 3 * (site["answer"] == "1").mean()
    assert np.mean([test.estimate(each) for each in draws]) == pytest.approx(0.795, abs=0.025)


def test_an_error_past_the_cap_is_in_the_estimate_and_the_interval():
    site = pd.DataFrame({"answer": 0.0, "weight": 1.0, "label": [*["0.1"] * 99, "1000", *[""] * 900]})
    test = CappedError(10, 1)
    assert test.estimate(site) == pytest.approx(10.099) == test.interval(site, 100)[1]


def test_labels_needed_is_near_the_simulated_median():
    assert 50 < Accuracy().labels_needed(0.9, 0.8) < 100 and 20 < Accuracy().labels_needed(0.6, 0.8) < 50
    assert Accuracy().labels_needed(0.8, 0.8) == np.inf
