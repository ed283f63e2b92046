"""The example script holds the readers' own code, and the export checks it on raw files."""

import json
import runpy
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import farshore
from farshore import modalities, targets
from farshore.data.read import read_inputs
from farshore.inference.export import ship
from farshore.inference.export.linking import link
from farshore.inference.export.script import example_script
from farshore.modalities.example import reading
from farshore.settings import Settings


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder, generator = tmp_path_factory.mktemp("raw"), np.random.default_rng(0)
    values, days = generator.uniform(10, 90, (200, 3)).round(1), pd.date_range("2024-01-01", periods=200)
    frame = pd.DataFrame({"label": np.where(values.sum(1) + 30 * (days.day_of_week > 4) > 160, "hi", "lo")})
    for name, pattern, each in zip(["mass", "price", "share"], ["{} kg", "${:.2f}", "{}%"], values.T, strict=True):
        frame[name] = list(map(pattern.format, each))
    frame = frame.assign(day=days.strftime("%d/%m/%y"), town=generator.choice(["Köln", "Bonn"], 200))
    frame.to_csv(folder / "train.csv", index=False)
    run = farshore.train(folder / "train.csv", method="linear", report=False, out=folder / "run")
    return run, run.export(folder / "model.onnx"), frame.drop(columns="label")[:40]


SAVED = {
    "plain": (lambda frame: frame.to_csv(index=False), "utf-8"),
    "german": (lambda frame: frame.replace(r"\.", ",", regex=True).to_csv(sep=";"), "cp1252"),
    "titled": (lambda frame: "Export\n\n" + frame.rename(columns=str.upper).to_csv(sep="\t", index=False), "utf-16"),
    "month first": (lambda frame: frame.replace(r"^(\d+)/(\d+)", r"\2/\1", regex=True).to_csv() + ",,\n", "utf-8-sig"),
}


@pytest.mark.parametrize("way", SAVED)
def test_the_script_reads_raw_cells_as_predict_does(exported, way, tmp_path, monkeypatch, capsys):
    (run, result, frame), (text, encoding) = exported, SAVED[way]
    expected = run.predict(frame)
    (tmp_path / "new.csv").write_text(text(frame), encoding)
    monkeypatch.setattr(sys, "argv", ["example", str(tmp_path / "new.csv")])
    for library in "pandas", "pyarrow", "charset_normalizer", "farshore", "torch":
        monkeypatch.setitem(sys.modules, library, None)
    if encoding == "cp1252":
        with pytest.raises(SystemExit, match="2"):
            runpy.run_path(result["example"], run_name="__main__")
        assert "--encoding" in capsys.readouterr().err
        sys.argv += ["--encoding", encoding]
    runpy.run_path(result["example"], run_name="__main__")
    found = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    np.testing.assert_allclose([each["confidence"] for each in found], expected.confidences, atol=1e-3)


def test_a_script_that_misreads_raw_cells_is_not_written(exported, tmp_path, monkeypatch):
    run, result, _ = exported
    assert result["check"]["raw_samples"] > 200
    monkeypatch.setattr(
        ship, "example_script", lambda *given, own=ship.example_script: own(*given).replace("[$€", "[€")
    )
    with pytest.raises(farshore.TrainingError, match=r"does not read .* as `predict` does"):
        run.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_linked_names_neither_clash_nor_hide_behind_local_ones(tmp_path, monkeypatch):
    (tmp_path / "linked_example.py").write_text(
        '"""Help."""\n'
        "from farshore.data import dates, numbers\n"
        "from farshore.spelling import fold\n"
        "def tidy(under):\n"
        "    number = numbers.under(numbers.cell_readings([under]), ',')[0]\n"
        "    return fold(under), number, dates.read_date('2024-01-02').day\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module, script = __import__("linked_example"), {"__name__": "script"}
    exec(source := link(module, {}, {}), script)
    assert script["tidy"]("1,5") == module.tidy("1,5") == ("1,5", 1.5, 2)
    assert "farshore" not in source and "pyarrow" not in source


def awkward_sound(folder):
    import soundfile

    wave = np.sin(np.arange(22_050) / 7) * 0.3
    soundfile.write(folder / "inverted.flac", np.c_[wave, -wave], 22_050)
    return folder / "inverted.flac", {"window": 4000}


def awkward_recording(folder):
    clock = pd.date_range("2024-03-01 23:59:58", periods=200, freq="20ms").strftime("%H:%M:%S.%f")
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), pd.Index(clock, name="time"), list("zyx"))
    frame.iloc[5, 1] = np.nan
    (folder / "log.csv").write_text("% Größe\n" + frame.to_csv(sep=";", decimal=","), "cp1252")
    return folder / "log.csv", {"window": 50, "encoding": "cp1252"}


def awkward_cloud(folder):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)) + 5e6, columns=["id", "Z", "Y", "X"])
    frame.to_csv(folder / "cloud.xyz", sep=";", decimal=",", index=False)
    return folder / "cloud.xyz", {}


@pytest.mark.parametrize(
    ("name", "backbone", "awkward"),
    [
        ("audio", "log-mel-statistics", awkward_sound),
        ("series", "statistics", awkward_recording),
        ("points", "pointnet-small", awkward_cloud),
    ],
)
def test_scripts_read_awkward_files_without_pandas(name, backbone, awkward, tmp_path, monkeypatch):
    path, options = awkward(tmp_path)
    settings = Settings(backbone=backbone, **options)
    index, modality = read_inputs([path], name, settings), modalities.find(name)(settings)
    modality.fit(index)
    modality.save(tmp_path)
    front, script = modality.export_input(tmp_path), {"__name__": "script", "__file__": str(path)}
    source = example_script(SimpleNamespace(groups=[SimpleNamespace(front=front)]), targets.find("class"), "m.onnx")
    about, expected = json.loads(json.dumps(front.about | reading(settings))), front.feeds(index)
    for library in "pandas", "pyarrow", "charset_normalizer", "farshore", "torch":
        monkeypatch.setitem(sys.modules, library, None)
    exec(source, script)
    np.testing.assert_equal(script["prepare"](script["read"](str(path), about), about), expected)
    assert len(index) == (4 if options else 1)
