import numpy as np
import pandas as pd
import pytest

from farshore.data.keys import with_keys
from farshore.data.read import read_index, read_inputs
from farshore.data.roles import assign_roles
from farshore.errors import UsageError
from farshore.modalities.series.files import read_recording
from farshore.modalities.series.layout import SeriesLayout
from farshore.modalities.series.recording import filled, find_vectors
from farshore.modalities.series.schema import Schema
from farshore.settings import Settings


def readings(seed, rows=40, channels=3):
    return np.random.default_rng(seed).normal(size=(rows, channels)).round(3)


def write_tree(folder, write, suffix):
    for number in range(12):
        path = folder / "ab"[number % 2] / ("sit", "run")[number // 6] / f"{number}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        write(path, number)
    return folder


def write_csv(path, number, columns="xyz"):
    pd.DataFrame(readings(number), columns=list("xyz"))[list(columns)].to_csv(path, index=False)


@pytest.mark.parametrize("seed", range(60))
def test_a_file_as_loggers_write_it_reads_as_a_clean_one(seed, tmp_path):
    generator = np.random.default_rng(seed)

    def pick(*choices):
        return choices[generator.integers(len(choices))]

    values = readings(seed, pick(9, 100), pick(1, 2, 5))
    separator, names = pick(",", ";", "\t", ", ", " "), [f"ch{number}" for number in range(values.shape[1])]
    mark = pick(".", ",") if separator in ";\t" else "."
    clock = pick(None, "time", "Time_ms", "t", "timestamp", "Zeit")
    rows = [[str(value).replace(".", mark) for value in row] for row in values]
    for number, row in enumerate(rows):
        stamp = f"2024-01-31T10:00:{number / 50:06.3f}" if clock == "timestamp" else str(20 * number)
        row[:0] = [stamp] if clock else []
    headed, header = clock == "timestamp" or pick(True, False), [clock, *names][not clock :]
    above = pick([], ["# logger 2"], ["", "Walk"]) if headed and len(header) > 2 else []
    units = [["u"] * len(header)] if headed and pick(True, False) else []
    end = pick("", separator) if len(header) > 1 else ""
    lines = [*above, *(separator.join(row) + end for row in [*[header][:headed], *units, *rows]), *pick([], [""])]
    text = pick("\n", "\r\n").join(lines)
    (tmp_path / "a.csv").write_bytes(text.encode(pick("utf-8", "utf-8-sig", "utf-16")))
    recording = read_recording(tmp_path / "a.csv")
    assert np.array_equal(recording.values, values), text[:200]
    assert recording.channels == (tuple(names) if headed else ())
    assert recording.step == (None if not clock else 0.02 if clock == "timestamp" else 20)


@pytest.mark.parametrize("index", [False, True])
def test_an_array_saved_through_pandas_has_no_names(index, tmp_path):
    pd.DataFrame(readings(0)).to_csv(tmp_path / "a.csv", index=index)
    assert read_recording(tmp_path / "a.csv").key() == read_recording(readings(0)).key()


def test_a_footer_and_a_lost_time_change_nothing(tmp_path):
    frame = pd.DataFrame(readings(0), columns=list("xyz")).assign(time=np.arange(40) / 50)
    written = frame.assign(time=frame["time"].mask(frame.index.isin([0, 17]))).to_csv(index=False)
    (tmp_path / "a.csv").write_text(written + ",,,\nEnd of log\n")
    assert read_recording(tmp_path / "a.csv").key() == read_recording(frame).key()


def test_gaps_and_missing_values_are_interpolated_and_counted():
    frame = pd.DataFrame({"time": np.arange(200) / 50, "level": np.arange(200.0)})
    frame.loc[5, "level"] = np.nan
    frame = frame.drop([10, 11, *range(100, 150)]).sample(frac=1, random_state=0)
    recording = read_recording(frame)
    assert filled(recording.values, np.zeros(1))[:, 0].tolist() == [*range(100), *range(150, 200)]
    said = [each.what for each in SeriesLayout().findings(read_inputs([frame], "series", Settings()))]
    assert "3 missing values" in said[0] and "2 gaps" in said[1]


@pytest.mark.parametrize(
    ("names", "vectors"),
    [
        ("acc_x acc_y acc_z gyro_z gyro_y gyro_x", [[0, 1, 2], [5, 4, 3]]),
        ("ax ay az temp", [[0, 1, 2]]),
        ("AccX AccY AccZ", [[0, 1, 2]]),
        ("x-axis(g) y-axis(g) z-axis(g)", [[0, 1, 2]]),
        ("Fz Cz Pz", []),
        ("x y pressure", []),
    ],
)
def test_three_axis_sensors_are_found_by_name(names, vectors):
    assert find_vectors(names.split(), len(names.split())) == vectors


def test_channels_match_by_name_and_another_rate_is_resampled():
    def recorded(rate, unit, names):
        time = np.arange(2 * rate) / rate
        columns = {"time": time * unit, names[0]: np.sin(3 * time), names[1]: np.cos(time), "extra": time**2}
        return pd.DataFrame(columns)

    train = read_recording(recorded(50, 1, ["left arm", "leg"]).drop(columns="extra"))
    schema = Schema.fit([train], True)
    other = read_recording(recorded(100, 1000, ["Left_Arm", "LEG"]).iloc[:, ::-1])
    np.testing.assert_allclose(schema.readings(other), train.values, atol=0.03)
    with pytest.raises(UsageError, match="lacks the channels leg"):
        schema.readings(read_recording(recorded(50, 1, ["left arm", "foot"])))


@pytest.mark.parametrize(
    ("suffix", "channels", "flags", "modality"),
    [
        (".csv", 3, {}, "series"),
        (".npy", 2, {}, "series"),
        (".npy", 3, {}, "points"),
        (".npy", 3, {"window": 8}, "series"),
    ],
)
def test_detection(suffix, channels, flags, modality, tmp_path):
    write = write_csv if suffix == ".csv" else lambda path, number: np.save(path, readings(number, channels=channels))
    assert read_index(write_tree(tmp_path, write, suffix), Settings(labeled=("a",), **flags)).modality == modality


def test_unusable_files_are_named(tmp_path):
    write_tree(tmp_path, lambda path, number: write_csv(path, number, ("xyz", "zxy")[number % 3 == 0]), ".csv")
    folder = tmp_path / "b" / "run"
    (folder / "empty.csv").touch()
    (folder / "header.csv").write_text("x,y,z\n")
    write_csv(folder / "two.csv", 0, "xy")
    np.save(folder / "cut.npy", readings(0))
    (folder / "cut.npy").write_bytes((folder / "cut.npy").read_bytes()[:-50])
    index = read_index(tmp_path, Settings(labeled=("a",), window=20))
    found = {each.where.removeprefix("b/run/"): each.what for each in index.problems if each.fatal}
    causes = {
        "empty.csv": "empty",
        "header.csv": "no readings",
        "two.csv": "lacks the channels z",
        "cut.npy": "cut short",
    }
    assert found.keys() == causes.keys() and all(causes[name] in found[name] for name in causes)
    assert {f"b/run/{name}" for name in causes} <= set(index.meta["name"])


def long_table():
    parts = [
        pd.DataFrame(readings(number, 50), columns=list("xyz")).assign(
            domain="ab"[number // 8], take=number % 8, label=("sit", "run")[number % 2], time=np.arange(50) / 10
        )
        for number in range(16)
    ]
    return pd.concat(parts).sort_values("time", kind="stable").reset_index(drop=True)


@pytest.mark.parametrize("seed", range(3))
def test_windows_of_a_recording_stay_on_one_side_of_the_split(seed):
    settings = Settings(labeled=("a",), recording_column="take", window=20, stride=10, seed=seed)
    index = read_index(long_table(), settings)
    assert index.meta["start"].tolist() == ["0", "10", "20", "30"] * 16 and index.meta["name"].is_unique
    assert np.array_equal(index.inputs["source"][6].values, readings(1, 50)[20:40])
    roles = assign_roles(with_keys(index), settings)
    train, validation = (set(part.meta["name"].str.partition("@")[0]) for part in (roles.train, roles.validation))
    assert validation and not train & validation and len(train | validation) == 8
    assert len(read_inputs([long_table()], "series", settings)) == len(index)


def test_a_label_that_changes_within_a_recording_needs_windows():
    frame = pd.DataFrame(readings(0, 30)).assign(label=["sit"] * 13 + ["run"] * 17, take=1)
    index = read_index(frame, Settings(recording_column="take", window=10))
    assert index.meta["label"].tolist() == ["sit", "run", "run"]
    with pytest.raises(UsageError, match="--window"):
        read_index(frame, Settings(recording_column="take"))


def test_a_clock_of_any_name_that_starts_again_in_each_recording_is_no_channel():
    table = long_table()
    expected = with_keys(read_index(table, Settings(recording_column="take"))).meta["key"].tolist()
    for name, columns in ("Zeit", ["time", *table.columns[:-1]]), ("Arrival_Time", table.columns):
        index = read_index(table[columns].rename(columns={"time": name}), Settings(recording_column="take"))
        assert with_keys(index).meta["key"].tolist() == expected


@pytest.mark.parametrize("separator", ";,")
def test_a_channel_such_as_gravity_keeps_its_decimal_comma(separator, tmp_path):
    table, options = long_table().assign(z=9.812), {"sep": separator, "decimal": ",", "index": False}
    table.to_csv(tmp_path / "long.csv", **options)
    table[list("xyz")].to_csv(tmp_path / "one.csv", **options)
    first = read_index(tmp_path / "long.csv", Settings(recording_column="take")).inputs["source"][0]
    assert set(first.values[:, 2]) == set(read_recording(tmp_path / "one.csv").values[:, 2]) == {9.812}


def test_columns_of_text_and_further_channels_are_named():
    frame = pd.DataFrame(readings(0), columns=list("xyz"))
    index = read_inputs([frame, frame, frame.assign(pulse=frame["x"], place="wrist")], "series", Settings())
    (text,), (channel,) = SeriesLayout().findings(index), SeriesLayout().cautions(index, Settings())
    assert text.what.endswith("are not used: place.") and channel.what.endswith("lack them: pulse.")


def test_a_long_array_stays_on_disk(tmp_path):
    np.save(tmp_path / "long.npy", np.zeros((3_000_000, 2), np.float32))
    windows = read_inputs([tmp_path / "long.npy"], "series", Settings(window=100_000)).inputs["source"]
    assert len(windows) == 30 and all(isinstance(each.values, np.memmap) for each in windows)
    (problem,) = read_inputs([tmp_path / "long.npy"], "series", Settings()).problems
    assert problem.fatal and "--window" in problem.fix
