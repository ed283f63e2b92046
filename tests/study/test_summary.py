"""Statistics and tables, on made-up scores."""

import csv
import io
import json

import numpy as np
import pytest
from scipy import stats

from farshore.report.scoring import Scoring
from farshore.study.summary import summarize
from farshore.study.table import as_csv, make_table
from farshore.study.tasks import Task
from farshore.study.variants import Variant

TASKS = [Task(("a",), ("b", "c"), name="a"), Task(("b",), ("a", "c"), name="b")]
ERM, MAD = Variant("erm", "erm", {}), Variant("mad", "mad", {})


def runs_of(variant, scores, validation=(0.9, 0.9), tasks=TASKS):
    """`scores` is (seeds, tasks, test domains)."""
    return [
        {
            "variant": variant.name,
            "task": task.name,
            "seed": seed,
            "test": dict(zip(task.test, cell.tolist(), strict=True)),
            "test_mean": float(cell.mean()),
            "validation": validation[place],
        }
        for seed, row in enumerate(scores)
        for place, (task, cell) in enumerate(zip(tasks, row, strict=True))
    ]


def metrics_of(runs, variants, seeds, tasks=TASKS, **more):
    about = {"protocol": "single-source", "metric": "accuracy", "backbone": "mlp", "tune": "all", "grid": {}}
    about |= {"seeds": list(range(seeds)), "tasks": [task.name for task in tasks], "failures": [], "published": None}
    return about | summarize(runs, variants, tasks, range(seeds)) | more


@pytest.fixture
def scores():
    return np.random.default_rng(0).uniform(0.4, 0.8, (4, 2, 2))


@pytest.mark.parametrize(("shift", "verdict"), [(0.1, "better"), (-0.1, "worse"), (0.0, "tie")])
def test_the_difference_is_a_paired_t_interval_over_seed_means(scores, shift, verdict):
    other = scores + shift + np.random.default_rng(1).normal(0, 0.02, scores.shape)
    summary = metrics_of(runs_of(ERM, scores) + runs_of(MAD, other), [ERM, MAD], 4)["summary"]
    means, row = other.mean((1, 2)), summary["mad"]
    assert (row["mean"], row["std"]) == pytest.approx((means.mean(), means.std(ddof=1)))
    expected = stats.ttest_rel(means, scores.mean((1, 2))).confidence_interval()
    assert row["difference"]["interval"] == pytest.approx(list(expected))
    assert row["difference"]["verdict"] == verdict
    assert summary["erm"]["difference"] is None
    domains = {"a": other[:, 1, 0].mean(), "b": other[:, 0, 0].mean(), "c": other[:, :, 1].mean()}
    assert {name: each["mean"] for name, each in row["domains"].items()} == pytest.approx(domains)
    assert row["worst"] == {"domain": min(domains, key=domains.get), "score": pytest.approx(min(domains.values()))}


def test_one_seed_gives_no_interval_and_no_winner(scores):
    metrics = metrics_of(runs_of(ERM, scores[:1]) + runs_of(MAD, scores[:1] + 0.2), [ERM, MAD], 1)
    difference, table = metrics["summary"]["mad"]["difference"], make_table(metrics)
    assert (difference["interval"], difference["verdict"]) == (None, "tie")
    assert table.rows[1][-1] == "+20.0, no interval"
    assert "±" not in str(table.rows)


def test_a_seed_with_a_failed_task_counts_in_no_mean(scores):
    runs = runs_of(ERM, scores) + runs_of(MAD, scores + 0.1)[1:]
    metrics = metrics_of(runs, [ERM, MAD], 4)
    row = metrics["summary"]["mad"]
    assert (row["mean"], row["failed"]) == (pytest.approx(scores[1:].mean() + 0.1), 1)
    assert row["difference"]["mean"] == pytest.approx(0.1)
    assert [cell.endswith("(3/4)") for cell in make_table(metrics).rows[1][1:4]] == [True, False, True]


def test_a_task_that_always_fails_leaves_no_mean_and_no_worst_domain(scores):
    metrics = metrics_of(runs_of(ERM, scores) + runs_of(MAD, scores)[::2], [ERM, MAD], 4)
    row = metrics["summary"]["mad"]
    assert row["mean"] is row["difference"] is row["worst"]["score"] is None
    assert make_table(metrics).rows[1][2:4] == ["failed", "failed"]
    assert "NaN" not in json.dumps(metrics) + as_csv(metrics)


def test_a_search_reads_validation_only_and_each_task_only_its_own(scores):
    one, two = (Variant(f"mad heads={heads}", "mad", {"mad.heads": heads}) for heads in (1, 2))
    for lift in (0.1, -0.1):
        runs = runs_of(one, scores, (0.9, 0.5)) + runs_of(two, scores + lift, (0.8, 0.7))
        metrics = metrics_of(runs, [one, two], 4)
        assert metrics["selected"] == {"mad": two.name}
        assert metrics["search"]["mad"]["variants"] == {"a": one.name, "b": two.name}
        assert metrics["search"]["mad"]["mean"] == pytest.approx(scores.mean() + lift / 2)


def test_a_row_is_paired_with_erm_at_the_same_point_of_the_grid(scores):
    variants = [Variant(f"{name} lr={lr}", name, {"lr": lr}) for name in ("erm", "mad") for lr in (1, 2)]
    runs = [
        run for each, lift in zip(variants, (0, 0.1, 0.01, 0.12), strict=True) for run in runs_of(each, scores + lift)
    ]
    summary = metrics_of(runs, variants, 4)["summary"]
    assert [summary[f"mad lr={lr}"]["difference"]["mean"] for lr in (1, 2)] == pytest.approx([0.01, 0.02])


def test_users_text_stays_text_in_every_format(scores):
    name = "=1+1|<b>\\input{x}_%\n&"
    tasks = [Task(("a",), (name, "c"), name=name), TASKS[1]]
    runs = runs_of(ERM, scores, tasks=tasks) + runs_of(MAD, scores - 0.1, tasks=tasks)
    metrics = metrics_of(runs, [ERM, MAD], 4, tasks)
    header, _, mad = csv.reader(io.StringIO(as_csv(metrics)))
    assert header[1] == f"'{name}"
    assert mad[header.index("difference")] == "-10.00"
    table = make_table(metrics)
    assert r"| =1+1\|\<b\>\\input{x}\_% \& |" in table.markdown()
    assert r"& =1+1\textbar{}\textless{}b\textgreater{}\textbackslash{}input\{x\}\_\% \& &" in table.latex()


def test_for_an_error_lower_is_better_and_nothing_is_a_percentage(scores):
    errors, about = 100 * scores, {"metric": "mae", "target_type": "number", "higher_is_better": False}
    one, two = (Variant(f"mad heads={heads}", "mad", {"mad.heads": heads}) for heads in (1, 2))
    runs = runs_of(ERM, errors) + runs_of(one, errors + 5, (9, 9)) + runs_of(two, errors - 5, (8, 8))
    summary = summarize(runs, [ERM, one, two], TASKS, range(4), Scoring.of(about))
    metrics = metrics_of(runs, [ERM, one, two], 4) | about | summary
    row = metrics["summary"][two.name]
    assert [metrics["summary"][each.name]["difference"]["verdict"] for each in (one, two)] == ["worse", "better"]
    assert metrics["selected"]["mad"] == two.name
    assert row["worst"]["score"] == max(each["mean"] for each in row["domains"].values())
    expected = stats.ttest_1samp(errors[:, 0, 0] - 5, 0).confidence_interval()
    assert row["domains"]["b"]["interval"] == pytest.approx(list(expected))
    table = make_table(metrics)
    assert table.title.startswith("Test MAE (lower is better), ")
    assert table.rows[2][3] == f"{row['mean']:.2f} ± {row['std']:.2f}"
    assert table.rows[2][-1] == "-5.00 (-5.00 to -5.00) better"
    *_, line = csv.DictReader(io.StringIO(as_csv(metrics)))
    assert (float(line["mean"]), line["difference"]) == (pytest.approx(row["mean"]), "-5")
