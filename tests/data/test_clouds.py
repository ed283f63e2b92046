import laspy
import numpy as np
import pandas as pd
import pytest
from data_files import read, write
from pypcd4 import Encoding, PointCloud

from farshore.errors import UsageError
from farshore.modalities.points.clouds import read_cloud

POINTS = np.array([[0, 0.25, 0], [1.5, 0, 3], [0, 3, -6]])
CENTRED = POINTS - POINTS.mean(axis=0)
FRAME = pd.DataFrame(POINTS, columns=list("xyz"))


@pytest.mark.parametrize("seed", range(40))
def test_a_header_says_which_columns_are_x_y_and_z(tmp_path, seed):
    random = np.random.default_rng(seed)
    spelling = random.choice(["{}", "{}", "pos_{}", "{} [m]", "{}(mm)"])
    frame = FRAME.rename(columns=lambda axis: spelling.format(axis.upper() if seed % 2 else axis))
    frame = frame.assign(**{"id": [7, 8, 9], "nx": 0.5, **({"kind": ["tree", "car", "tree"]} if seed % 3 else {})})
    separator = random.choice([",", ";", "\t", " "] if " " not in spelling else [",", ";", "\t"])
    decimal = "," if separator != "," and random.random() < 0.5 else "."
    text = frame[random.permutation(frame.columns)].to_csv(
        sep=separator, decimal=decimal, index=False, lineterminator="\r\n"
    )
    path = write(tmp_path / "a.xyz", random.choice(["", "# ", "//", "Scan 12\n\n"]) + text)
    np.testing.assert_allclose(read_cloud(path), CENTRED, atol=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.set_axis(list("abc"), axis=1).to_csv(index_label="ID"),
        '"x" "y" "z"\n"1" 0 0.25 0\n"2" 1.5 0 3\n"3" 0 3 -6\n',
        "x y z\n0 0.25 0 9\n1.5 0 3 9\n0 3 -6 9\n",
        "# columns: x y z\n0 0.25 0\n1.5 0 3\n0 3 -6\n",
        'id,x,y,z,note\n,m,m,m,\n1,0,0.25,0,"a, b; c"\n2,1.5,0,3,\n3,0,3,-6,\n',
        "Northing,Easting,Elevation\n0.25,0,0\n0,1.5,3\n,,\n3,0,-6\n",
    ],
)
def test_row_numbers_and_other_headers(tmp_path, text):
    np.testing.assert_allclose(read_cloud(write(tmp_path / "a.txt", text)), CENTRED, atol=1e-6)


@pytest.mark.parametrize("cell", ["n/k", "about 2"])
def test_a_bad_cell_in_the_first_row_is_not_taken_for_a_title(tmp_path, cell):
    with pytest.raises(UsageError, match="is no number"):
        read_cloud(write(tmp_path / "a.xyz", f"id,x,y,z\n1,{cell},0,0\n2,1,1,1\n"))


def test_arrays_and_frames_by_name(tmp_path):
    np.savez(tmp_path / "a.npz", intensity=[1, 2, 3], **FRAME[list("zyx")])
    for source in (tmp_path / "a.npz", FRAME.reset_index(), FRAME.to_records()):
        np.testing.assert_allclose(read_cloud(source), CENTRED, atol=1e-6)


@pytest.mark.parametrize("encoding", [Encoding.ASCII, Encoding.BINARY, Encoding.BINARY_COMPRESSED])
def test_pcd(tmp_path, encoding):
    rows = np.c_[np.ones(300), np.tile(POINTS, (100, 1))]
    PointCloud.from_points(rows, ("intensity", *"xyz"), [np.float32] * 4).save(tmp_path / "a.pcd", encoding)
    np.testing.assert_allclose(read_cloud(tmp_path / "a.pcd")[:3], CENTRED, atol=1e-6)
    content = (tmp_path / "a.pcd").read_bytes()
    for count, cause in ((b"400", "Cannot read"), (b"99999999999", "past the limit")):
        (tmp_path / "a.pcd").write_bytes(content.replace(b" 300\n", b" " + count + b"\n"))
        with pytest.raises(UsageError, match=cause):
            read_cloud(tmp_path / "a.pcd")


def test_laz(tmp_path):
    cloud = laspy.LasData(laspy.LasHeader(point_format=0))
    cloud.x, cloud.y, cloud.z = POINTS.T
    (tmp_path / "a").mkdir()
    cloud.write(tmp_path / "a/1.laz")
    (source,) = read(tmp_path).inputs["source"]
    np.testing.assert_allclose(read_cloud(source), CENTRED, atol=1e-6)


def test_arrays_in_order_of_time_stay_clouds_with_a_warning(tmp_path):
    random = np.random.default_rng(0)
    for name in ("a/walk", "a/run", "b/walk", "b/run"):
        noise = random.normal(size=(200, 3))
        wave = np.sin(np.arange(200)[:, None] / [3, 5, 9]) + 0.3 * noise
        for kind, rows in {
            "waves": wave,
            "jitter": np.diff(noise, axis=0),
            "sorted": noise[noise[:, 0].argsort()],
        }.items():
            (tmp_path / kind / name).mkdir(parents=True)
            np.save(tmp_path / kind / name / "1.npy", rows)
    index = read(tmp_path / "waves")
    assert read(tmp_path / "jitter").problems == index.problems
    (problem,) = index.problems
    assert index.modality == "points" and "--modality series" in problem.fix
    assert not read(tmp_path / "waves", modality="points").problems and not read(tmp_path / "sorted").problems
