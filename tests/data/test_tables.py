import contextlib
import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from data_files import column, counts, fatal, make, read, write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from farshore.data.keys import with_keys
from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.modalities.image.images import read_image
from farshore.settings import Settings

CLEAN = "domain,label,size,city\na,ill,1.5,Köln\na,well,1200,Bonn\nb,ill,,Bonn\n"
ROWS = [["a", "ill", 1.5, "Köln"], ["a", "well", 1200, "Bonn"], ["b", "ill", None, "Bonn"]]
HEADER = ["domain", "label", "size", "city"]
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def assert_clean(index):
    assert column(index, "domain") == ["a", "a", "b"]
    assert column(index, "label") == ["ill", "well", "ill"]
    assert sorted(index.inputs) == ["city", "size"]
    assert column(index, "city") == ["Köln", "Bonn", "Bonn"]
    np.testing.assert_array_equal(index.inputs["size"], [1.5, 1200, np.nan])
    assert not fatal(index)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_encodings(tmp_path, encoding):
    assert_clean(read(write(tmp_path / "t.csv", CLEAN, encoding)))


VARIANTS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200", "1.200"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Export of May, by label\n\n" + CLEAN,
    "padded title": "Export,,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "header spelling": CLEAN.replace("domain,label", " DOMAIN,Label "),
    "spaces": CLEAN.replace(",", " , "),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "row numbers": "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "repeated header": CLEAN.replace("b,", "domain,label,size,city\nb,"),
    "thousands": CLEAN.replace("1200", '"$1,200.00"'),
    "total": CLEAN + "Total,,1201.5,\n",
    "fence": f"```csv\n{CLEAN}```\n",
    **{f"missing {word}": CLEAN.replace(",,", f",{word},") for word in ("?", "NA", "#N/A", "-", "None", "inf")},
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_read_as_the_clean_file(tmp_path, variant):
    assert_clean(read(write(tmp_path / "t.csv", VARIANTS[variant])))


def test_other_formats(tmp_path):
    frame = pd.DataFrame(ROWS, columns=HEADER)
    frame.to_parquet(tmp_path / "t.parquet")
    frame.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "t.json", orient="records", indent=2)
    frame.to_excel(tmp_path / "t.xlsx", startrow=2, startcol=1, index=False)
    for data in (*tmp_path.iterdir(), frame, frame.astype({"label": "category"}), frame.set_index("domain")):
        assert_clean(read(data))


def test_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for title in ("May", "June"):
        page = book.create_sheet(title)
        for row in (HEADER, *ROWS):
            page.append(row)
        book.save(tmp_path / f"{title}.xlsx")
    assert_clean(read(tmp_path / "May.xlsx"))
    assert_clean(read(tmp_path / "June.xlsx", sheet="june"))
    assert len(read_inputs([tmp_path / "May.xlsx"], "table", Settings(sheet="June"))) == 3
    with pytest.raises(UsageError, match=r"May, June.*--sheet"):
        read(tmp_path / "June.xlsx")
    with pytest.raises(UsageError, match="Did you mean 'June'"):
        read(tmp_path / "June.xlsx", sheet="Jun")


def test_labels_and_domains_are_names(tmp_path):
    labels = ["NA", "None", "1", "01", "1.0", "2.0", "1.1", "1.10", "=1+1", "<script>", ""]
    index = read(write(tmp_path / "t.csv", "domain,label,x\n" + "".join(f"NA,{label},1\n" for label in labels)))
    assert index.domains == ["NA"]
    assert column(index, "label") == ["NA", "None", "1", "1", "1", "2", "1.1", "1.10", "=1+1", "<script>", ""]
    assert column(read(pd.DataFrame({"label": [1, np.nan, 2], "x": 0})), "label") == ["1", "", "2"]


def test_codes_stay_text_and_only_labeled_rows_decide_a_type(tmp_path):
    path = write(tmp_path / "t.csv", "domain,label,zip,dose\na,x,01067,+1\na,y,53111,2.\nb,x,1,high\n")
    index = read(path, labeled="a")
    assert column(index, "zip") == ["01067", "53111", "1"]
    np.testing.assert_array_equal(index.inputs["dose"], [1, 2, np.nan])
    assert "'high'" in index.problems[0].what
    assert column(read_inputs([path], "table", Settings()), "dose") == ["+1", "2.", "high"]


def test_tables_of_other_domains_change_no_training_sample(tmp_path):
    train = write(tmp_path / "lab.csv", "label,x,kind\nill,1,a\nwell,2,7\n")
    other = write(tmp_path / "other.csv", "Kind,extra,X\n7,1,oops\n")
    index = read(train, domains={"u": other}, unlabeled="u")
    assert column(with_keys(index.of("lab")), "key") == column(with_keys(read(train)), "key")
    assert column(index, "kind") == ["a", "7", "7"]


def test_a_folder_of_tables(tmp_path):
    for name in ("a_train", "a_test", "b"):
        write(tmp_path / f"{name}.csv", "label,x\nill,1\n")
    assert counts(read(tmp_path), "domain", "split") == {("a", "train"): 1, ("a", "test"): 1, ("b", ""): 1}


@pytest.mark.parametrize("row", ["a,ill,1,Bonn,more", "a,ill,1", ",ill,1,Bonn", "Exported on Monday"])
def test_a_bad_row_is_named_and_adds_no_domain_or_class(tmp_path, row):
    index = read(write(tmp_path / "t.csv", f"{CLEAN}\n{row}\n"), labeled="a")
    assert fatal(index) == ["t.csv:6"]
    assert column(index, "domain") == ["a", "a", "b", "a"]


def test_rows_that_all_leave_out_empty_last_cells(tmp_path):
    index = read(write(tmp_path / "t.csv", "x,y,label\n1,2,a\n3,4\n5,6\n7,8\n"))
    assert (column(index, "label"), fatal(index)) == (["a", "", "", ""], [])


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("t.csv", "", {}, "is empty"),
        ("t.csv", "label,x\n", {}, "no rows"),
        ("t.csv", "class,x\na,1\n", {}, "--label-column"),
        ("t.csv", "label,x,x\na,1,2\n", {}, "2 columns called 'x'"),
        ("t.csv", CLEAN, {"ignore_columns": "sise"}, "Did you mean 'size'"),
        ("t.csv", 'label,text\na,"open\nb,fine\n', {}, "t.csv:2 has a stray or unclosed quote"),
        ("t.csv", 'label,text\na,"open\nb,"shut"\n', {}, "t.csv:2 has a stray or unclosed quote"),
        ("t.tsv", "label\tx\na\t1,200\nb\t3,400\n", {}, "decimals or thousands"),
        ("t.csv", "label,text\na," + "x" * 10_000_001, {}, "past the limit"),
        ("t.csv", "label,x\n" + "".join(f"c{i},1\n" for i in range(10_002)), {}, "past the limit"),
        ("t.jsonl", "[" * 100_000, {}, "not valid JSON"),
        ("t.xlsx", "PK\x03\x04 and no more", {}, "Cannot read"),
    ],
    ids=range(12),
)
def test_refusals_name_the_cause(tmp_path, name, content, options, message):
    with pytest.raises(UsageError, match=message):
        read(write(tmp_path / name, content), **options)


def test_stray_quotes_that_swallow_nothing(tmp_path):
    index = read(write(tmp_path / "t.tsv", 'label\ttext\na\t"Great" he said\nb\t"so\nc\t5" wide\n'))
    assert column(index, "text") == ['"Great" he said', '"so', '5" wide']


def test_a_bad_json_line_is_named(tmp_path):
    index = read(write(tmp_path / "t.jsonl", '{"label": 1, "text": "cut \\ud83d"}\n\n{"label": 2, "te'))
    assert (fatal(index), column(index, "text")[0]) == (["t.jsonl:3"], "cut ?")


def test_support_tickets(tmp_path):
    long = "word " * 9_999 + "words"
    content = f'Ticket ID,Subject,Body,Agent,Team\nT1,Refund,"a,\nb",kim,billing\nT2,,{long},kim,tech\nT2,,,lee,tech\n'
    options = {"text_column": "Subject,Body", "id_column": "Ticket ID", "label_column": "team"}
    index = read(write(tmp_path / "tickets.csv", content), ignore_columns="Agent", group_column="Agent", **options)
    assert (index.modality, index.domains) == ("text", ["tickets"])
    assert column(index, "text") == ["Refund\na,\nb", long, ""]
    assert column(index, "name") == ["T1", "T2 (tickets.csv:4)", "T2 (tickets.csv:5)"]
    assert column(index, "group") == ["kim", "kim", "lee"]
    new = write(tmp_path / "new.csv", "Body,Ticket ID,Subject\nb,T9,a\n")
    index = read_inputs([new], "text", Settings(ignore_columns="Agent", group_column="Agent", **options))
    assert (column(index, "name"), column(index, "text")) == (["T9"], ["a\nb"])


def test_a_column_of_paths(tmp_path):
    make(tmp_path, "img/1.png", "img/2.png")
    index = read(write(tmp_path / "t.csv", "path,label,split\nimg/1.png,a,Train\nimg\\2.png,b,val\n,b,test\n"))
    assert column(index, "source")[:2] == [str(tmp_path / "img/1.png"), str(tmp_path / "img/2.png")]
    assert (column(index, "split"), fatal(index)) == (["train", "validation", "test"], ["t.csv:4"])
    assert read(pd.DataFrame({"path": ["/home", "/cart"], "label": ["a", "b"]})).modality == "table"


class Named(list):
    classes = ("cat", "dog")


@pytest.mark.parametrize(
    ("x", "modality"),
    [
        (Image.new("L", (5, 4)), "image"),
        (np.zeros((3, 4, 5)), "image"),
        ("hi", "text"),
        (np.ones(3), "table"),
        (np.ones((9, 6)), "points"),
    ],
)
def test_datasets(x, modality):
    index = read({"a": Named([(x, 1), (x, np.int64(0))]), "u": [x]})
    assert (index.modality, column(index, "label")) == (modality, ["dog", "cat", ""])
    assert len(set(column(with_keys(index), "key"))) == 1
    if modality == "image":
        assert read_image(column(index, "source")[2]).size == (5, 4)


words = st.text(st.characters(codec="utf-8", exclude_categories=["Cc"], include_characters='\n\t",;'), max_size=12)


@seeded
@given(st.lists(words, min_size=1, max_size=5), st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-16"]))
def test_any_text_survives_any_delimiter(tmp_path_factory, texts, delimiter, encoding):
    texts = [f"<{text}>" for text in texts]
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows([("text", "label"), *((text, "a") for text in texts)])
    folder = tmp_path_factory.mktemp("texts")
    assert column(read(write(folder / "t.csv", content.getvalue(), encoding)), "text") == texts
    lines = "\n".join(json.dumps({"label": "a", "text": text}, ensure_ascii=False) for text in texts)
    assert column(read(write(folder / "t.jsonl", lines, encoding)), "text") == texts


@seeded
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5), st.sampled_from(".,"))
def test_any_number_survives_either_decimal_mark(tmp_path_factory, numbers, mark):
    content = "label;x\n" + "".join(f"a;{str(number).replace('.', mark)}\n" for number in numbers)
    assert column(read(write(tmp_path_factory.mktemp("numbers") / "t.csv", content)), "x") == numbers


@settings(seeded, max_examples=60)
@given(
    st.text('ab01,;."\n\t {}[]:-e\0é٣', max_size=40),
    st.sampled_from(["csv", "tsv", "jsonl", "svmlight"]),
    st.booleans(),
)
def test_any_file_is_read_or_refused(tmp_path_factory, content, ending, header):
    path = write(tmp_path_factory.mktemp("noise") / f"t.{ending}", "domain,label,x\n" * header + content)
    with contextlib.suppress(UsageError):
        index = with_keys(read(path))
        assert len(index.inputs) == len(set(column(index, "name"))) > 0


def test_prediction_keeps_every_row(tmp_path):
    texts = write(tmp_path / "t.csv", 'text\nyes, good\n""\n\nno\n')
    assert column(read_inputs([texts], "text", Settings()), "text") == ["yes, good", "", "no"]
    rows = write(tmp_path / "r.csv", "kind,x\nimage,1\ntext,2\n")
    assert column(read_inputs([rows, {"x": 3, "kind": "a"}], "table", Settings()), "x") == [1, 2, 3]
    assert column(read_inputs([np.eye(2)], "table", Settings()), "1") == [0, 1]
