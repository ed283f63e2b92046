import csv

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import signal, stats
from small_modalities import assert_restores, fitted, index_of, model_inputs

import farshore
from farshore.modalities.series import augment
from farshore.modalities.series.modality import Series
from farshore.modalities.series.recording import Recording
from farshore.modalities.series.transforms import RandomConvolutions, Shape, Statistics, VectorChannels
from farshore.models.temporal import PowerSpectrum, marked, temporal_network

BACKBONES = ["statistics", "shape", "minirocket", "cnn"]


def recordings(lengths, seed=0, channels=3):
    generator = np.random.default_rng(seed)
    return index_of(source=[Recording(generator.normal(1, 2, (length, channels))) for length in lengths])


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize(("seed", "channels", "length"), [(0, 3, 40), (1, 1, 600), (2, 4, 3)])
def test_an_answer_depends_neither_on_neighbours_nor_on_padding(name, seed, channels, length, tmp_path):
    modality, backbone = fitted(Series, recordings([length] * 4, seed, channels), name)
    index = recordings([1, 2, *np.random.default_rng(seed).integers(3, 3 * length, 4)], seed + 1, channels)
    together = backbone(model_inputs(modality, index))
    alone = torch.cat([backbone(model_inputs(modality, index.take([row]))) for row in range(len(index))])
    assert together.isfinite().all() and together.std(0).mean() > 0
    torch.testing.assert_close(together, alone, atol=1e-3, rtol=1e-3)
    assert_restores(modality, backbone, index, tmp_path)


def test_padding_stays_out_of_batchnorms_statistics():
    def statistics(batch):
        torch.manual_seed(0)
        network = temporal_network(torch.nn.Identity(), 1, 8)
        network(batch)
        return network.state_dict()["blocks.0.body.1.norm.running_mean"]

    batch = marked(torch.rand(2, 10, 1))
    torch.testing.assert_close(statistics(torch.nn.functional.pad(batch, (0, 0, 0, 30))), statistics(batch))


def test_statistics_equal_their_formulas():
    values = np.random.default_rng(0).exponential(10, (101, 2))
    found = Statistics(2, 101)(marked(torch.from_numpy(values).float()[None]))[0].numpy()
    unit = stats.zscore(values)
    expected = [
        values.mean(0),
        np.quantile(values, [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1], axis=0),
        np.log(values.std(0)),
        np.arcsinh([stats.skew(values), stats.kurtosis(values)]),
        (unit[4:] * unit[:-4]).sum(0) / 101,
        np.corrcoef(values.T)[0, 1],
    ]
    for value in np.concatenate([np.ravel(each) for each in expected]):
        assert np.abs(found - value).min() < 5e-4


def test_the_power_spectrum_is_scipys():
    wave = np.random.default_rng(0).normal(size=100)
    expected = signal.spectrogram(
        wave, window="hann", nperseg=16, noverlap=8, detrend=False, mode="complex", scaling="spectrum"
    )[2]
    found = PowerSpectrum(16, 8)(torch.from_numpy(wave)[None])[0].T
    np.testing.assert_allclose(found, np.abs(8 * expected) ** 2, rtol=1e-3, atol=1e-5)


def test_random_convolutions_count_the_outputs_above_each_threshold():
    batch = marked(10 * torch.randn(40, 200, 2, generator=torch.Generator().manual_seed(0)))
    layer = RandomConvolutions(2, 9)
    layer.fit(batch)
    outputs = np.array(
        [
            sum(np.correlate(batch[0, :, each].numpy(), kernel[each].numpy(), "same") for each in range(2))
            for kernel in layer.kernels[0]
        ]
    )
    expected = (outputs[None] > layer.thresholds[0].T.numpy()[..., None]).mean(2).ravel()
    np.testing.assert_allclose(layer(batch)[0], expected, atol=0.011)
    assert expected.std() > 0.2


def test_a_turn_of_the_device_changes_its_axes_and_not_the_added_channels():
    torch.manual_seed(0)
    vectors, batch = [[0, 1, 2], [3, 4, 5]], marked(torch.randn(200, 10, 6) + 2)
    turned = augment.rotation(batch, augment.independent(batch), 30, vectors)
    added = VectorChannels(vectors)
    torch.testing.assert_close(added(turned)[..., 6:], added(batch)[..., 6:], atol=1e-4, rtol=1e-4)
    traces = torch.linalg.lstsq(batch[..., :3], turned[..., :3]).solution.diagonal(dim1=1, dim2=2).sum(1)
    assert ((traces - 1) / 2).acos().rad2deg().square().mean().sqrt() == pytest.approx(30, abs=3)


def test_augmentation_keeps_lengths_and_does_nothing_at_no_strength():
    batch = marked([torch.randn(length, 3) for length in (1, 2, 30)])
    shaken = augment.shake(batch, [[0, 1, 2]], 1)
    assert torch.equal(shaken != 0, batch != 0) and not torch.allclose(shaken, batch, atol=0.1)
    torch.testing.assert_close(augment.shake(batch, [[0, 1, 2]], 0), batch)


@pytest.mark.parametrize("name", Series.shifts)
def test_a_shift_changes_recordings_and_repeats_under_a_seed(name):
    index = recordings([30, 12])
    first, second = (Series.shifts[name](index, np.random.default_rng(0)).inputs["source"] for _ in range(2))
    for old, new, again in zip(index.inputs["source"], first, second, strict=True):
        assert new.values.shape == old.values.shape and np.array_equal(new.values, again.values)
        assert 0.01 < np.abs(new.values - old.values).mean() < 4


def test_other_units_draw_a_warning():
    modality, _ = fitted(Series, index := recordings([30] * 4), "cnn")
    assert modality.warnings(index) == []
    other = index_of(source=[Recording(each.values * [1, 1000, 1]) for each in index.inputs["source"]])
    assert "4 of 4 samples lie far outside the training range, in the channels 2." in modality.warnings(other)[0]
    assert len(set(map(bytes, (image.tobytes() for image in modality.preview(index))))) == 4


@pytest.fixture(scope="module")
def run(toy, tmp_path_factory):
    settings = toy("series") | {"epochs": 12, "window": 20, "test": "t", "method": "erm"}
    return farshore.train(out=tmp_path_factory.mktemp("series") / "run", **settings)


def test_a_long_recording_gets_a_row_for_each_window(run, tmp_path):
    time = np.arange(65) / 50
    wave = np.sin(2 * np.pi * np.where(time < 0.4, 3, 17) * time)
    pd.DataFrame({"z": 2 + wave, "time": time, "y": -wave, "x": wave}).to_csv(tmp_path / "long.csv", index=False)
    run.predict([tmp_path / "long.csv"]).to_csv(tmp_path / "out.csv")
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [(row["start"], row["label"]) for row in rows] == [("0", "ant"), ("20", "cow"), ("40", "cow")]


@pytest.mark.parametrize("name", BACKBONES)
def test_export(name, run, toy, tmp_path):
    if name != "cnn":
        run = farshore.train(out=tmp_path / "run", backbone=name, method="ridge", test="t", **toy("series"))
    assert run.export(tmp_path / "model.onnx")["check"]["max_difference"] < 1e-3


def burst(at):
    time = torch.arange(256.0)[:, None]
    return torch.exp(-(((time - at) / 6) ** 2)) * torch.sin((time - at) / torch.tensor([1.5, 3]))


def test_shape_ignores_the_level_and_scale_of_each_channel():
    changed = burst(70) * torch.tensor([40, 3]) + torch.tensor([-5, 2])
    torch.testing.assert_close(*Shape(2, 256)(marked([burst(70), changed])), atol=2e-3, rtol=0)


@pytest.mark.parametrize(("at", "part"), [(72, 4), (200, 12)])
def test_shape_tells_when_the_signal_moves(at, part):
    envelopes = Shape(2, 256)(marked([burst(at)]))[0, -48:].view(3, 16)
    assert envelopes.argmax(1).tolist() == [part] * 3
