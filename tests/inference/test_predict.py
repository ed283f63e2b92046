import csv
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from tiny_runs import command, data, run

import farshore
from farshore.targets.classes import Classes


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def images():
    return sorted(data("image").glob("t/*/*.png"))


def fit_temperature(logits, labels):
    target = Classes()
    target.names = list(range(logits.shape[1]))
    return target.calibrate(logits, labels)["temperature"]


def test_the_temperature_undoes_a_known_sharpening():
    generator = torch.Generator().manual_seed(0)
    logits = 2 * torch.randn(20_000, 4, generator=generator)
    targets = torch.multinomial(logits.softmax(1), 1, generator=generator)[:, 0]
    assert fit_temperature(3 * logits, targets) == pytest.approx(3, rel=0.03)


def test_a_small_validation_set_without_errors_gives_no_certainty():
    logits = 50 * torch.eye(2).repeat(4, 1)
    confidence = (logits / fit_temperature(logits, logits.argmax(1))).softmax(1).max()
    assert confidence == pytest.approx(0.95, abs=1e-3)


def test_predictions_use_the_saved_temperature(tmp_path):
    copy = shutil.copytree(run("convnet").path, tmp_path / "run")
    (copy / "preprocess" / "calibration.json").write_text(
        f'{{"temperature": {2 * run("convnet")._model.calibration["temperature"]}}}'
    )
    (copy / "checksums.json").unlink()
    softer = np.sqrt(run("convnet").predict(images()).probabilities)
    found = farshore.load(copy).predict(images()).probabilities
    np.testing.assert_allclose(found, softer / softer.sum(1, keepdims=True), atol=1e-5)


def test_the_csv_file_has_a_row_for_each_input_in_order(tmp_path):
    files = [*images()[::-1], images()[-1]]
    assert command("predict", run("convnet").path, *files, "--out", tmp_path / "out.csv") == 0
    rows = read(tmp_path / "out.csv")
    assert list(rows[0]) == ["input", "label", "confidence"]
    assert [row["input"] for row in rows] == list(map(str, files))
    for row, file in zip(rows, files, strict=True):
        alone = run("convnet").predict(file)
        assert row["label"] == alone.labels[0]
        assert float(row["confidence"]) == pytest.approx(alone.confidences[0], abs=1e-4)


def test_texts_keep_their_order_though_batches_are_by_length():
    texts = [" ".join(f"w{(row + n) % 24}" for n in range(1 + row * 7 % 11)) for row in range(20)]
    alone = np.concatenate([run("encoder").predict(text).probabilities for text in texts])
    np.testing.assert_allclose(run("encoder").predict(texts).probabilities, alone, atol=1e-3)


def test_abstention_and_all_probabilities(tmp_path):
    plain = run("table").predict(data("table"))
    threshold = np.sort(plain.confidences)[9:11].mean()
    flags = "--abstain", threshold, "--probabilities"
    assert command("predict", run("table").path, data("table"), "--out", tmp_path / "out.csv", *flags) == 0
    table = pd.read_csv(tmp_path / "out.csv")
    assert list(table) == ["input", "label", "confidence", "p_ant", "p_bee", "p_cow"]
    assert list(table["label"].isna()) == list(plain.confidences < threshold) and table["label"].isna().sum() == 10
    np.testing.assert_allclose(table.iloc[:, 3:].sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(table.iloc[:, 3:].max(axis=1), table["confidence"])
    assert command("predict", run("table").path, data("table"), "--out", tmp_path / "out.csv", "--abstain", 90) == 2


def test_formulas_stay_text(tmp_path):
    rows = pd.DataFrame({"id": ["=1+1", "@a", 'b,"c"\nd', "-5"], "x": 0, "y": 0, "z": 2, "kind": "p"})
    result = run("table").predict(rows, id_column="id", out=tmp_path / "out.csv")
    assert result.inputs == list(rows["id"])
    assert [row["input"] for row in read(tmp_path / "out.csv")] == ["'=1+1", "'@a", 'b,"c"\nd', "-5"]


def test_unreadable_inputs_are_all_named_or_get_empty_rows(tmp_path, capsys):
    bad = [tmp_path / "first.png", tmp_path / "second.png"]
    for path in bad:
        path.write_bytes(images()[0].read_bytes()[:200])
    words = "predict", run("convnet").path, bad[0], images()[0], bad[1], "--out", tmp_path / "out.csv"
    assert command(*words) == 2
    error = capsys.readouterr().err
    assert all(word in error for word in ("first.png", "second.png", "--skip-bad"))
    assert not (tmp_path / "out.csv").exists()
    assert command(*words, "--skip-bad") == 0
    rows = read(tmp_path / "out.csv")
    assert [(bool(row["label"]), bool(row["confidence"])) for row in rows] == [(0, 0), (1, 1), (0, 0)]


def test_each_image_is_decoded_once(monkeypatch):
    loaded, decoded, original = run("convnet"), [], Image._getdecoder
    monkeypatch.setattr(Image, "_getdecoder", lambda *args: decoded.append(1) or original(*args))
    assert len(loaded.predict(images())) == len(decoded)


def test_the_output_never_replaces_an_input_or_the_run(tmp_path):
    table = shutil.copy(data("table"), tmp_path / "rows.csv")
    image = shutil.copy(images()[0], tmp_path / "one.png")
    (tmp_path / "link.csv").symlink_to(table)
    for kind, given, out in [
        ("table", table, table),
        ("table", table, tmp_path / "link.csv"),
        ("table", tmp_path, table),
        ("table", table, run("table").path / "metrics.json"),
        ("convnet", tmp_path, image),
        ("convnet", pd.DataFrame({"path": [str(image)]}), image),
    ]:
        before = out.read_bytes()
        with pytest.raises(farshore.UsageError, match="--out"):
            run(kind).predict(given, out=out)
        assert out.read_bytes() == before
    for _ in range(2):
        assert len(run("convnet").predict(tmp_path, out=tmp_path / "out.csv")) == 1


def test_masks_have_their_images_sizes(tmp_path):
    (tmp_path / "new").mkdir()
    image, sizes = Image.open(images()[0]), {"wide": (53, 9), "tall": (17, 31)}
    for name, size in sizes.items():
        image.resize(size).save(tmp_path / "new" / f"{name}.jpg")
    assert command("predict", run("segmentation").path, tmp_path / "new", "--out", tmp_path / "masks") == 0
    for name, size in sizes.items():
        mask = Image.open(tmp_path / "masks" / f"{name}.png")
        assert mask.size == size
        assert np.array_equal(mask, run("segmentation").predict(tmp_path / "new" / f"{name}.jpg").masks[0])
    assert (tmp_path / "masks" / "classes.txt").read_text().split() == run("segmentation").classes
    assert (run("segmentation").predict(image, abstain=1).masks[0] == 255).all()


def test_masks_replace_neither_images_nor_true_masks(tmp_path):
    domain = shutil.copytree(data("segmentation") / "t", tmp_path / "t")
    before = {path: path.read_bytes() for path in domain.rglob("*.*")}
    for out in "images", "masks":
        assert command("predict", run("segmentation").path, domain / "images", "--out", domain / out) == 2
    assert {path: path.read_bytes() for path in domain.rglob("*.*")} == before
