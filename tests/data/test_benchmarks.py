import io
import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_files import column, counts, fatal, make, read, tree, write
from PIL import Image

from farshore.data.roles import assign_roles
from farshore.errors import UsageError
from farshore.modalities.image.images import read_image
from farshore.modalities.points.clouds import read_cloud
from farshore.modalities.points.findings import sources
from farshore.modalities.segmentation.mask_files import read_mask
from farshore.settings import Settings

SHARED = Path(__file__).parents[3] / "shared" / "data"


def roles(data, **settings):
    return assign_roles(read(data, **settings), Settings(**settings))


def sizes(found):
    return [len(part) for part in (found.train, found.validation, found.unlabeled, found.test)]


def write_lists(folder):
    for domain in "ab":
        for split, numbers in (("train", (0, 1)), ("crossval", (2,)), ("test", (0, 1, 2))):
            lines = [f"{domain}/{name}/{i}.png {k}" for k, name in enumerate(("cat", "dog"), 1) for i in numbers]
            write(folder / f"{domain}_{split}_kfold.txt", "\r\n".join(lines))


def test_pacs_lists_given_or_shipped_as_dassl_does(tmp_path):
    tree(tmp_path / "images", count=3)
    write_lists(tmp_path / "splits")
    assert len(read(tmp_path)) == 12
    for found in (roles(tmp_path, labeled="a"), roles(tmp_path / "images", labeled="a", splits=tmp_path / "splits")):
        assert sizes(found) == [4, 2, 0, 6]
        assert column(found.validation, "name") == ["a/cat/2.png", "a/dog/2.png"]
        assert column(found.validation, "label") == ["cat", "dog"]
    (tmp_path / "images/b/cat/0.png").unlink()
    assert fatal(read(tmp_path)) == ["b/cat/0.png"]
    with pytest.raises(UsageError, match="no list for any domain"):
        read(tmp_path / "images", splits=tmp_path)


def test_stray_files_in_dassls_layout_are_counted(tmp_path):
    tree(tmp_path / "images", count=3)
    write_lists(tmp_path / "splits")
    assert read(tmp_path).problems == ()
    make(
        tmp_path, "more/cat/1.png", "splits/notes.csv", "splits/c_train_kfold.txt", "images/a/cat/7.png", "images/x.pdf"
    )
    index = read(tmp_path)
    said = " ".join(problem.what for problem in index.problems)
    for words in "(2): more/cat/1.png, splits/notes.csv", "c_train_kfold.txt", "1 files are in no split list", "x.pdf":
        assert words in said
    assert len(index) == 12


def test_dassl_split_folders(tmp_path):
    tree(tmp_path / "vlcs", [f"{d}/{split}" for d in "abc" for split in ("train", "crossval", "test", "full")])
    assert sizes(roles(tmp_path / "vlcs", labeled="a", unlabeled="b")) == [4, 4, 4, 4]
    assert len(read(tmp_path / "vlcs")) == 36
    tree(tmp_path / "home", [f"{d}/{split}" for d in "ab" for split in ("train", "val")])
    assert sizes(roles(tmp_path / "home", labeled="a")) == [4, 4, 0, 8]


def test_parquet_from_the_hub(tmp_path):
    encoded = io.BytesIO()
    Image.new("RGB", (3, 2), "red").save(encoded, "PNG")
    cells = {"image": [{"bytes": encoded.getvalue(), "path": "x.png"}] * 2, "domain": ["a", "b"], "label": [1, 0]}
    about = {"info": {"features": {"label": {"names": ["cat", "dog"], "_type": "ClassLabel"}}}}
    (tmp_path / "data").mkdir()
    path = tmp_path / "data/train-00000-of-00001.parquet"
    pq.write_table(pa.table(cells, metadata={"huggingface": json.dumps(about)}), path)
    for index in (read(path), read(tmp_path)):
        assert (index.modality, index.domains, column(index, "label")) == ("image", ["a", "b"], ["dog", "cat"])
        assert read_image(column(index, "source")[0]).getpixel((0, 0)) == (255, 0, 0)


def test_pointda(tmp_path):
    splits = ("train", "test")
    make(tmp_path, *(f"{d}/{c}/{s}/1.npy" for d in ("modelnet", "shapenet") for c in ("bed", "plant") for s in splits))
    clouds = np.random.default_rng(0).normal(size=(2, 8, 6))
    for split in splits:
        write(tmp_path / f"scannet/{split}_files.txt", f"/their/disk/{split}_0.h5\n")
        with h5py.File(tmp_path / f"scannet/{split}_0.h5", "w") as file:
            file["data"], file["label"] = clouds, [[1], [7]]
    index = read(tmp_path)
    assert set(counts(index, "domain", "label", "split").values()) == {1} and len(index) == 12
    assert set(column(index, "label")) == {"bed", "plant"}
    assert not index.inputs["turn"].any() and not index.problems
    index = read(tmp_path, options={"points": {"pointda_poses": True}})
    assert [each.where for each in index.problems if "depends on its label" in each.what] == ["shapenet"]
    turned = index.take(index.inputs["turn"].to_numpy())
    assert set(counts(turned, "domain", "label")) == {("scannet", "bed"), ("scannet", "plant"), ("shapenet", "bed")}
    x, y, z = (clouds[1, :, :3] - clouds[1, :, :3].mean(axis=0)).T
    np.testing.assert_allclose(read_cloud(*sources(index.of("scannet"))[1]), np.c_[x, -z, y], atol=1e-6)
    assert len(read(tmp_path / "scannet")) == len(read(tmp_path / "modelnet")) == 4


def test_gta5_to_cityscapes(tmp_path):
    ids = np.array([[7, 8, 33, 34, 0, 26]], np.uint8)
    for number in (1, 2):
        make(tmp_path, f"gta5/images/0000{number}.png", "gta5/labels/")
        label = Image.fromarray(ids).convert("P")
        label.save(tmp_path / f"gta5/labels/0000{number}.png")
    for split in ("train", "val", "test"):
        stem = f"{split}/bonn/bonn_{split}_000019"
        make(tmp_path, f"city/leftImg8bit/{stem}_leftImg8bit.png", f"city/gtFine/{stem}_gtFine_color.png")
        Image.fromarray(ids).save(tmp_path / f"city/gtFine/{stem}_gtFine_labelIds.png")
    places = {name: tmp_path / name for name in ("gta5", "city")}
    for found in (roles(tmp_path, labeled="gta5"), roles(None, labeled="gta5", domains=places)):
        assert column(found.test, "name") == ["city/leftImg8bit/val/bonn/bonn_val_000019_leftImg8bit.png"]
        assert len(found.train.extras["classes"]) == 19
        for part in (found.train, found.test):
            mask = read_mask(column(part, "mask")[0], column(part, "mask_ids")[0])
            assert mask.tolist() == [[0, 1, 18, 255, 255, 13]]
    assert sizes(roles(tmp_path, labeled="city")) == [1, 1, 0, 2]


def test_svmlight(tmp_path):
    write(tmp_path / "my_books_train.svmlight", "# note\n+1 3:2 0:1 # why\r\n\n-1 qid:4 1:0.5\n1.0\n1 2:x\n")
    write(tmp_path / "my_books_test.svmlight", "1 9:1\n")
    index = read(tmp_path)
    assert (index.modality, index.domains, index.extras) == ("sparse", ["my_books"], {"width": 10})
    assert column(index, "label") == ["1", "1", "-1", "1", "1"]
    assert column(index, "split") == ["test"] + ["train"] * 4
    assert [each.tolist() for each in column(index, "indices")[:4]] == [[9], [0, 3], [1], []]
    assert column(index, "values")[1].tolist() == [1, 2]
    assert fatal(index) == ["my_books_train.svmlight:6"]


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public data sets are not here")
@pytest.mark.parametrize(
    ("name", "modality", "samples", "domains"),
    [
        ("pacs", "image", 9991, 4),
        ("amazon-reviews.csv", "text", 8000, 4),
        ("shapes", "points", 1015, 2),
        ("lidar", "points", 2000, 2),
        ("camvid", "segmentation", 701, 3),
        ("gta5-sample", "segmentation", 1, 1),
        ("heart.csv", "table", 920, 4),
    ],
)
def test_real_data(name, modality, samples, domains):
    index = read(SHARED / name)
    assert (index.modality, int(index.has_label.sum()), len(index.domains)) == (modality, samples, domains)
    assert not index.problems
