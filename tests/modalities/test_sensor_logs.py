"""Clocks, long tables, text files and the archives' layouts."""

import numpy as np
import pandas as pd
import pytest
import torch
from data_files import column, counts, read, write

from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.modalities.series.files import read_recording
from farshore.modalities.series.schema import Schema, resampled
from farshore.modalities.series.transforms import RandomConvolutions
from farshore.models.temporal import marked
from farshore.settings import Settings


def waves(seed, rows=120, channels=2):
    generator = np.random.default_rng(seed)
    angles = np.arange(rows)[:, None] / generator.uniform(4, 9, channels) + generator.uniform(0, 6, channels)
    return (np.sin(angles) + generator.normal(0, 0.05, angles.shape)).round(3)


def logged(values, times, name="time"):
    return pd.DataFrame({name: times} | {f"ch{place}": each for place, each in enumerate(values.T)})


def clock(generator, count):
    """A clock of one step a reading that falls back somewhere, and its step."""
    ticks, cut = np.arange(count), generator.integers(5, count - 5)
    night = pd.Timestamp("2024-03-02") + pd.to_timedelta(20 * (ticks - cut), "ms")
    choices = [
        (night.strftime("%H:%M:%S.%f"), 0.02),
        (night.strftime("%H:%M:%S,%f").str[:-3], 0.02),
        (night.strftime("%M:%S.%f"), 0.02),
        ((20 * (ticks - cut)) % 2**16, 20),
        ((20_000 * (ticks - cut)) % 2**32, 20_000),
        (np.where(ticks < cut, ticks, ticks - cut) / 50, 0.02),
        (np.where(ticks < cut, ticks, ticks - cut + 0.35) / 50, 0.02),
        (ticks % 30 / 50, 0.02),
        (1.7e9 + 600 * np.where(ticks < cut, ticks, ticks - 6), 600),
    ]
    return choices[generator.integers(len(choices))]


@pytest.mark.parametrize("seed", range(40))
def test_a_clock_that_starts_again_keeps_the_files_order(seed, tmp_path):
    generator, values = np.random.default_rng(seed), waves(seed)
    times, step = clock(generator, len(values))
    frame = logged(values, times, generator.choice(["time", "t", "Arrival_Time"]))
    if seed % 3 == 0:  # One reading also came late.
        frame = frame.iloc[[0, 2, 1, *range(3, len(frame))]]
    frame.to_csv(tmp_path / "a.csv", index=False)
    for source in (frame, tmp_path / "a.csv"):
        recording = read_recording(source)
        assert np.array_equal(recording.values, values) and (recording.step, recording.gaps) == (step, 0)


@pytest.mark.parametrize("order", ["newest first", "shuffled", "late block", "days swapped"])
def test_rows_out_of_order_are_sorted(order):
    rows = {
        "newest first": np.arange(120)[::-1],
        "shuffled": np.random.default_rng(0).permutation(120),
        "late block": np.r_[0:40, 50:60, 40:50, 60:120],
        "days swapped": np.r_[60:120, 0:60],
    }[order]
    for times in (pd.date_range("2024-01-01", periods=120, freq="h", tz="UTC"), 1.7e9 + 3600 * np.arange(120)):
        recording = read_recording(logged(waves(0), times).iloc[rows])
        assert np.array_equal(recording.values, waves(0)) and recording.step == 3600


@pytest.mark.parametrize("seed", range(12))
def test_readings_that_share_a_timestamp_get_their_rate_from_the_span(seed):
    generator, values = np.random.default_rng(seed), waves(seed, 600)
    true = generator.uniform(0, 1) + np.arange(600) / 100
    bursts = np.repeat(np.arange(600), generator.integers(1, 8, 600))[:600]
    times = [np.repeat(true[::3], 3), np.floor(true), true[np.searchsorted(bursts, bursts)]][seed % 3]
    times = times + 60 * (seed % 2) * (times > np.median(times))  # A pause is no part of the rate.
    recording = read_recording(logged(values, times, ("time", "ts")[seed % 4 > 1]))
    assert np.array_equal(recording.values, values) and recording.step == pytest.approx(0.01, rel=0.02)


def test_a_logger_that_restarts_writes_its_header_again(tmp_path):
    parts = [logged(part, np.arange(60) / 50).to_csv(index=False) for part in np.split(waves(0), 2)]
    assert np.array_equal(read_recording(write(tmp_path / "a.csv", "".join(parts))).values, waves(0))


def test_numpys_header_names_the_channels_and_encoding_reads_it(tmp_path):
    np.savetxt(path := tmp_path / "a.txt", waves(0), header="Höhe Wärme", encoding="cp1252")
    (problem,) = read_inputs([path], "series", Settings()).problems
    (recording,) = read_inputs([path], "series", Settings(encoding="cp1252")).inputs["source"]
    assert "--encoding" in problem.what and recording.channels == ("Höhe", "Wärme")


@pytest.mark.parametrize("length", [13, 50, 119, 121, 900])
def test_resampling_is_antialiased_linear_interpolation(length):
    image = torch.from_numpy(waves(0))[None, None]
    expected = torch.nn.functional.interpolate(image, (length, 2), mode="bilinear", antialias=True)[0, 0]
    np.testing.assert_allclose(resampled(waves(0), length), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("person", "order", "time"),
    [
        *((person, "by person", time) for person in ("Subject", "who") for time in ("own", "calendar", None)),
        *(("Subject", "by time", time) for time in ("own", None)),
        ("who", "by trial", "own"),
        (None, "by person", "own"),
        (None, "by person", None),
    ],
)
def test_trial_numbers_that_repeat_for_each_person(person, order, time):
    parts = []
    for number in range(12):
        times = np.arange(40) / 50 + (time == "calendar") * (1.7e9 + 100 * number)
        part = logged(waves(number, 40), times).assign(who="abc"[number // 4], trial=number % 4, label=number % 2)
        parts.append(part.assign(reading=range(40)))
    keys = {"by person": ["who", "trial"], "by trial": ["trial", "who"], "by time": ["reading"]}[order]
    table = pd.concat(parts).sort_values(keys, kind="stable").drop(columns=["reading", *["time"] * (not time)])
    table = table.rename(columns={"who": person}) if person else table.drop(columns="who")
    index = read(table, recording_column="trial")
    found = {each.values.tobytes() for each in column(index, "source")}
    assert found == {waves(number, 40).tobytes() for number in range(12)} and index.meta["name"].is_unique


def test_a_recording_that_comes_in_packets_stays_whole():
    parts = [logged(waves(take), np.arange(120) / 50).assign(take=take, label=take) for take in range(3)]
    table = pd.concat(parts).assign(packet=lambda rows: [f"p{row // 20}" for row in rows.index])
    index = read(table.sort_values("packet", kind="stable"), recording_column="take")
    assert [len(each) for each in column(index, "source")] == [120] * 3


def texts(folder, content):
    for number in range(4):
        write(folder / "ab"[number % 2] / f"{number}.txt", content(number))
    return folder


def table_text(values, header=None, separator=" "):
    return pd.DataFrame(values).to_csv(sep=separator, header=header or False, index=False)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (lambda seed: table_text(waves(seed, channels=1)), "series"),
        (lambda seed: table_text(np.c_[np.arange(120) / 50, waves(seed)], separator="\t"), "series"),
        (lambda seed: "%Raw data\n%Rate = 250 Hz\n" + table_text(waves(seed, channels=4), list("abcd"), ","), "series"),
        (lambda seed: table_text(np.c_[np.arange(120), waves(seed, channels=3)], ["time", *"xyz"]), "series"),
        (lambda seed: table_text(waves(seed, channels=3)), "ambiguous"),
        (lambda seed: table_text(np.random.default_rng(seed).normal(size=(120, 3))), "points"),
        (lambda seed: table_text(np.random.default_rng(seed).normal(size=(120, 3)), list("xyz")), "points"),
        (lambda seed: "".join(f"{line}. We walked {seed} miles, and ate.\n" for line in range(30)), "text"),
    ],
)
def test_what_txt_files_hold(content, kind, tmp_path):
    folder = texts(tmp_path, content)
    if kind == "ambiguous":
        with pytest.raises(UsageError, match="--modality series or --modality points"):
            read(folder)
        assert [read(folder, modality=each).modality for each in ("series", "points")] == ["series", "points"]
    else:
        assert read(folder).modality == kind


@pytest.mark.parametrize(
    ("suffix", "options"), [(".tsv", {"delimiter": "\t"}), (".txt", {"fmt": "%15.7e"}), (".csv", {"delimiter": ","})]
)
def test_one_series_in_each_row(suffix, options, tmp_path):
    series = waves(0, 50, 12).T
    series[0, 40:] = np.nan
    for split, rows in {"TRAIN": slice(6), "TEST": slice(6, 12)}.items():
        np.savetxt(tmp_path / f"Steps_{split}{suffix}", np.c_[[-1, 1] * 6, series][rows], **options)
    write(tmp_path / "Steps.txt", "Steps of twelve people.\n")
    index = read(tmp_path)
    assert counts(index, "domain", "split", "label") == {
        ("Steps", split, label): 3 for split in ("train", "test") for label in ("-1", "1")
    }
    train = read(tmp_path / f"Steps_TRAIN{suffix}")
    assert [each.values[:, 0].tolist() for each in column(train, "source")] == [
        row[np.isfinite(row)].tolist() for row in series[:6]
    ]
    assert len(read_inputs([tmp_path], "series", Settings())) == 12


def test_rows_with_the_label_last_are_series_and_a_wide_recording_is_not(tmp_path):
    np.savetxt(tmp_path / "beats.csv", np.c_[waves(0, 50, 10).T, [0, 1] * 5], delimiter=",")
    assert column(read(tmp_path / "beats.csv"), "label") == ["0", "1"] * 5
    np.savetxt(tmp_path / "eeg_TEST.csv", np.c_[np.zeros(120), waves(0, channels=40)], delimiter=",")
    assert len(read_inputs([tmp_path / "eeg_TEST.csv"], "series", Settings())) == 1


def test_ts_files(tmp_path):
    head = "# About.\n@problemName Moves\n@classLabel true up down\n@data\n"
    write(tmp_path / "Moves_TRAIN.ts", head + "1,2,3:4,?,6:up\n\n3,2:5,4:down\n")
    write(tmp_path / "Moves_TRAIN.arff", "@relation Moves\n")
    write(tmp_path / "Moves_TEST.ts", head + "(2020-01-01 00:00:00,7),(2020-01-01 00:00:01,8):(0,1),(1,2):up\n")
    index = read(tmp_path)
    assert column(index, "label") == ["up", "up", "down"] and column(index, "split") == ["test", "train", "train"]
    expected = [[[7, 1], [8, 2]], [[1, 4], [2, np.nan], [3, 6]], [[3, 5], [2, 4]]]
    for recording, values in zip(column(index, "source"), expected, strict=True):
        np.testing.assert_array_equal(recording.values, values)


def test_no_threshold_of_minirocket_is_one_samples_output():
    samples = torch.randn(10, 40, 1, generator=torch.Generator().manual_seed(0))
    layer = RandomConvolutions(1, 40)
    layer.fit(marked(samples))
    outputs = layer._outputs(samples.transpose(1, 2), 0).transpose(0, 1).flatten(1)
    assert (outputs[:, :, None] != layer.thresholds[0][:, None]).all()
    wanted = (torch.arange(1, 337) * (1 + 5**0.5) / 2 % 1).view(84, 4)
    assert ((outputs[:, :, None] < layer.thresholds[0][:, None]).float().mean(1) - wanted).abs().max() < 0.06


def test_a_persons_number_parts_the_trials_and_is_no_channel():
    parts = [logged(waves(n, 40), np.arange(40)).assign(subject=n // 2, trial=n % 2, label=n % 2) for n in range(6)]
    recordings = column(read(pd.concat(parts), recording_column="trial"), "source")
    assert len(recordings) == 6 and Schema.fit(recordings, True).channels == ["ch0", "ch1"]


@pytest.mark.parametrize("time", [True, False])
def test_a_blank_line_and_a_row_of_totals_are_no_readings(time, tmp_path):
    frame = logged(waves(0), pd.date_range("2024-01-01", periods=120, freq="h")).iloc[:, int(not time) :]
    lines = frame.to_csv(index=False).splitlines()
    lines = [*lines[:3], "  ", *lines[3:], "Total" + ",12.5" * (frame.shape[1] - 1)]
    assert np.array_equal(read_recording(write(tmp_path / "a.csv", "\n".join(lines))).values, waves(0))
