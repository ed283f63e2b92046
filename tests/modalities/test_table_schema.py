"""The training rows decide how cells are read, and no other row of a file changes a row's reading."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from data_files import read, write
from hypothesis import given, settings
from hypothesis import strategies as st

from farshore.data.read import read_inputs
from farshore.modalities.table.modality import Table
from farshore.settings import Settings

CELLS = [
    "8.000",
    "8,000",
    "2,5",
    "2.5",
    "1.234",
    "3",
    "07",
    "1.50",
    "true",
    "yes",
    "maybe",
    "",
    "NA",
    "<5",
    "1e3",
    "12%",
]
CELLS += ["01/02/2024", "13/02/2024", "2024-02-01", "45000", "order 50 is late", "(3)", "-", "inf"]
NAMES = ["income", "rate", "paid", "answer", "when", "note"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run's preprocessing, from a file with German numbers and the day first."""
    folder = tmp_path_factory.mktemp("schema")
    rows = [
        f"{'ab'[n % 2]};{1 + n % 8}.{100 + n};2,{n + 20};{n % 2 == 0};{['true', 'false', 'maybe'][n % 3]};"
        f"{1 + n % 28:02}/0{1 + n % 3}/2024;order {50 + n % 20} is {['late', 'here'][n % 3 > 0]}"
        for n in range(60)
    ]
    table = Table(Settings())
    table.fit(read(write(folder / "train.csv", "\n".join([";".join(["label", *NAMES]), *rows]))))
    table.save(folder)
    return folder


def restored(folder):
    table = Table(Settings())
    table.restore(folder)
    return table


def later(folder, separator=",", **cells):
    usual = dict(zip(NAMES, ["3000", "2.42", "1", "maybe", "2024-02-01", "order 50"], strict=True))
    pd.DataFrame(usual | cells).to_csv(folder / "new.csv", sep=separator, index=False)
    return read_inputs([folder / "new.csv"], "table", Settings())


@settings(max_examples=5, derandomize=True, deadline=None, database=None)
@given(st.randoms(use_true_random=True), st.sampled_from(",;\t"))
def test_a_row_is_read_alone_as_among_others(folder, random, separator):
    table, cells = restored(folder), {name: random.choices(CELLS, k=4) for name in NAMES}
    together = table.decode(later(folder, separator, **cells))
    for row in range(4):
        alone = table.decode(later(folder, **{name: [each[row]] for name, each in cells.items()}))
        assert torch.equal(alone[0], together[row])


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("income", ["8000", "8.000", "8,000", "8 000,00 €"]),
        ("rate", ["2.4250", "2,425", "2.425"]),
        ("paid", ["1", "TRUE", "yes"]),
        ("answer", ["true", "True", "1"]),
        ("when", ["2024-02-01", "01/02/2024", "1 Feb 2024", "20240201", "45323"]),
    ],
)
def test_spellings_of_one_value(folder, name, spellings):
    decoded = restored(folder).decode(later(folder, **{name: spellings}))
    assert (decoded == decoded[0]).all() and decoded.abs().max() < 100


@pytest.mark.parametrize(
    ("name", "cells", "words"),
    [
        ("income", ["3000", "5000000", "4"], "2 of 3 rows hold values far outside the training range of 1116 to 8139"),
        ("income", ["8,000"], "'8,000' are read as 8000"),
        ("when", ["soon", "2024-02-01"], "1 of 2 rows hold no date"),
    ],
)
def test_warnings_name_the_column(folder, name, cells, words):
    table = restored(folder)
    assert table.warnings(later(folder, income=["3.000", "9.000"])) == []
    (warning,) = table.warnings(later(folder, **{name: cells}))
    assert warning.startswith(f"Column '{name}'") and words in warning


def test_far_values_in_many_columns_draw_one_warning_that_starts_with_the_worst():
    frame = pd.DataFrame(np.random.default_rng(0).random((50, 20)) + 1).add_prefix("x").assign(label="a")
    table = Table(Settings())
    table.fit(read(frame))
    frame.iloc[:3, :20], frame.loc[:9, "x17"] = 99, 99
    (warning,) = table.warnings(read(frame))
    assert warning.startswith("10 of 50 rows hold values far outside the training range, in 'x17', 'x0', 'x1'")
    assert len(warning) < 200


def test_much_smaller_units_are_noticed_in_a_range_that_holds_zero():
    table, frame = Table(Settings()), pd.DataFrame({"label": "a", "x": np.random.default_rng(0).normal(size=50)})
    table.fit(read(frame))
    assert "50 of 50 rows" in table.warnings(read(frame.assign(x=frame["x"] / 1000)))[0]


def test_a_run_of_format_1_reads_dates_as_categories_and_each_file_by_its_own_mark(tmp_path):
    columns = [{"name": "x", "centre": 8000, "scale": 1}, {"name": "when", "categories": ["2024-01-02 00:00:00"]}]
    inputs = [{"column": 0, "code": None, "mean": 0}, {"column": 1, "code": 0, "mean": 0}]
    stored = {"columns": [{"categories": []} | each for each in columns], "inputs": inputs}
    write(tmp_path / "table.json", json.dumps(stored))
    table, path = (
        restored(tmp_path),
        write(tmp_path / "t.csv", "x;when\n8.000;2024-01-02 00:00:00\n8000,0;2024-01-03\n<5;\n"),
    )
    assert table.inputs(table.decode(read_inputs([path], "table", Settings()))).tolist() == [[0, 1], [0, 0], [0, 0]]


@pytest.mark.parametrize("trained", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y"])
def test_a_later_file_is_read_by_the_order_that_it_shows(tmp_path, trained):
    table, days = Table(Settings()), pd.date_range("2024-01-01", periods=90)
    table.fit(read(pd.DataFrame({"label": "a", "when": days.strftime(trained)})))

    def written(pattern, count=90):
        pd.DataFrame({"when": days[:count].strftime(pattern), "n": 1}).to_csv(tmp_path / "new.csv", index=False)
        return read_inputs([tmp_path / "new.csv"], "table", Settings())

    for pattern in "%m/%d/%Y", "%d/%m/%y", "%d.%m.%Y", "%d %B %Y", "%Y%m%d":
        assert torch.equal(table.decode(written(pattern)), table.decode(written("%Y-%m-%d")))
        assert not table.warnings(written(pattern))
    assert ("ambiguous" in " ".join(table.warnings(written("%d/%m/%Y", 9)))) == (trained != "%d/%m/%Y")
