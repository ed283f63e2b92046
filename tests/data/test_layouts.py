"""Layouts that were misread in silence: metadata tables, hub Parquet, commas in names, and files left out."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from data_files import column, counts, make, read, tree, write
from PIL import Image

from farshore.data.audit import audit
from farshore.data.domain_names import rejoin
from farshore.data.file_names import domain_and_split
from farshore.data.read import read_inputs
from farshore.data.registry import layouts
from farshore.settings import Settings
from farshore.testing import toys


def said(index):
    return " ".join(f"{problem.where}: {problem.what} {problem.fix}" for problem in index.problems)


def listed(folder, rows, name="metadata.csv", header="file_name,label"):
    make(folder, *(row.split(",")[0] for row in rows))
    write(folder / name, "\n".join([header, *rows]))
    return folder


def test_metadata_in_each_domain_gives_the_labels(tmp_path):
    listed(tmp_path / "a", ["2.png,dog", "images/1.png,cat"])
    make(tmp_path, "b/1.png", "b/2.png", "c/cat/1.png", "field/1.png")
    rows = [{"file_name": "./1.png", "label": "dog"}, {"file_name": "2.png", "label": "cat"}]
    write(tmp_path / "b/metadata.jsonl", "\n".join(map(json.dumps, rows)))
    index = read(tmp_path)
    assert dict(zip(column(index, "name"), column(index, "label"), strict=True)) == {
        "a/2.png": "dog",
        "a/images/1.png": "cat",
        "b/1.png": "dog",
        "b/2.png": "cat",
        "c/cat/1.png": "cat",
        "field/1.png": "",
    }
    assert index.domains == ["a", "b", "c", "field"] and not index.problems
    assert counts(read(None, domains={"z": tmp_path / "b"}), "domain", "label") == {("z", "cat"): 1, ("z", "dog"): 1}


@pytest.mark.parametrize(
    "modality", [name for name, each in layouts().items() if each.sample_per_file and not each.target]
)
def test_metadata_serves_every_data_type_of_files(tmp_path, modality):
    toy = toys.write_data(modality, tmp_path / "toy")
    files = sorted(toy.glob("a/*/*")) if toy.is_dir() else list(tree(tmp_path / "own", ending="txt").glob("*/*/*"))
    for domain in "ab":
        (tmp_path / "data" / domain).mkdir(parents=True)
        rows = [
            f"{shutil.copy(file, tmp_path / 'data' / domain / f'{n}{file.suffix}').name},c{n % 2}"
            for n, file in enumerate(files[:4])
        ]
        write(tmp_path / "data" / domain / "metadata.csv", "\n".join(["file_name,label", *rows]))
    index = read(tmp_path / "data")
    assert (index.modality, index.domains, column(index, "label")) == (modality, ["a", "b"], ["c0", "c1"] * 4)
    assert not index.problems


def test_metadata_gives_domains_splits_groups_and_numbers(tmp_path):
    rows = [
        f"x{n % 3}/y{n}/{n}.png,{n + 0.5},{'pq'[n % 2]},{'test' if n > 25 else 'train'},{n // 2}" for n in range(30)
    ]
    listed(tmp_path, rows, header="file_name,age,domain,split,patient")
    index = read(tmp_path, label_column="age", group_column="patient")
    assert index.target == "number" and index.meta["group"].nunique() == 15
    assert counts(index, "domain", "split") == {(d, s): n for d in "pq" for s, n in (("train", 13), ("test", 2))}


def test_metadata_in_splits_or_above_domains(tmp_path):
    for split in ("train", "test"):
        listed(tmp_path / "one" / split, ["1.png,cat", "2.png,dog"])
    assert counts(read(tmp_path / "one"), "domain", "split") == {("one", "train"): 2, ("one", "test"): 2}
    listed(tmp_path / "two", ["a/1.png,cat", "a/2.png,dog", "b/1.png,dog"])
    assert counts(read(tmp_path / "two", labeled="a"), "domain", "label") == {
        ("a", "cat"): 1,
        ("a", "dog"): 1,
        ("b", "dog"): 1,
    }


def test_class_folders_keep_their_names_beside_metadata(tmp_path):
    listed(tmp_path / "same", ["cat/1.png,0", "dog/1.png,1"])
    assert column(read(tmp_path / "same"), "label") == ["cat", "dog"]
    for name in ("cat", "dog"):
        listed(tmp_path / "inside" / name, [f"1.png,{name}", f"2.png,{name}"])
    assert counts(read(tmp_path / "inside"), "domain", "label") == {("inside", "cat"): 2, ("inside", "dog"): 2}
    index = read(listed(tmp_path / "captions", ["cat/1.png,a pet", "dog/1.png,a pet"], header="file_name,text"))
    assert column(index, "label") == ["cat", "dog"] and "--label-column" in said(index)


def test_what_metadata_and_files_do_not_share_is_counted(tmp_path):
    make(listed(tmp_path, ["1.png,cat", "2.png,dog", "2.png,cat", "gone.png,dog"]), "new.png")
    (tmp_path / "gone.png").unlink()
    index = read(tmp_path)
    assert column(index, "label") == ["cat", "dog", ""]
    for words in ("no file that is there: gone.png", "no row in the metadata: new.png", "first counts: 2.png"):
        assert words in said(index)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("en/train/0000.parquet", ("en", "train")),
        ("en/partial-test/0001.parquet", ("en", "test")),
        ("en/validation_matched/0000.parquet", ("en", "validation")),
        ("en/test_matched-00000-of-00002.parquet", ("en", "test")),
        ("data/test-00000-of-00001-9f3a.parquet", ("", "test")),
        ("data/test/0000.parquet", ("", "test")),
        ("test/0000.parquet", ("", "test")),
        ("train/part-00000-c000.snappy.parquet", ("", "train")),
        ("train/2019.csv", ("2019", "train")),
        ("train/books/x.csv", ("books", "train")),
        ("books/Test/x.csv", ("books", "test")),
        ("test_site/0000.parquet", ("test_site", "")),
        ("books_val.csv", ("books", "validation")),
        ("test_site.csv", ("test_site", "")),
        ("named_test.csv", ("named_test", "")),
    ],
)
def test_the_domain_and_split_in_a_path(path, expected):
    assert domain_and_split(tuple(path.split("/")), ["named_test"]) == expected


def test_hub_parquet_keeps_its_splits(tmp_path):
    for name, rows in {"en/train/0000": 3, "en/train/0001": 2, "en/test/0000": 1, "de/test/0000": 4}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"label": "a", "x": range(rows)}).to_parquet(tmp_path / f"{name}.parquet")
    expected = {("en", "train"): 5, ("en", "test"): 1, ("de", "test"): 4}
    assert counts(read(tmp_path, labeled="en"), "domain", "split") == expected


def test_an_existing_name_wins_over_a_list():
    domains = ["Paris", "TX", "Paris, TX", "a,b,c", "Rome"]
    assert rejoin(Settings(labeled="Rome,Paris,TX,a, b, c,Paris").labeled, domains) == (
        "Rome",
        "Paris, TX",
        "a,b,c",
        "Paris",
    )
    assert rejoin(("TX", "Paris"), domains) == ("TX", "Paris")


def test_a_domain_with_a_comma_is_read_in_its_role(tmp_path):
    make(
        tmp_path / "photos", "Paris, TX/cat/1.png", "Paris, TX/dog/1.png", "Rome, GA/2024/1.png", "Rome, GA/2025/1.png"
    )
    index = read(tmp_path / "photos", labeled="Paris, TX", unlabeled="Rome, GA")
    assert counts(index, "domain", "label") == {("Paris, TX", "cat"): 1, ("Paris, TX", "dog"): 1, ("Rome, GA", ""): 2}
    table = write(tmp_path / "t.csv", 'domain,label,x\n"Paris, TX",Cat,1\nRome,cat,2\nRome,cat,3\n')
    assert column(read(table, labeled="Paris, TX"), "label") == ["Cat"] * 3


@pytest.mark.parametrize("seed", range(6))
def test_every_file_is_a_sample_or_is_counted(tmp_path, seed):
    random = np.random.default_rng(seed)
    ending = ["png", "npy", "txt"][seed % 3]
    places = ["", "a/cat/", "b/dog/deep/", "other/", "a/"]
    strays = {f"{random.choice(places)}{n}.{random.choice(['xmp', 'json', 'CR2', 'mov'])}" for n in range(5)}
    index = read(make(tree(tmp_path, ending=ending), *strays, f"loose.{ending}"))
    assert len(index) == 8
    others, loose = sorted(index.problems, key=lambda problem: "loose" in problem.what)
    assert f"(1): loose.{ending}" in loose.what
    for suffix in {name.rpartition(".")[2].lower() for name in strays}:
        assert f".{suffix} ({sum(name.lower().endswith(suffix) for name in strays)})" in others.what


def test_files_beside_tables_and_masks_are_counted(tmp_path):
    write(make(tmp_path / "t", "b.xls") / "a.csv", "label,x\nu,1\nv,2\n")
    assert "b.xls" in said(read(tmp_path / "t"))
    index = read(make(tmp_path / "s", "a/images/1.png", "a/masks/1.png", "a/previews/1.png", "a/labels.csv"))
    assert "a/previews/1.png" in said(index) and "If a/labels.csv lists the samples" in said(index)


def test_a_folder_of_masks_among_classes_is_flagged(tmp_path):
    make(tmp_path, *(f"{name}/{n}.png" for name in ("with_mask", "no_mask") for n in range(5)))
    for path in tmp_path.glob("*/*.png"):
        Image.open(path).resize((32, 32), Image.Resampling.BICUBIC).save(path)
    assert not audit(read(tmp_path))
    (tmp_path / "outlines").mkdir()
    for n in range(5):
        Image.fromarray(np.tri(32, k=n, dtype=np.uint8) * 255).save(tmp_path / f"outlines/{n}_x.png")
    (problem,) = audit(read(tmp_path))
    assert problem.where == "outlines" and "looks like the masks of" in problem.what


def test_predict_counts_the_files_that_it_passes_over(tmp_path):
    index = read_inputs([make(tmp_path, "1.png", "2.mov", "deep/3.mov", "4.CR2", ".DS_Store")], "image", Settings())
    assert len(index) == 1 and ".mov (2), .cr2 (1)" in said(index)


@pytest.mark.parametrize(
    ("content", "texts", "note"),
    [
        ("It broke at once.\nfine\n", ["It broke at once.", "fine"], "read as a text"),
        ("love it\nfine\n", ["love it", "fine"], "read as a text"),
        ("Good, cheap, fast\nfine, really\n", ["Good, cheap, fast", "fine, really"], "read as a text"),
        ("love it\nfine, really\nbad\n", ["love it", "fine, really", "bad"], "read as a text"),
        ("review\nfine\n", ["fine"], "'review', is read as a header"),
        ("text\nfine, really\n", ["fine, really"], ""),
    ],
)
def test_a_list_of_texts_loses_no_line_unsaid(tmp_path, content, texts, note):
    index = read_inputs([write(tmp_path / "new.csv", content)], "text", Settings())
    assert column(index, "text") == texts and note in said(index) and bool(note) == bool(index.problems)
    assert column(index, "name")[-1].endswith(f"new.csv:{len(content.splitlines())}")


def test_a_text_file_of_several_lines_is_said_to_be_one_text(tmp_path):
    index = read_inputs([write(tmp_path / "new.txt", "good\nbad\n\nfine")], "text", Settings())
    assert len(index) == 1 and "3 lines are read as one text" in said(index)
