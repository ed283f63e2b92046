"""Cells and rows are read as their authors meant them."""

import csv
import json
import time
from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from data_files import column, fatal, read, write
from hypothesis import given, settings
from hypothesis import strategies as st

from farshore.data import dates, numbers
from farshore.data.audit import audit
from farshore.data.columns import read_numbers
from farshore.data.encoding import read_text
from farshore.data.read import read_inputs
from farshore.data.registry import layout_of
from farshore.errors import UsageError
from farshore.settings import Settings

PATIENTS = pd.DataFrame(
    {"domain": np.repeat(["a", "b"], 40), "label": np.tile(np.repeat(["ill", "well"], 20), 2)}
    | {"x": np.random.default_rng(0).normal(size=80).round(2), "age": np.random.default_rng(1).uniform(20, 80, 80) // 1}
)
MOMENTS = pd.to_datetime(["2024-01-02 15:04", "2023-12-25 00:30"])


def said(index):
    return " ".join(f"{each.where}: {each.what} {each.fix}" for each in (*index.problems, *audit(index)))


def assert_patients(index, names=("x", "age")):
    assert (column(index, "domain"), column(index, "label")) == (list(PATIENTS["domain"]), list(PATIENTS["label"]))
    assert list(index.inputs) == list(names) and not fatal(index)
    np.testing.assert_array_equal(index.inputs, PATIENTS[["x", "age"]])


def saved(tmp_path, separator=",", **columns):
    pd.DataFrame({"label": "a"} | columns).to_csv(tmp_path / "t.csv", sep=separator, index=False)
    return tmp_path / "t.csv"


@pytest.mark.parametrize(
    "pattern",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S.%f+05:30", "%Y/%m/%d %H:%M", "%Y%m%dT%H%M%S", "%Y年%m月%d日 %H:%M"),
        *("%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%y %H:%M", "%d-%m-%Y %H:%M:%S CET", "%d%b%Y:%H:%M:%S"),
        *("%d-%b-%y %H:%M", "%A, %B %d, %Y at %I:%M %p", "%a, %d %b %Y %H:%M:%S GMT", "%c"),
    ],
)
def test_spellings_of_dates(tmp_path, pattern):
    assert column(read(saved(tmp_path, when=MOMENTS.strftime(pattern))), "when") == list(MOMENTS)


def test_typed_dates(tmp_path):
    frame = pd.DataFrame({"label": "a", "date": MOMENTS})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    frame.assign(date=MOMENTS.as_unit("ms").astype(np.int64)).to_json(tmp_path / "t.json", orient="records")
    frame.assign(date=[45293 + 904 / 1440, 45285 + 30 / 1440]).to_csv(tmp_path / "days.csv", index=False)
    for data in (*tmp_path.iterdir(), frame.assign(date=MOMENTS.tz_localize("Asia/Tokyo")), frame.set_index("date")):
        assert column(read(data), "date") == list(MOMENTS)


def test_day_counts_under_another_name_are_named(tmp_path):
    assert "could be a spreadsheet's dates" in said(read(saved(tmp_path, visit=range(45_000, 45_100, 10))))


def test_an_ambiguous_order_is_named_and_can_be_set(tmp_path):
    path = saved(tmp_path, when=["01/02/2024", "03/02/2024"])
    assert column(read(path), "when")[0] == pd.Timestamp("2024-01-02")
    assert "table.date_order=day-first" in said(read(path))
    told = read(path, options={"table": {"date_order": "day-first"}})
    shown = read(saved(tmp_path, when=["01/02/2024", "03/02/2024"], other=["13/02/2024"] * 2))
    for index in told, shown:
        assert column(index, "when")[0] == pd.Timestamp("2024-02-01") and "ambiguous" not in said(index)


def test_versions_scores_and_codes_are_no_dates(tmp_path):
    columns = {"version": ["1.2.10", "1.3.11"], "score": ["3-1", "2-2"], "month": ["May", "June"], "bed": ["3A", "3B"]}
    assert read(saved(tmp_path, **columns)).inputs.to_dict("list") == columns


def test_limits_and_units_leave_a_column_numeric(tmp_path):
    values = list(range(5, 25))
    cells = {
        "crp": ["<5", *values[1:-1], "> 24"],
        "mass": [f"{each} kg" for each in values],
        "age": ["<30", ">30"] * 10,
    }
    index = read(saved(tmp_path, **cells))
    assert column(index, "crp") == column(index, "mass") == values and column(index, "age") == cells["age"]
    assert "'<5' are read as their limit" in said(index)


def test_words_among_measurements_are_missing_or_named(tmp_path):
    values = [f"{n}.5" for n in range(20)]
    index = read(saved(tmp_path, label="a", lead=[*values, *["ND", "<LOD"] * 5]))
    assert index.inputs["lead"].tolist()[:20] == list(map(float, values)) and "10 of 30 rows hold no number" in said(
        index
    )
    assert "as categories because of p, q" in said(read(saved(tmp_path, label="a", lead=[*values, *"pqrstu"])))


def test_objects_in_a_csv_file_and_an_undeclared_placeholder_are_named(tmp_path):
    index = read(saved(tmp_path, label="a", vitals=[{"x": n} for n in range(20)], mass=[-999, *range(50, 69)]))
    assert "The cells hold objects" in said(index) and "The value -999 lies far from all others" in said(index)


def test_placeholders(tmp_path):
    path = saved(tmp_path, label=["a", "b", "todo"], chol=["0.0", "200", "n.d."])
    index = read(path, missing={"CHOL": ["0", "n.d."], "label": ["todo"]})
    np.testing.assert_array_equal(index.inputs["chol"], [np.nan, 200, np.nan])
    assert column(index, "label") == ["a", "b", ""]
    with pytest.raises(UsageError, match="Did you mean 'chol'"):
        read(path, missing={"chl": ["0"]})


@pytest.mark.parametrize("word", ["NA", "NaN", "#N/A", "None", "."])
def test_a_word_for_missing_is_no_class_beside_numbers_or_booleans(tmp_path, word):
    for labels in ["0", "1"], ["TRUE", "FALSE"]:
        index = read(saved(tmp_path, label=[*labels, word], x=1))
        assert column(index, "label") == [*labels, ""] and "count as unlabeled" in said(index)
    index = read(saved(tmp_path, label=["EU", "ASIA", word], x=1))
    assert column(index, "label")[2] == word and "named like a missing value" in said(index)


def test_lists_of_labels(tmp_path):
    frame = pd.DataFrame({"label": [["a", "b"], [], ["b"], None], "x": 1})
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_csv(tmp_path / "t.csv", index=False)
    pd.read_parquet(tmp_path / "t.parquet").to_csv(tmp_path / "numpy.csv", index=False)
    for data in (*tmp_path.iterdir(), frame):
        assert (read(data).target, column(read(data), "label")) == ("multilabel", ["a;b", "none", "b", ""])
    assert read(frame.assign(label=["[0, 5]", "[5, 9]"] * 2)).target == "class"


@pytest.mark.parametrize("kind", [list, tuple, set])
def test_collections_of_labels_as_pandas_writes_them(tmp_path, kind):
    index = read(saved(tmp_path, label=[kind("ab"), kind(), kind("b")], x=1))
    assert (index.target, column(index, "label")) == ("multilabel", ["a;b", "none", "b"])


@pytest.mark.parametrize("kind", [list, np.array, np.float32])
def test_lists_of_zeros_and_ones_flag_tags_by_their_place(tmp_path, kind):
    frame = pd.DataFrame({"label": [kind([1, 0, 1]), kind([0, 0, 0]), kind([0, 1, 0])], "x": 1})
    for data in frame, saved(tmp_path, **frame):
        assert (read(data).target, column(read(data), "label")) == ("multilabel", ["0;2", "none", "1"])


def test_measured_labels_are_written_plainly(tmp_path):
    path = saved(tmp_path, ";", label=["1.200", "2,5"], x=1)
    assert column(read(path, target_type="number"), "label") == ["1200", "2.5"]
    assert column(read(path), "label") == ["1.200", "2,5"]
    np.testing.assert_array_equal(read_numbers(pd.Series(["1.200", "2,5", "x", ""])), [1200, 2.5, np.nan, np.nan])


def test_merged_cells(tmp_path):
    PATIENTS.set_index(["domain", "label", "x"]).to_excel(tmp_path / "t.xlsx")
    assert_patients(read(tmp_path / "t.xlsx"))


def test_nested_objects_and_vectors(tmp_path):
    rows = [{"domain": d, "label": y, "vitals": {"x": x, "more": [age]}} for d, y, x, age in PATIENTS.to_numpy()]
    pd.DataFrame(rows).to_parquet(tmp_path / "t.parquet")
    write(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows)))
    write(tmp_path / "t.json", json.dumps({"count": 80, "rows": rows}, indent=1))
    for path in tmp_path.iterdir():
        assert_patients(read(path), ("vitals.x", "vitals.more.0"))


@pytest.mark.parametrize("orient", ["columns", "split"])
def test_json_as_pandas_writes_it(tmp_path, orient):
    PATIENTS.to_json(tmp_path / "t.json", orient=orient)
    assert_patients(read(tmp_path / "t.json"))


@pytest.mark.parametrize("separator", ["\t", " "])
def test_the_row_names_of_r(tmp_path, separator):
    PATIENTS.to_csv(tmp_path / "t.tsv", sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    assert_patients(read(tmp_path / "t.tsv"))


def test_a_markdown_table(tmp_path):
    header, *rows = (f"| {line.replace(',', ' | ')} |" for line in PATIENTS.to_csv(index=False).splitlines())
    assert_patients(read(write(tmp_path / "t.csv", "\n".join([header, "|---|:--|--:|---|", *rows]))))


@pytest.mark.parametrize("units", [",,mg/dL,years", "-,-,[kg/m2],(a)", ",,,years", ",,-,-"])
def test_a_row_of_units(tmp_path, units):
    path = write(tmp_path / "t.csv", PATIENTS.to_csv(index=False).replace("\n", f"\n{units}\n", 1))
    assert_patients(read(path))
    index = read_inputs([path], "table", Settings())
    assert len(index) == 80 and "row of units" in index.problems[0].what


def test_columns_that_give_the_label_away():
    assert "away" not in said(read(PATIENTS))
    assert "record: The column gives the label away in a, b" in said(
        read(PATIENTS.assign(record=[*range(40), *range(9, 49)]))
    )
    found = said(read(PATIENTS.assign(label=np.exp(PATIENTS["x"]))))
    assert "x: The column gives the label away" in found and "age:" not in found and "lasses" not in found


def test_a_million_columns_are_refused_at_once(tmp_path):
    path, started = write(tmp_path / "t.csv", "c," * 10**6 + "label\n" + "1," * 10**6 + "a\n"), time.process_time()
    with pytest.raises(UsageError, match="20,000 columns"):
        read(path)
    assert time.process_time() - started < 3
    assert csv.field_size_limit() == 131_072


def test_check_says_how_each_column_is_read(tmp_path):
    notes = [f"note number {each} here" for each in range(20)]
    cells = {"x": ["1,5", ""] * 10, "when": ["31.01.2024"] * 20, "town": ["Bonn"] * 20, "note": notes}
    assert layout_of("table").describe(read(saved(tmp_path, ";", **cells)), Settings()) == {
        "x": "number from 1.5 to 1.5, decimal comma; 10 missing",
        "when": "date from 2024-01-31 to 2024-01-31, written %d.%m.%Y; gives weekday, month and trend",
        "town": "category, 1 different: Bonn",
        "note": "free text, read as a bag of words; 20 different cells",
    }


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from(["São Paulo", "Köln", "€5", "±2 °C", "µg", "“so”", "Málaga", "1.5", "ill", "Ærø"]), min_size=1
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
)
def test_western_text_survives_its_encoding(tmp_path_factory, words, encoding):
    text = "label,x\n" + "".join(f"a,{word}\n" for word in words)
    assert read_text(write(tmp_path_factory.getbasetemp() / "western.csv", text, encoding), 10_000) == text


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([*"0159.,-+e $%(<'\u2212\xa0\uff11", "000", "kg", "µg", "True"]), max_size=6).map("".join)
)
def test_python_and_arrow_read_a_number_alike(text):
    texts = [text.strip(), f"12{text}".strip(), f"{text}3,5".strip(), "1 200,5 kg", "< 5µg"]
    for unit in "", "kg", "µg":
        found = numbers.readings(pd.Series(texts, dtype="str"), unit, True)
        np.testing.assert_equal(numbers.cell_readings(texts, unit, True), found)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(
    st.datetimes(datetime(1970, 1, 1), datetime(2068, 1, 1)),
    st.sampled_from(["%Y/%m/%d", "%d/%m/%y", "%d. %m. %Y", "%d-%b-%y", "%A, %d %B %Y", "%b. %d, %Y", "%B %dth %Y"]),
    st.sampled_from([" %H:%M:%S", "T%H:%M:%S.%f+01:00", ", %I:%M:%S %p", " %I:%M:%S%p EST"]),
    st.sampled_from([str, str.upper, str.lower]),
)
def test_any_moment_survives_its_spelling(moment, day, clock, case):
    assert dates.read_date(case(moment.strftime(day + clock)), day_first=True) == moment.replace(microsecond=0)
