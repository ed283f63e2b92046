"""`serve` gives `predict`'s answers, whatever else is in the batch, and opens nothing that a request names."""

import base64
import io
import json
import random
from functools import cache
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from fastapi.testclient import TestClient
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families as parse
from target_data import relabeled
from tiny_runs import ROOT, data, run

import farshore
from farshore.data.read import read_inputs
from farshore.run.opened import OpenRun
from farshore.serving import service as service_module
from farshore.serving.app import make_app
from farshore.serving.service import Request, Service
from farshore.testing import toys

FORMATS = Path(__file__).parents[1] / "formats"
STORED = sorted(FORMATS.glob("*/run-*"))
ROW = {"x": 0.5, "y": 2, "z": None, "kind": "p"}


@cache
def client(path):
    return TestClient(make_app(Service(OpenRun(path, "cpu"))))


def upload(path, *files, **query):
    files = [each if isinstance(each, tuple) else (each.name, each.read_bytes()) for each in files]
    return client(path).post("/predict", files=[("files", each) for each in files], params=query)


def send(path, inputs, **query):
    return client(path).post("/predict", content=json.dumps({"inputs": inputs}), params=query)


def assert_same(response, expected):
    assert response.status_code == 200, response.text
    found = response.json()["predictions"]
    for row, other in zip(found, expected.rows(), strict=True):
        assert list(row) == ["input", *other]
        for name, value in other.items():
            value = float(value) if name == "start" else value
            assert row[name] == (pytest.approx(value, rel=1e-4) if isinstance(value, float) else value)
    return [row["input"] for row in found]


@cache
def signals(modality):
    window = {"series": 12, "audio": 400}[modality]
    settings = {"labeled": "a", "test": (), "method": "erm", "epochs": 1, "report": False, "keep": "nothing"}
    settings = dict(toys.toy(modality).settings) | settings | {"window": window}
    return farshore.train(data(modality), out=ROOT / "runs" / f"{modality}-windows", device="cpu", **settings)


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_stored_runs_of_every_data_type(stored):
    file = FORMATS / json.loads((stored / "expected.json").read_text())["input"]
    response, expected = upload(stored, file), farshore.load(stored).predict(file)
    if hasattr(expected, "masks"):
        (found,) = response.json()["predictions"]
        np.testing.assert_array_equal(Image.open(io.BytesIO(base64.b64decode(found["mask"]))), expected.masks[0])
        assert response.json()["classes"] == expected.classes
    else:
        assert assert_same(response, expected) == [name.replace(str(file), file.name) for name in expected.inputs]


@pytest.mark.parametrize("modality", ["series", "audio"])
def test_windows(modality):
    files = sorted(data(modality).glob("t/*/*"))[::3]
    names = assert_same(upload(signals(modality).path, *files), signals(modality).predict(files))
    assert len(names) > len(files) and names[0] == f"{files[0].name}@0"


@pytest.mark.parametrize("target_type", ["number", "multilabel"])
def test_numbers_and_tags(target_type, tmp_path):
    table = relabeled(data("table"), target_type, tmp_path / "rows.csv")
    settings = {"labeled": "a", "method": "linear", "target_type": target_type, "report": False, "keep": "nothing"}
    trained = farshore.train(table, out=tmp_path / "run", **settings)
    rows = json.loads(pd.read_csv(table).to_json(orient="records"))
    assert assert_same(send(trained.path, rows), trained.predict(rows)) == trained.predict(rows).inputs
    assert send(trained.path, rows, abstain=0.5).status_code == (422 if target_type == "number" else 200)


def test_options_texts_and_arrays():
    table, options = run("table"), {"abstain": 0.99, "unfamiliar": True}
    assert_same(send(table.path, [ROW], **options), table.predict([ROW], **options))
    (found,) = send(table.path, [ROW], probabilities=True).json()["predictions"]
    assert [found[f"p_{name}"] for name in table.classes] == pytest.approx(table.predict([ROW]).probabilities[0])
    texts = ["w1 w2 w3", "", "w13 \ud83d"]
    assert_same(send(run("words").path, texts), run("words").predict(texts))
    cloud = np.load(next(data("points").glob("t/*/*.npy")))
    assert_same(send(run("points").path, [cloud.tolist()]), run("points").predict(cloud))


def outcomes(service, requests):
    found = []
    for each in service.answer(requests):
        if isinstance(each, Exception):
            assert isinstance(each, farshore.UsageError), each
            found.append(str(each))
        else:
            found.append(
                [row | {"confidence": pytest.approx(row["confidence"], abs=1e-5)} for row in each["predictions"]]
            )
    return found


@pytest.mark.parametrize("stored", [None, FORMATS / "1" / "run-table"], ids=["format 2", "format 1"])
def test_a_row_s_answer_does_not_depend_on_other_requests(stored):
    service, draw = Service(OpenRun(stored or run("table").path, "cpu")), random.Random(0)
    columns = [each.name for each in service.model.modality.columns]
    cells = [1, 0.25, 1.234, None, True, "1,5", "1.234", "2,345", "1.234.567", "007", "p", "kg", "Total", "", 10**400]
    requests = [
        Request(values=[{name: draw.choice(cells) for name in columns} for _ in range(draw.randint(1, 3))])
        for _ in range(14)
    ]
    requests += [
        Request(values=[dict.fromkeys(columns[1:], 1.0)]),
        Request(values=[{name: [1, 2] for name in columns}]),
    ]
    together = outcomes(service, requests)
    alone = [service.answer([request])[0] for request in requests]
    assert together == [str(each) if isinstance(each, Exception) else each["predictions"] for each in alone]
    assert f"lacks columns that the model was trained on: '{columns[0]}'" in together[14]
    assert sum(isinstance(each, list) for each in together) >= 14


@pytest.mark.parametrize("missing", [{}, {"X": ["0.25", "nd"], "kind": ["q"], "count": ["7"]}])
def test_the_short_cut_for_rows_reads_as_predict_does(tmp_path, missing):
    draw, table = random.Random(0), pd.read_csv(data("table")).query("domain == 'a'")
    table = table.assign(day=pd.date_range("2020-01-01", periods=len(table)), count=np.arange(len(table)) % 30, id="r")
    settings = {"method": "linear", "id_column": "id", "report": False, "missing": missing}
    trained = farshore.train(table, out=tmp_path / "run", **settings)
    service = Service(trained._opened)
    cells = {"x": [0.5, None, "0.25", "?", 1e9, "1,5", "40%", True, "ND"], "y": [2, "1.234", "-3"], "z": [0.1, ""]}
    cells |= {"kind": ["p", " Q", "new", None, "NA", 1], "day": ["2020-02-03", None], "count": [3, "1.234", "7.0"]}
    for _ in range(25):
        row = {name: draw.choice(each) for name, each in cells.items()} | {"id": draw.choice(["r1", None, 7.0])}
        (found,), expected = service.answer([Request(values=[row])]), trained.predict([row])
        assert found["predictions"][0]["input"] == expected.inputs[0]
        assert found["predictions"][0]["confidence"] == pytest.approx(expected.confidences[0], abs=1e-6)
        index = read_inputs([row], "table", service.reader.settings)
        assert found.get("warnings", []) == service.model.warnings(index)
    assert service.reader._features and service.model.modality._rows.read(index) is None


def test_thresholds_and_sets_are_served(tmp_path):
    table = pd.concat([pd.read_csv(data("table")).query("domain == 'a'")] * 3)
    table["x"] += np.random.default_rng(0).normal(size=len(table))
    name, rows = table["label"].iloc[0], json.loads(table[list(ROW)][:20].to_json(orient="records"))
    trained = farshore.train(table, out=tmp_path / "run", method="linear", report=False, min_recall={name: 0.8})
    served = TestClient(make_app(Service(trained._opened, coverage=0.9)))
    expected, found = trained.predict(rows, coverage=0.9), served.post("/predict", json={"inputs": rows}).json()
    assert [(row["label"], row["set"]) for row in found["predictions"]] == [
        (row["label"], list(row["set"])) for row in expected.rows()
    ]
    assert len(served.get("/health").json()["guarantees"]) == 2


def test_requests_share_a_pass_and_a_bad_file_fails_only_its_own(tmp_path, monkeypatch):
    files, sizes, predict = sorted(data("image").glob("t/*/*.png")), [], service_module.predict
    monkeypatch.setattr(service_module, "predict", lambda *given: sizes.append(len(given[1])) or predict(*given))

    def request(number, content):
        (path := tmp_path / f"{number:032x}.png").write_bytes(content)
        return Request({str(path): f"sent {number}.png"})

    service, good = Service(run("convnet")._opened), [request(n, each.read_bytes()) for n, each in enumerate(files)]
    clean = outcomes(service, good)
    assert sizes == [len(files)] and [rows[0]["label"] for rows in clean] == run("convnet").predict(files).labels
    first, bad, *others = service.answer([good[0], request(99, files[0].read_bytes()[:60]), *good[1:]])
    assert [each["predictions"] for each in (first, *others)] == clean
    assert "sent 99.png" in str(bad) and str(tmp_path) not in str(bad) and "--skip-bad" not in str(bad)


def test_a_warning_goes_only_to_the_request_that_drew_it():
    service = Service(run("table")._opened)
    usual, far = service.answer([Request(values=[ROW]), Request(values=[ROW | {"x": 1e9}])])
    assert "warnings" not in usual and "'x': 1 of 1 rows hold values far outside" in far["warnings"][0]


def parquet(**columns):
    return "list.parquet", pd.DataFrame(columns).to_parquet()


@pytest.mark.parametrize("modality", ["image", "segmentation", "points", "text", "series", "audio"])
def test_no_path_is_opened(modality):
    path = signals(modality).path if modality in ("series", "audio") else FORMATS / "1" / f"run-{modality}"
    if modality == "text":
        (file := ROOT / "secret.txt").write_text("w1 w2 w3")
        assert [each["input"] for each in send(path, [str(file)]).json()["predictions"]] == ["input:0"]
    else:
        file = next(each for each in sorted(data(modality).glob("t/*/*")) if each.is_file())
        assert "opens no path" in send(path, [str(file)]).json()["detail"]
    name = str(file)
    assert len(farshore.load(path).predict([{"path": name}]))
    for response in (
        send(path, [{"path": name}]),
        upload(path, ("list.csv", f"path\n{name}\n".encode())),
        upload(path, ("list.jsonl", json.dumps({"File": name}).encode())),
        upload(path, parquet(path=[name])),
    ):
        assert response.status_code == 422 and "opens no path" in response.json()["detail"], response.text
    if modality != "text":
        for cell in {"path": name}, {"bytes": name}, {"path": {"path": name}}, [name]:
            assert "opens no path" in send(path, [{"path": cell}]).json()["detail"]
        assert send(path, [[name, 1]]).status_code == upload(path, (name, b"")).status_code == 422


def test_a_table_may_hold_its_files():
    file = next(data("image").glob("t/*/*.png"))
    held = parquet(image=[{"bytes": file.read_bytes(), "path": "gone.png"}])
    assert_same(upload(run("convnet").path, held), run("convnet").predict(file))


@pytest.mark.parametrize("way", ["link", "storage", "virtual"])
def test_an_hdf5_file_cannot_lead_to_another(way, tmp_path):
    clouds, path = np.random.default_rng(0).normal(size=(2, 30, 3)), run("points").path
    with h5py.File(other := tmp_path / "other.h5", "w") as file:
        file["data"] = clouds
    with h5py.File(sent := tmp_path / "sent.h5", "w") as file:
        if way == "link":
            file["data"] = h5py.ExternalLink(other, "data")
        elif way == "storage":
            file.create_dataset("data", data=clouds, external=str(tmp_path / "raw"))
        else:
            layout = h5py.VirtualLayout(clouds.shape, clouds.dtype)
            layout[:] = h5py.VirtualSource(other, "data", clouds.shape)
            file.create_virtual_dataset("data", layout)
    assert_same(upload(path, other), run("points").predict(sent))
    assert "sent.h5 links to other files" in upload(path, sent).json()["detail"]


@pytest.mark.parametrize("kind", ["table", "words", "convnet", "points", "sparse", "series", "audio"])
def test_odd_input_is_answered_or_refused_with_its_cause(kind):
    path, draw = (signals if kind in ("series", "audio") else run)(kind).path, random.Random(0)
    endings = ["", ".csv", ".parquet", ".xlsx", ".json", ".npy", ".h5", ".png", ".wav", ".zip", ".svm"]
    starts = [b"", b"PAR1", b"PK\x03\x04", b"\x93NUMPY", b"\x89HDF\r\n\x1a\n", b"a,b\n"]
    responses = [upload(path, (f"../x{each}", draw.choice(starts) + draw.randbytes(40))) for each in endings]
    for inputs in (
        [None],
        [1],
        [{}],
        [[]],
        [[[]]],
        [[1, [2]]],
        ["a", {}],
        [{"": {"a": []}}],
        [[1e308, 10**400]],
        [[None]],
    ):
        responses.append(send(path, inputs))
    for response in responses:
        assert response.status_code in (200, 422) and "farshore-" not in response.text, response.text
        assert response.json().get("predictions") or len(response.json()["detail"]) > 20


@pytest.mark.parametrize("kind", ["table", "words", "convnet", "segmentation", "points", "series", "audio"])
def test_the_run_accepts_its_example(kind):
    trained = signals if kind in ("series", "audio") else run
    served = client(FORMATS / "1" / "run-segmentation" if kind == "segmentation" else trained(kind).path)
    content = served.get("/openapi.json").json()["paths"]["/predict"]["post"]["requestBody"]["content"]
    response = served.post("/predict", json=content["application/json"]["example"])
    assert response.status_code == 200 and response.json()["predictions"], response.text
    assert "farshore_inputs_total 0" not in served.get("/metrics").text


def test_metrics_count_answers_and_unfamiliar_inputs_from_one_pass(monkeypatch):
    table, passes = run("table"), []
    rows = json.loads(pd.read_csv(data("table")).head(30)[list(ROW)].to_json(orient="records"))
    rows += [{"x": 1e3, "y": -1e3, "z": 1e3, "kind": "secret"}] * 10
    expected = table.predict(rows, unfamiliar=True)
    service = Service(OpenRun(table.path, "cpu"))
    served, batches = TestClient(make_app(service)), service.model.batches
    monkeypatch.setattr(service.model, "batches", lambda index: passes.append(len(index)) or batches(index))
    assert_same(served.post("/predict?unfamiliar=1", json={"inputs": rows}), expected)
    served.post("/predict", json={})
    text = served.get("/metrics").text
    found = {(each.name, *each.labels.values()): each.value for part in parse(text) for each in part.samples}
    assert passes == [40] and "secret" not in text
    assert found["farshore_requests_total", "200"] == found["farshore_requests_total", "422"] == 1
    assert found["farshore_request_seconds_count",] == 2 and found["farshore_inputs_total",] == 40
    assert all(found["farshore_answers_total", name] == expected.labels.count(name) for name in set(expected.labels))
    assert found["farshore_unfamiliar_share",] == (expected.columns["unfamiliar"] > 0.95).mean() >= 0.25


def saved(write, value, **options):
    write(value, file := io.BytesIO(), **options)
    return file.getvalue()


def merged_workbook():
    (book := openpyxl.Workbook()).active.append(list(ROW))
    book.active.merged_cells.add("A2:ZZ90000")
    return saved(openpyxl.Workbook.save, book)


def repeated_text(**options):
    texts = pa.DictionaryArray.from_arrays(np.zeros(400, np.int32), ["a" * 5000])
    texts = texts if options.get("use_dictionary", True) else texts.cast(pa.string())
    return saved(pq.write_table, pa.table({"kind": texts}), store_schema=False, **options)


def zeros_in_hdf5(_, file):
    with h5py.File(file, "w") as opened:
        opened.create_dataset("data", (100, 10_000, 3), "f4", compression="gzip")


SILENCE = np.zeros(600_000, np.int16)
PACKED = {
    "rows.parquet": ("table", lambda: pd.DataFrame({"x": np.zeros(100_001)}).to_parquet()),
    "repeated.csv": ("table", repeated_text),
    "delta.parquet": ("table", lambda: repeated_text(use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")),
    "merged.xlsx": ("table", merged_workbook),
    "lines.csv": ("table", lambda: b"x\n" + b"1\n" * 300_000),
    "ragged.csv": ("table", lambda: b"x," * 10_000 + b"\n1" * 3000),
    "keys.jsonl": ("table", lambda: b"".join(b'{"%d": 1}\n' % key for key in range(5000))),
    "wide.png": ("convnet", lambda: saved(Image.Image.save, Image.new("1", (600, 600)), format="PNG")),
    "wide.tif": ("convnet", lambda: saved(Image.Image.save, Image.new("1", (600, 600)), format="TIFF")),
    "held.parquet": ("convnet", lambda: parquet(image=[{"bytes": PACKED["wide.png"][1](), "path": "a.png"}])[1]),
    "zeros.npz": ("points", lambda: saved(lambda a, file: np.savez_compressed(file, a), np.zeros((50_000, 3)))),
    "zeros.h5": ("points", lambda: saved(zeros_in_hdf5, None)),
    "long.flac": ("audio", lambda: saved(lambda a, file: soundfile.write(file, a, 8000, format="FLAC"), SILENCE)),
}


@pytest.mark.parametrize("name", PACKED)
def test_a_small_file_that_unpacks_to_a_large_one_is_refused_unread(name, monkeypatch):
    kind, make = PACKED[name]
    monkeypatch.setattr(service_module, "unpacked_megabytes", lambda _: 1)
    service = Service((signals if kind == "audio" else run)(kind)._opened)
    if name != "held.parquet":
        monkeypatch.setattr(service.reader, "read", None)
    response = TestClient(make_app(service)).post("/predict", files={"files": (name, make())})
    assert response.status_code == 413 and "farshore-" not in response.text, response.text
