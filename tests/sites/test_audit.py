import html
import re
import shlex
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

FORMATS = Path(__file__).parents[1] / "formats"
KEYS = {"verdict", "estimate", "interval", "unfamiliar", "samples", "labeled", "reasons", "class_mix", "labels_needed"}


def verdicts(result):
    return {name: site["verdict"] for name, site in result["sites"].items()}


def test_a_like_site_gets_no_warning_and_a_moved_one_fails(tmp_path, capsys):
    run, sites = trained(), {"like": rows(150, 1), "<b>moved": rows(150, 2, moved=True)}
    flags = [f"--domain={name}={write(tmp_path / f'{n}.csv', sites[name])}" for n, name in enumerate(sites)]
    found = cli(capsys, "audit", run.path, *flags, "--out", tmp_path / "audit", "--json").json
    assert list(verdicts(found).values()) == ["no-warning", "fails"]
    assert found["limit"] == pytest.approx(run.metrics["validation"] - 0.1)
    for name, site in (found := found["sites"]).items():
        assert site.keys() >= KEYS and (site["samples"], site["labeled"]) == (150, 0)
        assert site["interval"][0] <= accuracy(run, sites[name]) <= site["interval"][1]
    assert found["like"]["unfamiliar"] == pytest.approx(0.5, abs=0.15) and found["<b>moved"]["unfamiliar"] > 0.8
    page = (tmp_path / "audit" / "report.html").read_text()
    assert 'class="verdict no-warning"' in page and 'class="verdict fails"' in page and 2 <= page.count("<img") <= 3
    assert "<b>moved" not in page.replace("<b>&lt;", "") and "not be drawn" not in page
    estimates = cli(capsys, "evaluate", run.path, *flags, "--json").json["estimates"]
    assert [each["estimated_accuracy"] for each in estimates.values()] == [each["estimate"] for each in found.values()]


def test_another_mix_of_familiar_classes_is_estimated_and_gets_no_warning():
    site = rows(600, 1)
    site = site[(site["label"] == "ant") | (site.index < 135)]
    found = trained().audit({"site": site})["sites"]["site"]
    assert found["verdict"] == "no-warning"
    assert found["class_mix"] == pytest.approx(site["label"].value_counts(normalize=True).to_dict(), abs=0.03)


def test_labels_in_the_data_change_nothing():
    site = rows(90, 3, moved=True).drop(columns="size")
    expected = trained().audit({"site": site.drop(columns="label")})
    assert trained().audit({"site": site}) == trained().audit({"site": site.assign(label="ant")}) == expected


@pytest.mark.parametrize(("method", "label"), [("linear", "label"), ("trees", "label"), ("linear", "size")])
def test_noise_blanks_and_an_unknown_class_get_a_warning(method, label):
    like = rows(120, 1).drop(columns=["label", "size"])
    random, with_unknown = np.random.default_rng(0), rows(360, 1, classes=4)
    sites = {
        "noise": like * 0 + random.normal(like.mean(), like.std(), like.shape),
        "uniform": like * 0 + random.uniform(like.min(), like.max(), like.shape),
        "shuffled": like.apply(lambda column: random.permutation(column.to_numpy())),
        "zeros": like * 0,
        "empty": like * np.nan,
        "one row": like.iloc[[0] * 50],
        "unknown": with_unknown[(with_unknown["label"] == "007") | (with_unknown.index < 120)][list(like)],
        "few": like[:4],
        "like": like,
    }
    result = trained(method, label).audit(sites)
    assert [name for name, verdict in verdicts(result).items() if verdict == "no-warning"] == ["like"]
    found = result["sites"]
    assert found["empty"]["estimate"] == pytest.approx(1 / 3 if label == "label" else 13, rel=0.5)
    assert any("unknown class" in reason for reason in found["unknown"]["reasons"][:3])
    assert found["few"]["verdict"] == "uncertain" and "labels would settle it" in found["few"]["reasons"][-1]


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("in_one_table", [False, True])
def test_the_next_commands_run_as_printed_and_lead_to_a_verdict(moved, in_one_table, tmp_path, capsys, monkeypatch):
    run, site, out = trained(), rows(200, 4, moved), tmp_path / "my audit"
    monkeypatch.chdir(tmp_path)
    data = ["--domain", f"s={write(Path('new site', 's.csv'), site)}"]
    if in_one_table:
        site = pd.concat([site.assign(lab="s"), rows(30, 5).assign(lab="home")])
        data = [write(Path("all.csv"), site), "--domain-column", "lab"]

    def audit(*flags):
        printed = cli(capsys, "audit", run.path, *data, *flags, "--out", out).out
        shown = re.findall(r'class="command">(.*?)<', (out / "report.html").read_text())
        assert re.findall("  (farshore .*)", printed) == list(map(html.unescape, shown))
        return re.search(r"\ns: (.*)", printed)[1], [shlex.split(html.unescape(each))[1:] for each in shown]

    verdict, (command,) = audit()
    assert verdict == ("fails" if moved else "no-warning") and cli(capsys, *command).code == 0
    verdict, commands = audit("--labels", filled(Path(command[-1]), site))
    assert verdict == ("fails" if moved else "holds") and len(commands) == moved
    if moved:
        assert commands[0][0] == "update" and cli(capsys, *commands[0]).code == 0


def test_few_labels_leave_it_uncertain_and_the_next_command_keeps_them(tmp_path, capsys):
    run, site = trained(), rows(400, 4)
    run.suggest(path := write(tmp_path / "s.csv", site), count=8, purpose="measuring", out=tmp_path / "m.csv")
    found = run.audit(domains={"s": path}, labels=filled(tmp_path / "m.csv", site), out=tmp_path / "a")["sites"]["s"]
    assert (found["verdict"], found["labeled"], found["guaranteed"]) == ("uncertain", 8, True)
    assert found["labels_needed"] > 0 and sum(each["labeled"] for each in found["recall"].values()) == 8
    assert cli(capsys, *(command := shlex.split(found["next"])[1:])).code == 0
    assert pd.read_csv(command[-1])["label"].count() == 8
    assert verdicts(run.audit(labels=filled(Path(command[-1]), site))) == {"site": "holds"}


def test_the_limit_and_fail_on(tmp_path, capsys):
    run, like = trained(), write(tmp_path / "like.csv", rows(150, 1))
    places = {"no-warning": like, "uncertain": write(tmp_path / "few.csv", rows(5, 1))}
    places["fails"] = write(tmp_path / "moved.csv", rows(150, 2, moved=True))
    codes = [
        [
            cli(capsys, "audit", run.path, f"--domain=s={path}", "--out", tmp_path / "a", *flags).code
            for path in places.values()
        ]
        for flags in (["--fail-on", "fails"], ["--fail-on", "uncertain", "--json"])
    ]
    assert codes == [[0, 0, 3], [0, 3, 3]]
    lenient = run.audit(domains={"s": places["fails"]}, limit=0.2, fail_on="fails")
    assert (lenient["limit"], lenient["alarm"], verdicts(lenient)) == (0.2, False, {"s": "uncertain"})
    numbers = trained("linear", "size")
    assert verdicts(numbers.audit(domains={"s": like}, limit=numbers.metrics["validation"] / 2))["s"] != "no-warning"
    for wrong in {"limit": 85}, {"limit": float("nan")}, {"fail_on": "holds"}, {"period": "week"}:
        with pytest.raises(UsageError, match=r"--(limit|fail-on|period)"):
            run.audit(domains={"s": like}, **wrong)


def test_periods_show_when_a_site_went_wrong(tmp_path, capsys):
    run, site = trained(), pd.concat([rows(120, 1), rows(60, 2, moved=True)], ignore_index=True)
    days = pd.Timestamp("2024-01-15") + pd.to_timedelta(site.index * 21 // 180, "D")
    path = write(
        tmp_path / "log.csv", site := site.assign(Day=days.strftime("%d/%m/%Y")).sample(frac=1, random_state=0)
    )
    flags = [f"--domain=s={path}", "--time-column", "day", "--period", "week", "--out", tmp_path / "a"]
    result = cli(capsys, "audit", run.path, *flags, "--json")
    periods = result.json["sites"]["s"]["periods"]
    assert all(each.keys() >= KEYS for each in periods)
    assert [(each["start"], each["samples"], each["verdict"]) for each in periods] == [
        ("2024-01-15", 60, "no-warning"),
        ("2024-01-22", 60, "no-warning"),
        ("2024-01-29", 60, "fails"),
    ]
    page = (tmp_path / "a" / "report.html").read_text()
    assert "Over time" in page and "not be drawn" not in page
    run.suggest(path, count=150, purpose="measuring", out=tmp_path / "m.csv")
    labels = filled(tmp_path / "m.csv", site)
    periods = run.audit(domains={"s": path}, labels=labels, time_column="Day", period="week")["sites"]["s"]["periods"]
    assert [each["verdict"] for each in periods] == ["holds", "holds", "fails"]
    assert sum(each["labeled"] for each in periods) == 150
    for cells, cause in ("01/02/2024", "day or the month first"), ("soon", "no date"), ("", "no values"):
        with pytest.raises(UsageError, match=cause):
            run.audit({"s": site.assign(Day=cells)}, time_column="Day")


def test_numbers_are_audited_in_their_units(tmp_path):
    run, sites = trained("linear", "size"), {"like": rows(150, 1), "moved": rows(150, 2, moved=True)}
    found = run.audit({name: table.drop(columns=["label", "size"]) for name, table in sites.items()}, out=tmp_path)
    assert (found["metric"], found["higher_is_better"]) == ("mae", False)
    error = np.abs(run.predict(sites["like"]).values - sites["like"]["size"]).mean()
    like, moved = found["sites"].values()
    assert like["interval"][0] < error < like["interval"][1] < moved["interval"][1]
    assert like["verdict"] == "no-warning" != moved["verdict"]
    assert "not be drawn" not in (tmp_path / "report.html").read_text()


def test_tags_are_audited_in_their_metric(tmp_path):
    table = rows(200, 0).drop(columns="size")
    table = table.assign(domain="home", label=np.where(table["p"] > 0, "high;", "") + table["label"])
    run = farshore.train(table, labeled="home", method="linear", target_type="multilabel", out=tmp_path, report=False)
    found = run.audit({"like": table.drop(columns="domain"), "moved": rows(90, 1, moved=True)})
    assert (found["metric"], found["validation"]) == ("auroc", run.metrics["validation"])
    like, moved = found["sites"].values()
    assert like["verdict"] == "no-warning" != moved["verdict"] and like["estimate"] > moved["estimate"]


@pytest.mark.parametrize("kind", ["convnet", "segmentation"])
def test_noise_and_blank_images_get_a_warning_and_their_times_from_the_metadata(kind, tmp_path):
    random, names = np.random.default_rng(0), [f"{number}.png" for number in range(12)]
    for site, high in ("noise", 256), ("blank", 1):
        (tmp_path / site).mkdir()
        for name in names:
            Image.fromarray(random.integers(high, size=(16, 16, 3), dtype=np.uint8)).save(tmp_path / site / name)
        taken = ["2024-03-01 10:00"] * 5 + ["2024-04-30 23:59"] * 7
        pd.DataFrame({"file_name": names, "taken": taken}).to_csv(tmp_path / site / "metadata.csv", index=False)
    run, listed = tiny_runs.run(kind), "metadata.csv" * (kind == "segmentation")
    domains = {name: tmp_path / name / listed for name in ("noise", "blank")}
    found = run.audit(domains=domains, out=tmp_path / "audit", time_column="taken")
    assert found["metric"] == run.metrics["metric"]
    for site in found["sites"].values():
        assert site["verdict"] != "no-warning" and site["unfamiliar"] > 0.6
        assert [(each["start"], each["samples"]) for each in site["periods"]] == [("2024-03-01", 5), ("2024-04-01", 7)]
    page = (tmp_path / "audit" / "report.html").read_text()
    assert page.count("data:image/png") >= 6 and "not be drawn" not in page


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


@pytest.mark.parametrize(
    "stored", sorted(FORMATS.glob("[12]/run-*")), ids=lambda path: f"{path.parent.name}-{path.name}"
)
def test_runs_of_earlier_formats_are_audited(stored, tmp_path):
    run, source = farshore.load(stored), FORMATS / pd.read_json(stored / "expected.json", typ="series")["input"]
    if run.metrics["modality"] not in ("table", "text", "sparse"):
        source = Path(shutil.copy(source, tmp_path)).parent
    (site,) = run.audit(domains={"new": source})["sites"].values()
    assert 0 <= site["interval"][0] <= site["estimate"] <= site["interval"][1]
    assert any("only averages" in reason for reason in site["reasons"]) == (stored.parent.name == "1")


def test_a_run_that_keeps_nothing_gets_a_rough_audit():
    run = trained(keep="nothing")
    assert not list(run.path.rglob("summary.*")) and list(trained().path.rglob("summary.*"))
    found = run.audit({"like": rows(150, 1), "moved": rows(150, 2, moved=True)})["sites"]
    assert found["like"]["verdict"] == "no-warning" != found["moved"]["verdict"]
    like, moved = (run.predict(rows(60, 1, each), unfamiliar=True).columns["unfamiliar"] for each in (False, True))
    assert like.mean() + 0.2 < moved.mean()


def test_an_audit_never_replaces_another_report(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    for out in tmp_path, trained().path, trained().path / "preprocess":
        with pytest.raises(UsageError, match="--out"):
            trained().audit({"site": rows(20, 1)}, out=out)


def test_fresh_rows_of_a_mended_site_get_no_warning_and_empty_columns_do(tmp_path):
    site = rows(200, 4, moved=True)
    trained().suggest(write(tmp_path / "s.csv", site), out=tmp_path / "l.csv")
    run, fresh = trained().update(filled(tmp_path / "l.csv", site), out=tmp_path / "new"), rows(150, 5, moved=True)
    found = run.audit({"mended": fresh, "like": rows(150, 6), "empty": fresh.assign(**dict.fromkeys("pqrst", np.nan))})
    assert [verdict == "no-warning" for verdict in verdicts(found).values()] == [True, True, False]
    assert found["limit"] == trained().audit({"home": rows(20, 6)})["limit"]
    assert found["sites"]["mended"]["class_mix"]["ant"] == pytest.approx(1 / 3, abs=0.05)
