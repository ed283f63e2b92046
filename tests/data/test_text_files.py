"""Bytes as text, and text as rows and cells."""

import csv
import io

import numpy as np
import pytest
from data_files import column, fatal, read, write
from hypothesis import given, settings
from hypothesis import strategies as st

from farshore.data.delimited import Delimited
from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.settings import Settings, parse

seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("word", "encoding"), [("übel", "cp1252"), ("плохо", "cp1251"), ("不好", "gbk"), ("悪い", "shift_jis")]
)
@pytest.mark.parametrize("padding", ["", " "])
def test_a_legacy_encoding_is_refused_until_it_is_named(tmp_path, word, encoding, padding):
    text = f"label,text\na,fine{padding}\nb,{word}\n"
    path = write(tmp_path / "t.csv", text, encoding)
    with pytest.raises(UsageError, match=r"t\.csv:3 is not UTF-8.*--encoding"):
        read(path)
    assert column(read(path, encoding=encoding), "text") == ["fine", word]
    unicode = write(tmp_path / "u.csv", text)
    assert column(read_inputs([path, unicode], "text", Settings(encoding=encoding)), "text") == ["fine", word] * 2


def test_one_legacy_byte_does_not_garble_a_utf8_file(tmp_path):
    (tmp_path / "t.csv").write_bytes("label,text\na,übel\n".encode() + b"b,caf\xe9\n")
    with pytest.raises(UsageError, match="line 3 has the byte 0xe9"):
        read(tmp_path / "t.csv")


@pytest.mark.parametrize("name", ["klingon", "base64"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(UsageError, match=r"--encoding.*cp1252"):
        parse(Settings, {"encoding": name})


@pytest.mark.parametrize("delimiter", ["\t", ","])
def test_quotes_in_two_rows_do_not_swallow_the_rows_between(tmp_path, delimiter):
    texts = ["one", '"We leave at dawn.', "two", "three", 'The end."', "four"]
    lines = ["label\ttext\tnote", *(f"{'ab'[row % 2]}\t{text}\tx" for row, text in enumerate(texts))]
    path = write(tmp_path / "t.csv", "\n".join(lines).replace("\t", delimiter))
    if delimiter == ",":
        with pytest.raises(UsageError, match=r"t\.csv:3 has a stray"):
            read(path)
    else:
        assert (column(read(path), "text"), fatal(read(path))) == (texts, [])


@seeded
@given(st.lists(st.text('ab ,;|"\n', max_size=12).map("w{}w".format), min_size=2, max_size=8), st.sampled_from(",;\t|"))
def test_properly_quoted_cells_come_back(tmp_path_factory, texts, delimiter):
    rows, file = [["label", "text", "n"], *(["a", text, "1"] for text in texts)], io.StringIO()
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerows(rows)
    path = write(tmp_path_factory.getbasetemp() / "quoted.csv", file.getvalue())
    assert [cells for _, cells in Delimited(path, wanted={"label"}).records()] == rows


@seeded
@given(
    st.integers(0, 99),
    st.integers(1, 4),
    st.sampled_from(
        [(",", "."), (", ", "."), (";", "."), (";", ","), ("\t", ","), ("|", "."), (" ", ","), ("   ", ".")]
    ),
    st.sampled_from(["", "% Raw data\n% Rate = 250 Hz, 3 axes\n", "# a note\n\n"]),
)
def test_readings_are_found_under_any_delimiter_and_mark(tmp_path_factory, seed, width, dialect, notes):
    (delimiter, mark), values = dialect, np.random.default_rng(seed).normal(size=(12, width)).round(3)
    lines = [delimiter.join(f"{value:.3f}".replace(".", mark) for value in row) for row in values]
    text = notes + delimiter.join("wxyz"[:width]) + "\n" + "\n".join(lines)
    file = Delimited(write(tmp_path_factory.getbasetemp() / "log.txt", text))
    np.testing.assert_allclose(list(file.columns(notes.count("\n") + 2, range(width)).values()), values.T)


def test_markdown_inside_a_cell_is_text(tmp_path):
    text = "Try\n```\n|---|---|\n```\nthis"
    assert column(read(write(tmp_path / "t.csv", f'label,text\na,"{text}"\n')), "text") == [text]
