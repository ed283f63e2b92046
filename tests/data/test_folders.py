import os
import unicodedata

import pytest
from data_files import column, counts, fatal, make, read, tree, write
from PIL import Image

from farshore.data.read import read_index, read_inputs
from farshore.errors import UsageError
from farshore.settings import Settings


def test_domains_classes_and_deeper_folders(tmp_path):
    index = read(make(tree(tmp_path), "a/cat/2024/x.JPG", "Real World/dög/猫 1.png", "field/1.png"))
    assert index.modality == "image"
    assert counts(index, "domain", "label") == {
        ("a", "cat"): 3,
        ("a", "dog"): 2,
        ("b", "cat"): 2,
        ("b", "dog"): 2,
        ("Real World", "dög"): 1,
        ("field", ""): 1,
    }
    assert "a/cat/2024/x.JPG" in column(index, "name")


def test_litter_is_no_domain_class_or_sample(tmp_path):
    clean = column(read(tree(tmp_path)), "name")
    make(tmp_path, ".ipynb_checkpoints/cat/1.png", "__MACOSX/a/cat/1.png", "a/.git/1.png", "a/cat/._0.png", "a/empty/")
    make(tmp_path, "a/cat/Thumbs.db", "README.txt", "a/cat/README", "a/@eaDir/1.png")
    make(tmp_path, "runs/one/config.yaml", "runs/one/preprocess/x.json", "runs/one/figures/1.png")
    index = read(tmp_path)
    assert column(index, "name") == clean
    assert not index.problems


def test_files_of_other_formats_are_named(tmp_path):
    (problem,) = read(make(tree(tmp_path), "a/cat/raw.CR2")).problems
    assert "a/cat/raw.CR2" in problem.what and not problem.fatal


def test_links_loops_and_pipes(tmp_path):
    data = tree(tmp_path / "data", domains=["a"])
    (data / "b").symlink_to(tree(tmp_path / "disk", domains=["b"]) / "b")
    (data / "a/cat/up").symlink_to(data)
    (data / "a/cat/above").symlink_to(tmp_path)
    (data / "a/cat/self").symlink_to(data / "a/cat/self")
    os.mkfifo(data / "a/cat/pipe.png")
    assert counts(read(data), "domain") == {"a": 4, "b": 4}


def test_a_name_that_is_not_utf8(tmp_path):
    index = read(make(tree(tmp_path), os.fsdecode(b"a/caf\xe9/\xe9.png")))
    assert "a/caf\\xe9/\\xe9.png" in column(index, "name")
    assert all(map(os.path.exists, column(index, "source")))


def test_spellings_are_one_class_and_the_labeled_domain_decides(tmp_path):
    composed, apart = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    tree(tmp_path, ["a"], ["Dog", apart], 1)
    index = read(tree(tmp_path, ["b"], ["dog ", composed], 3), labeled="a")
    assert counts(index, "label") == {"Dog": 4, composed: 4}
    assert {problem.where for problem in index.problems} == {"Dog", composed}


def test_letters_of_both_cases_stay_apart(tmp_path):
    write(tmp_path / "t.csv", "label,x\nA,1\na,2\nB,3\n")
    assert column(read(tmp_path / "t.csv"), "label") == ["A", "a", "B"]


def test_rename_and_limit_classes(tmp_path):
    tree(tmp_path, ["a"], ["lymph", "mono", "rare"])
    tree(tmp_path, ["b"], ["lymph_typical", "mono"])
    joined = {"lymph_typical": "lymph"}
    assert counts(read(tmp_path, rename=joined, classes="shared", labeled="a"), "label") == {"lymph": 4, "mono": 4}
    assert counts(read(tmp_path, classes="Mono,rare", labeled="a"), "label") == {"mono": 4, "rare": 2}
    with pytest.raises(UsageError, match="Did you mean 'mono'"):
        read(tmp_path, classes="momo", labeled="a")


def test_a_finished_run_spells_the_classes_and_needs_no_training_setting(tmp_path):
    settings = Settings(rename={"gone": "cat"}, group_regex="patient")
    index = read_index(tree(tmp_path, classes=["CAT", "dog", "owl"]), settings, ["cat", "dog"])
    assert counts(index, "label") == {"cat": 4, "dog": 4, "owl": 4}


def test_subfolders_of_an_unlabeled_domain_mean_nothing(tmp_path):
    tree(tmp_path, ["a"], count=1)
    make(tmp_path, "u/2024/1.png", "u/2025/2.png", "u/CAT/3.png", "u/CAT/4.png")
    index = read(tmp_path, unlabeled="u", labeled="a")
    assert counts(index, "domain", "label") == {("a", "cat"): 1, ("a", "dog"): 1, ("u", ""): 2, ("u", "cat"): 2}
    assert not index.problems


def test_one_domain_and_domains_elsewhere(tmp_path):
    tree(tmp_path, ["lab"])
    make(tmp_path, "disk/x/y/1.png", "disk/2.png", "disk/notes.txt")
    index = read(tmp_path / "lab", domains={"field": tmp_path / "disk"}, unlabeled="field")
    assert counts(index, "domain", "label") == {("lab", "cat"): 2, ("lab", "dog"): 2, ("field", ""): 2}
    assert read(None, domains={"z": tmp_path / "lab"}).domains == ["z"]
    with pytest.raises(UsageError, match="both DATA and --domain"):
        read(tmp_path / "lab", domains={"lab": tmp_path / "disk"})


def test_an_ambiguous_layout_gives_both_commands_and_each_works(tmp_path):
    make(tmp_path, "ill/p1/1.png", "ill/p2/1.png", "well/p3/1.png", "well/p4/1.png")
    with pytest.raises(UsageError, match=r"(?s)--labeled ill.*--domain main="):
        read(tmp_path)
    assert read(tmp_path, labeled="ill").domains == ["ill", "well"]
    index = read(None, domains={"main": tmp_path}, group_regex=r"/(p\d+)/")
    assert column(index, "label") == ["ill", "ill", "well", "well"]
    assert column(index, "group") == ["p1", "p2", "p3", "p4"]


@pytest.mark.parametrize(("pattern", "message"), [("(", "no regular expression"), ("zebra", "matches no")])
def test_a_bad_group_regex(tmp_path, pattern, message):
    with pytest.raises(UsageError, match=message):
        read(tree(tmp_path), group_regex=pattern)


def test_splits_above_classes_or_above_domains(tmp_path):
    index = read(tree(tmp_path / "one", ["train", "val"]))
    assert counts(index, "domain", "split") == {("one", "train"): 4, ("one", "validation"): 4}
    assert read(tmp_path / "one", labeled="train").domains == ["train", "val"]
    index = read(tree(tmp_path / "two", ["train/a", "train/b", "test/b"]), labeled="a")
    assert counts(index, "domain", "split") == {("a", "train"): 4, ("b", "train"): 4, ("b", "test"): 4}


def test_text_files_and_points_in_text_files(tmp_path):
    tree(tmp_path / "t", ending="txt", count=1)
    write(tmp_path / "t/a/cat/0.txt", "naïve\r\ncafé\r\n", "cp1252")
    write(tmp_path / "t/a/dog/0.txt", "")
    (tmp_path / "t/b/cat/0.txt").write_bytes(bytes(200))
    index = read(tmp_path / "t", encoding="cp1252")
    assert column(index, "text")[:2] == ["naïve\ncafé", ""]
    assert fatal(index) == ["b/cat/0.txt"]
    for name in ("cube/1.txt", "ball/1.txt"):
        write(tmp_path / "p" / name, "0,1,2\n3,4,5\n")
    assert read(tmp_path / "p").modality == "points"
    assert read(tmp_path / "p", modality="text").modality == "text"


def test_paths_that_hold_nothing_to_read(tmp_path):
    make(tmp_path, "pacs/data.zip", "one.png")
    for data, settings, message in [
        ("pcas", {}, "does not exist. Did you mean 'pacs'"),
        ("pacs", {}, "Unpack"),
        ("one.png", {}, "single sample"),
        ("pacs", {"modality": "imag"}, "Did you mean 'image'"),
    ]:
        with pytest.raises(UsageError, match=message):
            read(tmp_path / data, **settings)


def test_masks_are_paired_by_stem_and_a_missing_one_is_named(tmp_path):
    make(tmp_path, "a/images/1.jpg", "a/images/2.jpg", "a/images/3.jpg", "a/masks/1.png", "a/masks/2_mask.png")
    write(make(tmp_path, "u/images/1.jpg") / "classes.txt", "\ufeffsky\r\nroad\r\n\r\n")
    index = read(tmp_path)
    assert (index.modality, index.extras) == ("segmentation", {"classes": ["sky", "road"]})
    assert [os.path.basename(mask) for mask in column(index, "mask")] == ["1.png", "2_mask.png", "", ""]
    assert fatal(index) == ["a/images/3.jpg"]
    assert not index.of("u").has_label.any()
    assert not fatal(read(tmp_path, unlabeled="a", modality="segmentation"))
    assert read(tmp_path / "a").extras == {"classes": ["sky", "road"]}
    assert len(read_inputs([tmp_path / "a"], "segmentation", Settings())) == 3


def test_inputs_keep_their_order_and_their_names(tmp_path, monkeypatch):
    monkeypatch.chdir(make(tmp_path, "z.png", "f/b/2.png", "f/a.png", "f/.hidden.png"))
    index = read_inputs(["z.png", Image.new("RGB", (2, 2)), "f", "z.png"], "image", Settings())
    assert column(index, "name") == ["z.png", "input:1", "f/a.png", "f/b/2.png", "z.png"]
    assert not index.has_label.any()
    with pytest.raises(UsageError, match="does not exist"):
        read_inputs(["y.png"], "image", Settings())


def test_strings_are_texts_unless_they_name_a_file(tmp_path):
    long = "word " * 10_000 + "end"
    index = read_inputs(["good", str(write(tmp_path / "a.txt", "bad")), "", ".", long], "text", Settings())
    assert column(index, "text") == ["good", "bad", "", ".", long]
    with pytest.raises(UsageError, match="does not exist"):
        read_inputs(["tickets.csv"], "text", Settings())


def test_a_folder_around_the_domains_is_not_taken_for_one(tmp_path):
    tree(tmp_path / "pacs")
    with pytest.raises(UsageError, match=r"(?s)pacs --labeled a .*--labeled pacs"):
        read(tmp_path)
    assert read(tmp_path, labeled="pacs").domains == ["pacs"]
