import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_runs
from PIL import Image
from runs import cli
from site_data import accuracy, filled, rows, trained, write

import farshore
from farshore.errors import UsageError
from farshore.sites.intervals import mean_error

FORMATS = Path(__file__).parents[1] / "formats" / "1"


def test_a_like_site_holds_and_a_moved_one_does_not(tmp_path, capsys):
    run, sites = trained(), {"like": rows(150, 1), "<b>moved": rows(150, 2, moved=True)}
    flags = [f"--domain={name}={write(tmp_path / f'{n}.csv', sites[name])}" for n, name in enumerate(sites)]
    found = cli(capsys, "audit", run.path, *flags, "--out", tmp_path / "audit", "--json").json["sites"]
    assert [site["verdict"] for site in found.values()] == ["holds", "fails"]
    for name, site in found.items():
        assert site.keys() == {"verdict", "estimate", "interval", "unfamiliar", "samples", "labeled", "reasons"}
        assert site["interval"][0] <= accuracy(run, sites[name]) <= site["interval"][1]
        assert (site["samples"], site["labeled"]) == (150, 0)
    assert found["like"]["unfamiliar"] == pytest.approx(0.5, abs=0.15) and found["<b>moved"]["unfamiliar"] > 0.8
    page = (tmp_path / "audit" / "report.html").read_text()
    assert "columns that moved" in page and "<b>moved" not in page.replace("<b>&lt;", "") and "not be drawn" not in page
    estimates = cli(capsys, "evaluate", run.path, *flags, "--json").json["estimates"]
    assert [each["estimated_accuracy"] for each in estimates.values()] == [each["estimate"] for each in found.values()]
    assert "farshore update" in cli(capsys, "audit", run.path, *flags, "--out", tmp_path / "audit").out


def test_another_mix_of_familiar_classes_holds():
    site = rows(600, 1)
    site = site[(site["label"] == "ant") | (site.index < 45)]
    assert trained().audit({"site": site})["sites"]["site"]["verdict"] == "holds"


def test_labels_in_the_data_change_nothing():
    site = rows(90, 3, moved=True).drop(columns="size")
    expected = trained().audit({"site": site.drop(columns="label")})
    assert trained().audit({"site": site}) == trained().audit({"site": site.assign(label="ant")}) == expected


@pytest.mark.parametrize(("method", "label"), [("linear", "label"), ("trees", "label"), ("linear", "size")])
def test_noise_blanks_and_other_units_never_hold(method, label):
    like = rows(120, 1).drop(columns=["label", "size"])
    random = np.random.default_rng(0)
    sites = {
        "noise": like * 0 + random.normal(like.mean(), like.std(), like.shape),
        "uniform": like * 0 + random.uniform(like.min(), like.max(), like.shape),
        "shuffled": like.apply(lambda column: random.permutation(column.to_numpy())),
        "zeros": like * 0,
        "empty": like * np.nan,
        "one row": like.iloc[[0] * 50],
        "grams": like.assign(w=1000 * like["w"]),
        "tonnes": like.assign(w=like["w"] / 1000),
        "few": like[:4],
        "like": like,
    }
    found = trained(method, label).audit(sites)["sites"]
    assert [name for name, site in found.items() if site["verdict"] == "holds"] == ["like"]
    assert found["empty"]["estimate"] == pytest.approx(1 / 3 if label == "label" else 13, rel=0.5)
    assert "moved together in training" in found["shuffled"]["reasons"][0]
    assert "other units: w" in found["grams"]["reasons"][0]
    assert "labels would settle it" in found["few"]["reasons"][-1]


def test_measuring_labels_give_the_interval_and_others_a_warning(tmp_path, capsys, monkeypatch):
    run, site = trained(), rows(200, 4, moved=True)
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "new" / "site.csv", site)

    def audit(labels):
        result = cli(
            capsys, "audit", run.path, "--domain", "s=new/site.csv", "--labels", labels, "--out", "a", "--json"
        )
        return result.json["sites"]["s"], result.err

    run.suggest("new/site.csv", count=60, purpose="measuring", out="m.csv")
    found, warnings = audit(filled(tmp_path / "m.csv", site))
    assert found["labeled"] == 60 and "valid interval" not in warnings
    assert found["interval"][0] < accuracy(run, site) < found["interval"][1] < found["interval"][0] + 0.25
    run.suggest("new/site.csv", out="l.csv")
    assert "valid interval" in audit(filled(tmp_path / "l.csv", site))[1]
    run.predict("new/site.csv", out="p.csv")
    found, warnings = audit("p.csv")
    assert "model's own" in warnings and (found["labeled"], found["verdict"]) == (0, "fails")
    with pytest.raises(UsageError, match=r"No input in m.csv is a sample of other"):
        run.audit({"other": rows(30, 5)}, labels="m.csv")


@pytest.mark.parametrize(("is_share", "count"), [(True, 20), (True, 100), (False, 20), (False, 100)])
def test_intervals_cover_and_good_guesses_narrow_them(is_share, count):
    random = np.random.default_rng(0)
    guesses = random.beta(0.3, 0.7, 2000)
    errors = (random.random(2000) < guesses) * 1.0 if is_share else (0.1 + guesses) * np.abs(random.normal(size=2000))
    picks = [random.choice(2000, count, replace=False) for _ in range(150)]
    helped, plain = (
        np.array([mean_error(errors[rows], each[rows], each.mean(), 2000, is_share) for rows in picks])
        for each in (guesses, 0 * guesses)
    )
    for found in helped, plain:
        assert np.mean((found[:, 1] <= errors.mean()) & (errors.mean() <= found[:, 2])) > 0.92
    assert np.mean(helped[:, 2] - helped[:, 1]) < 0.95 * np.mean(plain[:, 2] - plain[:, 1])


def test_numbers_are_audited_in_their_units(tmp_path):
    run, sites = trained("linear", "size"), {"like": rows(150, 1), "moved": rows(150, 2, moved=True)}
    found = run.audit({name: table.drop(columns=["label", "size"]) for name, table in sites.items()}, out=tmp_path)
    assert (found["metric"], found["higher_is_better"]) == ("mae", False)
    error = np.abs(run.predict(sites["like"]).values - sites["like"]["size"]).mean()
    like, moved = found["sites"].values()
    assert like["interval"][0] < error < like["interval"][1] < moved["interval"][1] and moved["verdict"] != "holds"
    assert "not be drawn" not in (tmp_path / "report.html").read_text()


def test_tags_are_audited(tmp_path):
    table = rows(200, 0).drop(columns="size")
    table = table.assign(domain="home", label=np.where(table["p"] > 0, "high;", "") + table["label"])
    run = farshore.train(table, labeled="home", method="linear", target_type="multilabel", out=tmp_path, report=False)
    found = run.audit({"like": table.drop(columns="domain"), "moved": rows(90, 1, moved=True)})["sites"]
    assert found["like"]["verdict"] == "holds" != found["moved"]["verdict"]
    assert found["like"]["estimate"] > found["moved"]["estimate"]


@pytest.mark.parametrize("kind", ["convnet", "segmentation"])
def test_noise_and_blank_images_never_hold(kind, tmp_path):
    random = np.random.default_rng(0)
    for name, high in ("noise", 256), ("blank", 1):
        (tmp_path / name).mkdir()
        for number in range(12):
            Image.fromarray(random.integers(high, size=(16, 16, 3), dtype=np.uint8)).save(
                tmp_path / name / f"{number}.png"
            )
    domains = {name: tmp_path / name for name in ("noise", "blank")}
    found = tiny_runs.run(kind).audit(domains=domains, out=tmp_path / "audit")["sites"]
    assert all(site["verdict"] != "holds" and site["unfamiliar"] > 0.8 for site in found.values())
    assert (tmp_path / "audit" / "report.html").read_text().count("<img") == 12


def test_unfamiliar_marks_an_unknown_class_and_is_a_share_of_validation(tmp_path, capsys):
    site = rows(200, 6, classes=4)
    cli(
        capsys, "predict", trained().path, write(tmp_path / "in.csv", site), "--unfamiliar", "--out", tmp_path / "p.csv"
    )
    found = pd.read_csv(tmp_path / "p.csv")["unfamiliar"]
    assert found[site["label"] == "007"].min() > 0.9
    assert found[site["label"] != "007"].mean() == pytest.approx(0.5, abs=0.12)
    alone = trained().predict(site[:1], unfamiliar=True).columns["unfamiliar"]
    assert alone[0] == pytest.approx(found[0], abs=1e-6)


@pytest.mark.parametrize("stored", sorted(FORMATS.glob("run-*")), ids=lambda path: path.name)
def test_a_run_of_format_1_gets_a_rough_audit(stored, tmp_path):
    run, source = farshore.load(stored), FORMATS.parent / pd.read_json(stored / "expected.json", typ="series")["input"]
    if source.suffix != ".csv":
        source = Path(shutil.copy(source, tmp_path)).parent if source.suffix != ".svmlight" else source
    (site,) = run.audit(domains={"new": source})["sites"].values()
    assert 0 <= site["interval"][0] <= site["estimate"] <= site["interval"][1] <= 1
    assert any("only averages" in reason for reason in site["reasons"])
    with pytest.raises(UsageError, match="Train"):
        run.update(pd.DataFrame({"input": ["x"], "label": ["y"]}), out=tmp_path / "new")


def test_keep_nothing_keeps_nothing(tmp_path):
    run = trained(keep="nothing")
    assert not list(run.path.rglob("summary.*")) and list(trained().path.rglob("summary.*"))
    found = run.audit({"like": rows(150, 1), "moved": rows(150, 2, moved=True)})["sites"]
    assert found["like"]["verdict"] == "holds" != found["moved"]["verdict"]
    like, moved = (run.predict(rows(60, 1, each), unfamiliar=True).columns["unfamiliar"] for each in (False, True))
    assert like.mean() + 0.2 < moved.mean()


def test_an_audit_never_replaces_another_report(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for out in tmp_path, trained().path, trained().path / "preprocess":
        with pytest.raises(UsageError, match="--out"):
            trained().audit({"site": rows(20, 1)}, out=out)
