"""A label belongs to a sample, and measuring labels to the site that they were drawn from."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_runs
from site_data import accuracy, filled, rows, trained, write

import farshore
from farshore.errors import UsageError
from farshore.sites.addresses import read_sites
from farshore.sites.labels import read_labels
from farshore.sites.measuring import measure
from farshore.sites.site_labels import labels_by_site

FEATURES = list("pqrstuvw")


def samples(run, labels, named=None):
    opened = run._opened
    settings = opened.reading({})
    return read_labels(labels, opened.model, settings).samples(opened.model, settings, named)


def measured(run, labels, data, limit=0.8, learned=(), **reading):
    model, settings = run._opened.model, run._opened.reading(reading)
    file, index = read_labels(labels, model, settings), read_sites(data, settings, run.classes)
    sites = labels_by_site(file, model, settings, index, learned)
    return {name: measure(model, each, limit) for name, each in sites.items()}


def drawn(run, site, folder, count=60, column="label"):
    run.suggest(write(folder / "site.csv", site), count=count, purpose="measuring", out=folder / "m.csv")
    return pd.read_csv(filled(folder / "m.csv", site, column), dtype=str)


def through_a_spreadsheet(table, path, random):
    """With the rows and columns in another order, semicolons and decimal commas."""
    table = table.sample(frac=1, random_state=random)[random.permutation(table.columns)]
    table.to_csv(path, index=False, sep=";", decimal=",", float_format="%.10f", quoting=csv.QUOTE_MINIMAL)
    return path


@pytest.mark.parametrize("seed", range(8))
def test_labels_follow_their_samples(seed, tmp_path):
    random, run, site = np.random.default_rng(seed), trained(), rows(120, seed + 10)
    site = pd.concat([site, site[:15]], ignore_index=True)
    labels = drawn(run, site, tmp_path / "new", 50)
    before = measured(run, labels, {"s": tmp_path / "new" / "site.csv"})["s"]
    kept = site.drop(random.choice(len(site), 12, replace=False)) if seed & 1 else site
    grown = pd.concat([kept, rows(150, 99, moved=True)]) if seed & 2 else kept
    (tmp_path / "new" / "site.csv").unlink()
    path = tmp_path / "new" / ("renamed.csv" if seed & 4 else "site.csv")
    through_a_spreadsheet(grown[FEATURES].assign(remark="seen"), path, random)
    file = through_a_spreadsheet(labels, tmp_path / "m.csv", random)

    found = samples(run, file, read_sites({"s": path}, run._opened.reading({}), run.classes) if seed & 4 else None)
    cells = run._opened.model.modality.cells(found)
    truth = site.set_index(site["p"].astype(str) + site["q"].astype(str))["label"].to_dict()
    p, q = (pd.Series(cells[name]).astype(str).str.replace(",", ".").astype(float).astype(str) for name in "pq")
    assert [truth[key] for key in p.to_numpy() + q.to_numpy()] == found.meta["label"].tolist()
    assert 38 <= len(found) <= 50 and (seed & 1 or len(found) == 50)

    after = measured(run, file, {"s": path})["s"]
    assert before.verdict == "holds" and before.guaranteed
    if seed & 3:
        assert after.verdict == "uncertain" and "drawn from other samples" in after.notes[0]
        assert after.interval[0] <= accuracy(run, grown) <= after.interval[1]
    else:
        assert after.interval == before.interval and after.verdict == "holds"


def test_a_label_whose_sample_is_gone_is_refused(tmp_path):
    labels = drawn(trained(), rows(80, 1), tmp_path)
    write(tmp_path / "site.csv", rows(80, 2))
    with pytest.raises(UsageError, match="lead to no sample"):
        samples(trained(), labels)
    with pytest.raises(UsageError, match="No input in"):
        measured(trained(), labels, {"s": tmp_path / "site.csv"})
    with pytest.raises(UsageError, match="column sample"):
        samples(trained(), labels.assign(sample=["s12", *labels["sample"][1:]]))


def test_renamed_images_keep_their_labels(tmp_path):
    run, folder = tiny_runs.run("convnet"), shutil.copytree(tiny_runs.data("image") / "t", tmp_path / "t")
    labels = run.suggest(folder, count=4).assign(label=list("abcd"))
    contents = {label: Path(path).read_bytes() for path, label in labels[["input", "label"]].to_numpy()}
    shutil.move(labels["input"][0], folder / "moved.png")
    shutil.move(labels["input"][1], labels["input"][0])
    found = samples(run, labels)
    pairs = zip(found.meta["label"], found.inputs["source"], strict=True)
    assert {label: Path(path).read_bytes() for label, path in pairs} == contents


def test_skipping_the_hard_samples_is_no_random_draw(tmp_path):
    run, site = trained(), rows(600, 1)
    site.loc[site.index % 10 < 3, "label"] = "other"
    labels = drawn(run, site, tmp_path, 200)
    data = {"s": tmp_path / "site.csv"}
    assert measured(run, labels, data)["s"].verdict == "fails"
    easy = labels[labels["label"] != "other"]
    for table in easy, easy.assign(draw=range(1, len(easy) + 1)), easy[["input", "label"]]:
        found = measured(run, table, data)["s"]
        assert found.verdict == "uncertain" and found.interval[0] < 0.7 and "skipped" in found.notes[0]


def test_a_bare_table_measures_only_if_it_follows_the_draw(tmp_path):
    run, site = trained(), rows(400, 1)
    labels, data = drawn(run, site, tmp_path), {"s": tmp_path / "site.csv"}
    assert measured(run, labels[["input", "label"]], data) == measured(run, labels, data)
    own = pd.DataFrame({"input": [f"{data['s']}:{row + 2}" for row in range(400)], "label": site["label"]})
    found = measured(run, own[:80].assign(purpose="measuring"), data)["s"]
    assert (found.verdict, found.guaranteed, found.labeled) == ("uncertain", False, 80)
    whole = measured(run, own, data)["s"]
    assert whole.verdict == "holds" and whole.interval == (accuracy(run, site),) * 2


def test_one_draw_from_several_domains_measures_each(tmp_path):
    run, site = trained(), pd.concat([rows(200, 1).assign(domain="a"), rows(200, 2, moved=True).assign(domain="b")])
    labels = drawn(run, site, tmp_path, 120)
    found = measured(run, labels, tmp_path / "site.csv")
    assert [(found[name].verdict, found[name].guaranteed) for name in "ab"] == [("holds", True), ("fails", True)]
    run.suggest(tmp_path / "site.csv", site="a", purpose="measuring", count=50, out=tmp_path / "a.csv")
    (only,) = measured(run, filled(tmp_path / "a.csv", site), tmp_path / "site.csv").values()
    assert (only.verdict, only.labeled) == ("holds", 50)


def test_a_longer_draw_goes_on_from_the_shorter(tmp_path):
    labels = drawn(trained(), rows(90, 1), tmp_path, 10)
    longer = trained().suggest(tmp_path / "site.csv", count=25, purpose="measuring", labels=labels)
    bare = trained().suggest(tmp_path / "site.csv", count=25, purpose="measuring", labels=labels[["input", "label"]])
    assert longer.equals(bare) and longer["label"].tolist() == [*labels["label"], *[""] * 15]
    file = read_labels(longer, trained()._opened.model, trained()._opened.reading({}))
    assert file.sources == [str(tmp_path / "site.csv")]


def test_learned_labels_do_not_measure(tmp_path):
    labels = drawn(trained(), rows(90, 1), tmp_path, 30)
    learned = samples(trained(), labels).meta["key"].tolist()
    assert measured(trained(), labels, {"s": tmp_path / "site.csv"}, learned=learned) == {}


def test_suggest_replaces_only_its_own_unfilled_files(tmp_path):
    source, out = write(tmp_path / "site.csv", rows(30, 1)), tmp_path / "report.csv"
    for path, text in (out, "month,sales\n1,2\n"), (out, "input,label\na,\n"), (out.with_suffix(".html"), "<p>mine"):
        path.write_text(text)
        with pytest.raises(UsageError, match="would be lost"):
            trained().suggest(source, out=out)
        assert path.read_text() == text and len(list(tmp_path.iterdir())) == 2
        path.unlink()
    trained().suggest(source, count=3, out=out)
    assert len(trained().suggest(source, count=4, out=out)) == len(pd.read_csv(out)) == 4


def test_tags_get_an_approximate_interval(tmp_path):
    def tagged(table):
        return table.drop(columns="size").assign(label=np.where(table["p"] > 0, "high;", "") + table["label"])

    home, site = tagged(rows(200, 0)).assign(domain="home"), tagged(rows(300, 1))
    farshore.train(home, labeled="home", method="linear", target_type="multilabel", out=tmp_path / "r", report=False)
    run = farshore.load(tmp_path / "r")
    found = measured(run, drawn(run, site, tmp_path), {"s": tmp_path / "site.csv"})["s"]
    truth = run.evaluate({"s": site})["test"]["s"]
    assert (found.verdict, found.guaranteed) == ("holds", False) and found.interval[0] <= truth <= found.interval[1]


def test_a_label_of_an_image_to_segment_is_its_mask(tmp_path):
    run, folder = tiny_runs.run("segmentation"), tiny_runs.data("segmentation") / "t"
    picked = run.suggest(folder, purpose="measuring", out=tmp_path / "m.csv")
    labels = picked.assign(label=picked["input"].str.replace("/images/", "/masks/"))
    found = measured(run, labels, {"t": folder})["t"]
    assert found.estimate == pytest.approx(run.evaluate({"t": folder})["test"]["t"]) and not found.guaranteed
    with pytest.raises(UsageError, match="are no files"):
        measured(run, picked.assign(label="road"), {"t": folder})


def test_numbers_are_measured_in_their_units(tmp_path):
    run, site = trained("linear", "size"), rows(900, 1)
    error = np.abs(run.predict(site).values - site["size"]).mean()
    labels, data = drawn(run, site, tmp_path, 150, "size"), {"s": tmp_path / "site.csv"}
    verdicts = [measured(run, labels, data, limit)["s"] for limit in (error / 2, error, 4 * error)]
    assert [each.verdict for each in verdicts] == ["fails", "uncertain", "holds"]
    assert (
        verdicts[1].guaranteed
        and verdicts[1].guaranteed
        and verdicts[1].labels_needed > 0
        and verdicts[0].estimate == pytest.approx(error, rel=0.3)
    )


def test_a_wrapped_models_answers_name_a_row_and_stay_off_the_page(tmp_path):
    def table(count):
        truth = np.array(["cat", "dog"])[np.arange(count) % 2]
        return pd.DataFrame(
            {"x": np.arange(count) % 3, "guess": np.where(np.arange(count) % 7, truth, "cat"), "label": truth}
        )

    run, site = farshore.wrap("columns:guess", table(100), out=tmp_path / "r"), table(200)
    labels = drawn(run, site, tmp_path)
    assert '"guess"' not in (tmp_path / "m.html").read_text()
    before = measured(run, labels, {"s": tmp_path / "site.csv"})
    assert measured(run, labels, {"s": write(tmp_path / "site.csv", site.sort_values("guess"))}) == before


def test_labels_from_few_groups_get_a_note(tmp_path):
    site = rows(90, 1)
    labels, data = drawn(trained(), site, tmp_path), {"s": site.assign(few=site.index % 3, many=site.index % 30)}
    few, many = (measured(trained(), labels, data, group_column=name)["s"].notes for name in ("few", "many"))
    assert "only 3 groups" in few[0] and many == []
