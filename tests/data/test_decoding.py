import contextlib
import io
import struct
import zlib

import laspy
import numpy as np
import pytest
from data_files import write
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from farshore.data.yaml_file import read_yaml
from farshore.errors import UsageError
from farshore.modalities.image.images import read_image
from farshore.modalities.points.clouds import read_cloud
from farshore.modalities.segmentation.mask_files import read_mask

NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
POINTS = np.array([[0, 0, 0], [1.5, 0, 3], [0, 3, 6]])
CENTRED = POINTS - POINTS.mean(axis=0)


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "colour", "kind", "seen"),
    [
        ("L", 90, "PNG", (90, 90, 90)),
        ("1", 1, "TIFF", (255, 255, 255)),
        ("P", (200, 10, 10), "GIF", (200, 10, 10)),
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("RGBA", (0, 0, 0, 0), "PNG", (255, 255, 255)),
        ("LA", (0, 128), "PNG", (127, 127, 127)),
        ("RGB", (10, 200, 30), "WEBP", (10, 200, 30)),
        ("RGB", (10, 200, 30), "BMP", (10, 200, 30)),
    ],
)
def test_images_look_as_in_a_viewer(mode, colour, kind, seen):
    image = read_image(encoded(Image.new(mode, (8, 8), colour), kind))
    assert image.mode == "RGB"
    np.testing.assert_allclose(image.getpixel((4, 4)), seen, atol=3)


@pytest.mark.parametrize(("kind", "dtype"), [("PNG", np.uint16), ("TIFF", np.uint16), ("TIFF", np.float32)])
def test_deep_grey_is_scaled_to_its_range(kind, dtype):
    image = read_image(encoded(Image.fromarray(np.array([[1000, 2000, 4000]], dtype)), kind))
    assert np.asarray(image)[0, :, 0].tolist() == [0, 85, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_turns_an_image_once(kind):
    image, exif = Image.new("RGB", (32, 16)), Image.Exif()
    image.paste("white", (0, 0, 16, 16))
    exif[0x0112] = 6
    content = encoded(image, kind, exif=exif)
    for upright in (read_image(content), read_image(read_image(content)), read_image(Image.open(io.BytesIO(content)))):
        assert upright.size == (16, 32)
        assert upright.getpixel((8, 4))[0] > 200 > upright.getpixel((8, 28))[0]


def test_arrays_and_drafts():
    pixels = np.asarray(NOISE)
    for array in (pixels, pixels.transpose(2, 0, 1) / 255, pixels.astype(np.int64)):
        np.testing.assert_array_equal(read_image(array), pixels)
    assert read_image(encoded(NOISE, "JPEG"), draft=16).size == (16, 16)


def huge_png(side):
    content = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (encoded(NOISE, "JPEG")[:1500], "truncated"),
        (encoded(NOISE, "PNG")[:1500], "truncated"),
        (b"", "empty"),
        (b"<html>404</html>", "not an image"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS"),
        (b"\0\0\0\x18ftypheic" + bytes(20), "HEIC"),
        (huge_png(12_000), "past the limit"),
        (huge_png(60_000), "past the limit"),
    ],
    ids=range(8),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_unreadable_images_are_named(tmp_path, content, message):
    (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(UsageError, match=rf"bad\.jpg.*{message}"):
        read_image(tmp_path / "bad.jpg", draft=8)


def test_masks(tmp_path):
    indices = np.array([[0, 3, 255]], np.uint8)
    palette = Image.fromarray(indices).convert("P")
    palette.putpalette(np.random.default_rng(0).integers(0, 256, 768).tolist())
    grey = Image.fromarray(indices)
    for image in (palette, grey, grey.convert("RGB"), Image.fromarray(indices.astype(np.uint16))):
        image.save(tmp_path / "m.png")
        assert read_mask(tmp_path / "m.png").tolist() == [[0, 3, 255]]
    palette.convert("RGB").save(tmp_path / "m.png")
    assert read_mask(tmp_path / "m.png").shape == (1, 3, 3)


PLY = "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
ROWS = "0 0 0\n1.5 0 3\n0 3 6\n"
CLOUDS = {
    "a.xyz": "0 0 0 9 9 9\r\n1.5 0 3 9 9 9\r\nnan 1 1 9 9 9\r\n\r\n0 3 6 9 9 9\r\n",
    "a.txt": "\ufeff//X,Y,Z\n" + ROWS.replace(" ", ", "),
    "b.txt": "3\n" + ROWS.replace(" ", ";").replace(".", ","),
    "a.ply": PLY + "end_header\n" + ROWS,
    "a.obj": "".join(f"v {row}\n" for row in ROWS.splitlines()),
    "a.off": "OFF\n3 0 0\n" + ROWS,
}
MESHES = {
    "a.ply": PLY + "element face 1\nproperty list uchar int vertex_indices\nend_header\n0 0 0\n3 0 0\n0 3 0\n3 0 1 2\n",
    "a.obj": "mtllib gone.mtl\nv 0 0 0\nv 3 0 0\nv 0 3 0\nf 1 2 3\n",
    "a.off": "OFF3 1 0\n0 0 0\n3 0 0\n0 3 0\n3 0 1 2\n",
}


@pytest.mark.parametrize("name", CLOUDS)
def test_clouds_in_text(tmp_path, name):
    np.testing.assert_allclose(read_cloud(write(tmp_path / name, CLOUDS[name])), CENTRED)


def test_map_coordinates_keep_their_millimetres(tmp_path):
    far = POINTS / 500 + [500_000, 5_400_000, 100]
    np.save(tmp_path / "a.npy", np.c_[far, far])
    np.savez(tmp_path / "a.npz", colours=far * 0, points=far)
    header = laspy.LasHeader(point_format=0)
    header.offsets, header.scales = far[0], np.full(3, 0.001)
    las = laspy.LasData(header)
    las.x, las.y, las.z = far.T
    las.write(tmp_path / "a.las")
    for path in tmp_path.iterdir():
        cloud = read_cloud(path)
        assert cloud.dtype == np.float32
        np.testing.assert_allclose(cloud, CENTRED / 500, atol=1e-7)
    assert read_cloud(np.array([1, 2, 3])).tolist() == [[0, 0, 0]]


@pytest.mark.parametrize("name", MESHES)
def test_meshes_are_sampled_evenly_and_repeatably(tmp_path, name):
    cloud = read_cloud(write(tmp_path / name, MESHES[name]))
    np.testing.assert_array_equal(cloud, read_cloud(tmp_path / name))
    x, y, z = (cloud - cloud.min(axis=0)).T
    assert (x + y).max() < 3.01 and not z.any()
    assert (x + y < 1.5).mean() == pytest.approx(0.25, abs=0.03)


def test_unreadable_clouds_are_named(tmp_path):
    np.save(tmp_path / "object.npy", np.array([{}], object))
    np.savez(tmp_path / "object.npz", points=np.array([{}], object))
    np.save(tmp_path / "flat.npy", np.zeros((5, 2)))
    np.save(tmp_path / "nan.npy", np.full((5, 3), np.nan))
    with (tmp_path / "huge.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (10**9, 3)})
    write(tmp_path / "cut.ply", PLY + "end_header\n0 0 0\n")
    write(tmp_path / "cut.off", "OFF\n3 2 0\n0 0 0\n3 0 0\n0 3 0\n3 0 1 2\n")
    write(tmp_path / "empty.xyz", "")
    causes = {
        "object": "pickled",
        "flat": "shape",
        "nan": "finite",
        "huge": "limit",
        "cut": "cut short",
        "empty": "empty",
    }
    for path in tmp_path.iterdir():
        with pytest.raises(UsageError, match=f"{path.name}: .*{causes[path.stem]}"):
            read_cloud(path)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["JPEG", "PNG", "GIF", "BMP"]), st.integers(0, 200), st.binary(max_size=4))
def test_a_damaged_image_is_read_or_refused(kind, place, patch):
    content = encoded(NOISE.resize((8, 8)), kind)
    with contextlib.suppress(UsageError):
        assert read_image(content[:place] + patch + content[place + 2 :]).mode == "RGB"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_yaml_as_people_type_it(tmp_path, encoding):
    content = "---\r\nlabeled: [no, 010, 2024-01-01, Köln]\r\nlr: 1e-3\r\na: &a {x: true, y: }\r\nb: {<<: *a, x: 2}\r\n"
    assert read_yaml(write(tmp_path / "r.yaml", content, encoding)) == {
        "labeled": ["no", "010", "2024-01-01", "Köln"],
        "lr": 0.001,
        "a": {"x": True, "y": None},
        "b": {"x": 2, "y": None},
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3\n", "r.yaml:3 repeats the key 'a'"),
        ("a:\n\tb: 1\n", "not tabs"),
        ("- a\n", "one YAML mapping"),
        ("a: !!python/name:os.getcwd ''\n", "not valid YAML"),
        ("a: " + "[" * 5000, "nests deeper"),
        ("a: &a [*a]\n", "aliases"),
        ("a0: &a0 [1]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(9)), "aliases"),
        ("a: " + "x" * 300_000, "limit"),
    ],
    ids=range(8),
)
def test_bad_yaml(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        read_yaml(write(tmp_path / "r.yaml", content))
