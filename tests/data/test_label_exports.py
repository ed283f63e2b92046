"""Labels as labelling tools and spreadsheets hold them."""

import json

import pandas as pd
import pytest
from data_files import column, make, read, write

from farshore.errors import UsageError

TEXTS = ["one", "two", "three", "four"]
TAGS = [["rust"], ["moss"], ["rust", "moss"], ["moss", "rust"]]
JOINED = ["rust", "moss", "moss;rust", "moss;rust"]
TOOLS = {
    "label studio, short": lambda text, tags: {"text": text, "label": {"choices": tags} if tags[1:] else tags[0]},
    "label studio": lambda text, tags: {
        "id": 1,
        "data": {"text": text},
        "annotations": [{"result": [{"type": "choices", "value": {"choices": tags}}]}, {"was_cancelled": True}],
    },
    "doccano": lambda text, tags: {"text": text, "label": tags, "Comments": []},
    "prodigy": lambda text, tags: {"text": text, "accept": tags, "answer": "accept", "_task_hash": 1},
    "spacy": lambda text, tags: {"text": text, "cats": {tag: float(tag in tags) for tag in ("moss", "rust")}},
    "objects": lambda text, tags: {"text": text, "label": [{"id": 7, "name": tag} for tag in tags]},
}


@pytest.mark.parametrize("tool", TOOLS)
def test_exports_become_tags_or_classes(tmp_path, tool):
    rows = list(map(TOOLS[tool], TEXTS, TAGS))
    index = read(write(tmp_path / "t.json", json.dumps(rows[::-1])))
    assert (index.target, column(index, "label")[::-1], column(index, "text")[::-1]) == ("multilabel", JOINED, TEXTS)
    index = read(write(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows[:2]))))
    assert (index.target, column(index, "label")) == ("class", JOINED[:2])


@pytest.mark.parametrize("options", [{}, {"target_type": "multilabel"}])
def test_choices_in_a_csv_file(tmp_path, options):
    cells = [json.dumps({"choices": tags}) if tags[1:] else tags[0] for tags in TAGS]
    pd.DataFrame({"choice": cells, "text": TEXTS}).to_csv(tmp_path / "t.csv", index=False)
    index = read(tmp_path / "t.csv", label_column="choice", **options)
    assert (index.target, column(index, "label")) == ("multilabel", JOINED)


def test_rejected_and_ignored_answers_are_not_the_label(tmp_path):
    rows = [{"text": "a", "label": "spam", "answer": answer} for answer in ("accept", "reject", "ignore")]
    assert column(read(write(tmp_path / "t.jsonl", "\n".join(map(json.dumps, rows)))), "label") == [
        "spam",
        "not spam",
        "",
    ]


@pytest.mark.parametrize("spans", [[[0, 3, "PERSON"]], [{"start": 0, "end": 3, "labels": ["PERSON"]}]])
def test_spans_are_refused(tmp_path, spans):
    with pytest.raises(UsageError, match="spans and boxes"):
        read(write(tmp_path / "t.jsonl", json.dumps({"text": "Ada came", "label": spans})))


@pytest.mark.parametrize("mark", ["#", "|", ", "])
def test_other_separators_of_tags(mark):
    frame = pd.DataFrame({"text": TEXTS, "label": [mark.join(tags) for tags in TAGS]})
    assert column(read(frame, target_type="multilabel"), "label") == JOINED
    assert "--target-type multilabel" in read(frame).problems[0].fix


def test_a_column_for_each_tag():
    frame = pd.DataFrame({"moss": [0, 1, 1, 0, None], "rust": ["TRUE", "FALSE", "TRUE", "FALSE", ""]})
    labels = ["rust", "moss", "moss;rust", "none", ""]
    assert column(read(frame.assign(text="a", id=range(5))), "label") == labels
    index = read(frame.assign(x=1.5), label_column="moss, rust")
    assert (column(index, "label"), list(index.inputs)) == (labels, ["x"])
    for ambiguous in frame.assign(x=1.5), frame.assign(text="a", topic=list("aabbc")):
        with pytest.raises(UsageError, match="--label-column"):
            read(ambiguous)
    with pytest.raises(UsageError, match="more than 0 and 1"):
        read(frame.assign(x=1.5, y=2), label_column="moss,x")


def test_a_table_of_tags_in_each_split_folder(tmp_path):
    for split in "train", "test":
        make(tmp_path, f"{split}/a.jpg", f"{split}/b.jpg")
        write(tmp_path / split / "_classes.csv", "filename, moss, rust\na.jpg, 1, 1\nb.jpg, 0, 1\n")
    index = read(tmp_path)
    assert (index.target, column(index, "label")) == ("multilabel", ["moss;rust", "rust"] * 2)


def test_flags_in_a_table_that_is_only_scored_are_labels_only_where_training_has_tags():
    flags = pd.DataFrame({"text": ["a", "b"], "moss": [1, 0], "rust": [1, 1]})
    for train, labels in (flags, ["moss;rust", "rust"]), (pd.DataFrame({"text": "a", "label": ["p", "q"]}), ["", ""]):
        assert column(read({"a": train, "b": flags}, labeled="a").of("b"), "label") == labels
