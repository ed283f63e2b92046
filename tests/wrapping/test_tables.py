"""A wrapped model of tables gives its own answers, and goes wherever a trained one does."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
from fastapi.testclient import TestClient
from onnx import TensorProto, helper, numpy_helper
from runs import cli
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import farshore
from farshore.serving.app import make_app
from farshore.serving.service import Service

CLASSES = np.array(["ant", "bee", "cow"])
CENTRES = np.array([[0, 0], [3, 0], [0, 3]], np.float32)


def blobs(seed, rows=120, offset=0.0, noise=1.0):
    generator, number = np.random.default_rng(seed), np.arange(rows) % 3
    x = CENTRES[number] + generator.normal(offset, noise, (rows, 2))
    return pd.DataFrame(x, columns=["x", "y"]).assign(label=CLASSES[number])


def nearness(table):
    """Logits in the order of `CLASSES`."""
    return -np.square(np.asarray(table[["x", "y"]])[:, None] - CENTRES).sum(2) / 2


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum(1, keepdims=True)


@pytest.fixture
def wrap(tmp_path):
    def wrapped(model, data=None, **settings):
        data = blobs(1) if data is None else data
        return farshore.wrap(model, data, out=tmp_path / "run", overwrite=True, **{"report": False} | settings)

    return wrapped


@pytest.fixture(scope="module")
def forest():
    """Of four trees, so that ties are common."""
    return RandomForestClassifier(4, random_state=0).fit(blobs(0)[["x", "y"]], blobs(0)["label"])


def test_a_forest_keeps_its_answers_and_is_audited_mended_and_served(forest, wrap, tmp_path, said):
    held, site = blobs(1), blobs(2, 300, offset=2.5)
    run, inputs = wrap(forest, report=True), site[["y", "x"]]
    assert run.metrics["validation"] == pytest.approx(forest.score(held[["x", "y"]], held["label"]))
    assert run.metrics["samples"]["validation"] == len(held) and (run.path / "report.html").is_file()
    assert not run.metrics["wrapped"]["seems_trained_on_data"] and not any("could not" in line for line in said)
    assert not [file for file in run.path.rglob("*") if file.suffix in (".py", ".pkl", ".pt", ".joblib")]

    run = farshore.load(run.path, model=forest)
    found = run.predict(inputs)
    assert found.labels == forest.predict(site[["x", "y"]]).tolist()
    np.testing.assert_allclose(found.probabilities, forest.predict_proba(site[["x", "y"]]), atol=1e-6)
    served = TestClient(make_app(Service(run._opened)))
    answered = served.post("/predict", json={"inputs": inputs.to_dict("records")}).json()["predictions"]
    assert [row["label"] for row in answered] == found.labels
    assert run.audit({"site": inputs})["sites"]["site"]["verdict"] in ("uncertain", "fails")

    inputs.to_csv(file := tmp_path / "site.csv", index=False)
    asked = run.suggest(file, count=20)
    asked["label"] = site["label"].to_numpy()[asked["input"].str.rpartition(":")[2].astype(int) - 2]
    updated = farshore.load(run.update(asked, unlabeled=file, out=tmp_path / "new").path, model=forest)
    assert updated.evaluate(site)["test_mean"] > run.evaluate(site)["test_mean"] + 0.15
    with pytest.raises(farshore.UsageError, match="cannot export"):
        run.export(tmp_path / "model.onnx")


def test_code_is_given_again_and_must_be_the_same(tmp_path, capsys):
    source = "def model(rows):\n    return ['bee' if x > {} else 'ant' for x in rows['x']]\n"
    (file := tmp_path / "mine.py").write_text(source.format(-9))
    (other := tmp_path / "other.py").write_text(source.format(9))
    blobs(1).to_csv(data := tmp_path / "data.csv", index=False)
    wrapped = cli(capsys, "wrap", f"{file}:model", data, "--out", tmp_path / "run", "--set", "report=false")
    assert wrapped.code == 0 and "--model" in wrapped.out, wrapped.err
    predict = ["predict", tmp_path / "run", data, "--out", tmp_path / "out.csv"]
    for given, words in (
        ([], "--model FILE.py:NAME"),
        (["--model", f"{other}:model"], "not the model"),
        (["--model", f"{file}:modle"], "Did you mean 'model'"),
    ):
        assert (refused := cli(capsys, *predict, *given)).code == 2 and words in refused.err
    assert cli(capsys, *predict, "--model", f"{file}:model").code == 0
    assert set(pd.read_csv(tmp_path / "out.csv")["label"]) == {"bee"}


@pytest.mark.parametrize("saved", ["frame", "csv"])
def test_a_pipeline_gets_the_cells_that_pandas_gave_it(wrap, tmp_path, saved):
    def table(seed):
        pick = np.random.default_rng(seed).choice
        kinds = {"job": ["?", "Chef", "chef"], "ward": ["1", "2"], "floor": [1, 2], "insured": [True, False]}
        made = blobs(seed).assign(**{name: pick(values, 120) for name, values in kinds.items()}, constant=7)
        made.to_csv(tmp_path / "data.csv", index=False)
        return made if saved == "frame" else pd.read_csv(tmp_path / "data.csv")

    columns = make_column_transformer((OneHotEncoder(), ["job", "ward", "floor", "insured"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression()).fit(table(0).drop(columns="label"), table(0)["label"])
    held = table(1)
    run = wrap(model, given := held if saved == "frame" else tmp_path / "data.csv")
    expected = model.predict_proba(held.drop(columns="label"))
    np.testing.assert_allclose(run.predict(given).probabilities, expected, atol=1e-6)
    served = TestClient(make_app(Service(run._opened)))
    assert "constant" in served.get("/health").json()["columns"]
    for _ in range(2):
        (row,) = served.post("/predict", json={"inputs": held[:1].to_dict("records")}).json()["predictions"]
        assert row["confidence"] == pytest.approx(expected[0].max(), abs=1e-6)


def census(path, seed):
    """A blank follows each comma, and `?` stands for a missing number. The job gives the class away."""
    table = blobs(seed, noise=4).round(2)
    table["job"] = table["label"].map({"ant": "Private", "bee": "State", "cow": "None"})
    table["vessels"] = np.random.default_rng(seed).choice(["0.0", "1.50"], len(table))
    table.loc[[20, 50], "vessels"] = "?"
    path.write_text(",".join(table) + "\n" + table.to_csv(index=False, header=False).replace(",", ", "))
    return path


@pytest.mark.parametrize("way", ["csv", "frame", "trimmed", "cleaned"])
def test_blanks_and_question_marks_reach_a_model_as_it_learned_them(wrap, tmp_path, way):
    options = {"skipinitialspace": way in ("trimmed", "cleaned"), "na_values": ["?"] if way == "cleaned" else None}
    train, held = (pd.read_csv(census(tmp_path / f"{seed}.csv", seed), **options) for seed in (0, 1))
    words = OneHotEncoder(handle_unknown="ignore"), ["job"] + ["vessels"] * (way in ("csv", "frame"))
    columns = make_column_transformer(words, (SimpleImputer(), ["x", "y"] + ["vessels"] * (way == "cleaned")))
    model = make_pipeline(columns, LogisticRegression()).fit(train.drop(columns="label"), train["label"])
    run = farshore.load(wrap(model, given := held if way == "frame" else tmp_path / "1.csv").path, model=model)
    expected = model.predict_proba(held.drop(columns="label"))
    for inputs in given, held[:3]:
        found = run.predict(inputs).probabilities
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-6)
    if way != "csv":
        return
    rows = json.loads(held[:3].to_json(orient="records"))
    served = TestClient(make_app(Service(run._opened)))
    for _ in range(2):
        answered = served.post("/predict", json={"inputs": rows}).json()["predictions"]
        assert [row["confidence"] for row in answered] == pytest.approx(expected[:3].max(1), abs=1e-6)


def test_whole_numbers_in_a_file_are_integers(wrap, tmp_path):
    lines = (f"1,{age}.5,ant\n2,{age},bee\n" for age in range(10))
    (file := tmp_path / "data.csv").write_text("ward,age,label\n" + "".join(lines))
    run = wrap(lambda rows: np.where(rows["ward"].astype(str) == "2", "bee", "ant"), file)
    assert run.predict(file).labels == ["ant", "bee"] * 10


def test_numbers_keep_their_sign_and_get_an_interval(wrap):
    table = blobs(0).assign(label=lambda rows: np.exp(rows["x"]).round())
    model, held = LinearRegression().fit(table[["x", "y"]].to_numpy(), table["label"]), table[:60]
    found, expected = wrap(model, held).predict(held), model.predict(held[["x", "y"]].to_numpy())
    np.testing.assert_allclose(found.values, expected, atol=1e-4)
    assert expected.min() < 0 and 0.9 <= np.mean((found.low <= held["label"]) & (held["label"] <= found.high)) < 0.95


def test_skewed_columns_are_encoded_by_their_logarithm_and_only_when_features_are_needed(wrap, monkeypatch):
    table = blobs(1)
    table[["x", "y"]] = np.exp(2 * table[["x", "y"]] - 12)
    run = wrap(lambda rows: nearness((np.log(rows) + 12) / 2), table)
    assert run._model.settings.options["table"]["scaling"] == "log"
    monkeypatch.setattr(run._model.encoder, "batches", None)
    assert len(run.predict(table)) == len(table)


def test_tags(wrap):
    table = blobs(0)
    tags = np.column_stack([table["x"] > 1, table["y"] > 1])
    model = RandomForestClassifier(5, random_state=0).fit(table[["x", "y"]], tags)
    held = blobs(1)
    held["label"] = [["right"] * (x > 1) + ["up"] * (y > 1) or ["none"] for x, y in zip(held.x, held.y, strict=True)]
    expected = np.column_stack([each[:, 1] for each in model.predict_proba(held[["x", "y"]])])
    np.testing.assert_allclose(wrap(model, held).predict(held).probabilities, expected, atol=1e-6)


def test_classes_are_matched_by_name_and_an_unnamed_order_must_be_confirmed(wrap):
    held = blobs(1)
    expected = CLASSES[nearness(held).argmax(1)].tolist()
    named = wrap(lambda rows: pd.DataFrame(nearness(rows)[:, ::-1], columns=["COW", "Bee", "ant"]))
    assert named.classes == ["cow", "bee", "ant"] and named.predict(held).labels == expected
    assert wrap(nearness).predict(held).labels == wrap(lambda rows: nearness(rows).argmax(1)).predict(held).labels
    backwards = lambda rows: nearness(rows)[:, ::-1]  # noqa: E731
    with pytest.raises(farshore.UsageError, match=r"ambiguous.*--classes cow,bee,ant"):
        wrap(backwards)
    assert wrap(backwards, classes="cow,bee,ant").predict(held).labels == expected
    with pytest.raises(farshore.UsageError, match="ambiguous"):
        wrap(nearness, blobs(1, noise=30))
    with pytest.raises(farshore.UsageError, match="do not match"):
        wrap(lambda rows: pd.DataFrame(nearness(rows), columns=["ant", "bee", "dog"]))


@pytest.mark.parametrize("columns", ["p_cow,p_ant,p_bee", "guess", "p_bee", "estimate"])
def test_answers_in_columns(wrap, columns):
    table = blobs(1).query("label != 'cow'") if columns == "p_bee" else blobs(1)
    chances = softmax(nearness(table)[:, : table["label"].nunique()])
    guess = CLASSES[chances.argmax(1)]
    table = table.assign(**{f"p_{name}": each for name, each in zip(CLASSES, chances.T, strict=False)}, guess=guess)
    if columns == "estimate":
        table = table.assign(label=table["x"], estimate=table["x"] + table["y"] / 10)
    found = farshore.load(wrap(f"columns:{columns}", table).path).predict(table)
    if columns == "estimate":
        np.testing.assert_allclose(found.values, table["estimate"], atol=1e-5)
    else:
        assert found.labels == guess.tolist()
        np.testing.assert_allclose(found.confidences, 1 if columns == "guess" else chances.max(1), atol=1e-6)


def linear_graph(path, batch, classes=None):
    weights = [
        numpy_helper.from_array(each, name) for each, name in [(CENTRES.T, "w"), (-(CENTRES**2).sum(1) / 2, "b")]
    ]
    ends = [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [batch, size]) for name, size in [("x", 2), ("z", 3)]
    ]
    graph = helper.make_graph([helper.make_node("Gemm", ["x", "w", "b"], ["z"])], "linear", ends[:1], ends[1:], weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(model, {"classes": json.dumps(classes)} if classes else {})
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    return path


@pytest.mark.parametrize(("batch", "classes"), [("rows", None), (7, ["Ant", "Bee", "Cow"])])
def test_an_onnx_file_is_stored_whole(wrap, tmp_path, batch, classes):
    run = wrap(linear_graph(tmp_path / "model.onnx", batch, classes))
    for file in [each for each in tmp_path.iterdir() if each.is_file()]:
        file.unlink()
    found = farshore.load(run.path).predict(new := blobs(2))
    np.testing.assert_allclose(found.probabilities, softmax(nearness(new)), atol=1e-5)
    with pytest.raises(farshore.UsageError, match="needs no"):
        farshore.load(run.path, model=nearness)


def test_the_model_s_own_training_data_draws_a_warning(wrap, said):
    seen = blobs(0)
    model = RandomForestClassifier(20, random_state=0).fit(seen[["x", "y"]], seen["label"])
    assert wrap(model, seen[:90]).metrics["wrapped"]["seems_trained_on_data"]
    assert any("own training data" in line for line in said)
    assert not wrap(model, blobs(1)).metrics["wrapped"]["seems_trained_on_data"]
    assert not wrap(model, blobs(1, noise=0.1)).metrics["wrapped"]["seems_trained_on_data"]


def test_a_threshold_of_the_model_s_own_is_pointed_out(wrap, said):
    table = blobs(0).query("label != 'cow'")
    wrap(FixedThresholdClassifier(LogisticRegression(), threshold=0.02).fit(table[["x", "y"]], table["label"]), table)
    assert any("not its most probable class" in line for line in said)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (3, "cannot predict"),
        (lambda rows: rows["z"], "failed on a DataFrame"),
        (lambda rows: np.zeros(2), "must answer for each"),
        (lambda rows: np.full((len(rows), 3), np.nan), "no answer"),
        ("columns:p,q", "lacks columns"),
        (__file__, "FILE.py:NAME"),
        ("absent.onnx", "Cannot load"),
    ],
)
def test_what_is_no_model_is_refused_and_nothing_is_written(wrap, tmp_path, model, words):
    with pytest.raises(farshore.UsageError, match=words):
        wrap(model)
    assert not list(tmp_path.iterdir())


def test_a_required_recall_moves_the_threshold_and_nothing_else(wrap):
    plain, new = wrap(nearness).predict(blobs(2)), blobs(2)
    found = wrap(nearness, blobs(1, 600), min_recall={"ant": 0.97}).predict(new, coverage=0.9)
    np.testing.assert_allclose(found.probabilities, plain.probabilities)
    assert found.labels.count("ant") > plain.labels.count("ant") and "set" in found.columns
