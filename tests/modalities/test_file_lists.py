"""Tables whose files lie in a folder nearby, and test files that copy training files."""

import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile
from data_files import column, counts, fatal, make, read, write

from farshore.data.audit import audit
from farshore.errors import UsageError

LAYOUTS = {
    "beside": ("meta/list.csv", "audio", "filename"),
    "above": ("list.csv", "clips", "path"),
    "folds": ("metadata/list.csv", "audio/fold{}", "slice_file_name"),
}


def listed(root, layout, suffix=".png"):
    table, folder, header = LAYOUTS[layout]
    paths = [root / "set" / folder.format(number % 3) / f"{number}{suffix}" for number in range(6)]
    for path in paths:
        make(path.parent, path.name)
        if suffix == ".wav":
            soundfile.write(path, np.full(80, 0.1), 8000)
        elif suffix == ".csv":
            path.write_text("x,y\n1,5\n3,2\n2,4\n")
    rows = "".join(f"{path.name},{'ab'[number % 2]}\n" for number, path in enumerate(paths))
    return write(root / "set" / table, f"{header},kind\n{rows}"), paths


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("suffix", "modality"),
    [(".png", "image"), (".wav", "audio"), (".npy", "points"), (".csv", "series"), (".txt", "text")],
)
def test_a_list_finds_its_files_nearby(layout, suffix, modality, tmp_path):
    table, _ = listed(tmp_path, layout, suffix)
    index = read(table, label_column="kind")
    assert (index.modality, column(index, "label"), fatal(index)) == (modality, list("ababab"), [])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_takes_its_labels_from_the_list_and_not_from_its_folds(layout, tmp_path):
    _, paths = listed(tmp_path, layout, ".wav")
    index = read(tmp_path / "set", label_column="kind")
    assert [clip.source for clip in column(index, "source")] == list(map(str, paths)) and counts(index, "domain") == {
        "set": 6
    }
    assert column(index, "label") == list("ababab") and not index.problems
    with pytest.raises(UsageError, match="--label-column"):
        read(tmp_path / "set")


def test_a_name_that_two_files_have_is_refused_and_a_few_lost_files_are_not_replaced(tmp_path):
    table, paths = listed(tmp_path, "beside")
    make(tmp_path, "set/other/0.png")
    with pytest.raises(UsageError, match=r"could be .*audio/0.png or .*other/0.png"):
        read(table, label_column="kind")
    for path in paths[1:]:
        shutil.move(path, table.parent)
    assert column(read(table, label_column="kind"), "source")[0] == str(table.parent / "0.png")


def test_nothing_is_searched_for_a_dataframe_or_for_a_table_of_features(tmp_path, monkeypatch):
    table, _ = listed(tmp_path, "above")
    monkeypatch.chdir(table.parent)
    assert column(read(pd.read_csv(table), label_column="kind"), "source")[0] == "./0.png"
    features = write(tmp_path / "set/features.csv", "source_file,x,label\nno.png,1,a\nnone.png,2,b\n")
    assert read(features).modality == "table"


@pytest.mark.parametrize(("seen", "held"), [("train", "test"), ("train", "val"), ("val", "test")])
def test_files_that_copy_another_splits_are_named(seen, held, tmp_path):
    make(tmp_path, *(f"{split}/{c}/{n}.png" for split in ("train", "val", "test") for c in "ab" for n in range(5)))
    assert not audit(read(tmp_path))
    for name in ("a/0.png", "a/1.png"):
        shutil.copy(tmp_path / seen / "a/0.png", tmp_path / held / name)
    (problem,) = audit(read(tmp_path))
    assert problem.what.startswith(f"2 {held}") and f"{held}/a/1.png = {seen}/a/0.png" in problem.what
