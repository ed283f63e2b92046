"""Point clouds and meshes as centred points."""

import io
import math
import os
import re
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from farshore.data.encoding import read_text
from farshore.data.items import DatasetItem, as_array, cause, describe
from farshore.data.limits import MAX_CLOUD_BYTES, MAX_MESH_BYTES, MAX_POINTS
from farshore.errors import UsageError, require
from farshore.modalities.points.text_clouds import HEADER_LINES, axis_columns, read_lines

MESH_POINTS = 4096
"""How many points are drawn from the surface of a mesh."""
HDF5 = (".h5", ".hdf5")
_ARRAY_NAMES = ("points", "xyz", "data", "pos", "vertices", "coords")


def _check_size(points: int, size: int = 0, most_bytes: int = MAX_CLOUD_BYTES) -> None:
    if points > MAX_POINTS:
        raise ValueError(f"it is past the limit of {MAX_POINTS:,} points")
    if size > most_bytes:
        raise ValueError(f"it is past the limit of {most_bytes // 10**6} MB")


def _pick(names: list[str]) -> str:
    """The array of an archive that holds the points."""
    for name in _ARRAY_NAMES:
        if name in names:
            return name
    if len(names) != 1:
        raise ValueError(f"none of its arrays ({', '.join(names)}) is called 'points'")
    return names[0]


def _npy(file: IO[bytes]) -> np.ndarray:
    npy = np.lib.format
    header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = header(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are never loaded; save an array of numbers")
    _check_size(max(shape, default=0), math.prod(shape) * dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _npz(path: Path) -> np.ndarray:
    with zipfile.ZipFile(path) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]

        def read(name: str) -> np.ndarray:
            with archive.open(f"{name}.npy") as file:
                return _npy(file)

        if not set(names) & set(_ARRAY_NAMES) and (columns := axis_columns(names)):
            return np.column_stack([read(names[column]).ravel() for column in columns])
        return read(_pick(names))


def _hdf5(path: Path, row: int) -> np.ndarray:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        data = file[_pick(list(file))]
        shape = data.shape if row < 0 else data.shape[1:]
        _check_size(max(shape), math.prod(shape) * data.dtype.itemsize)
        return data[()] if row < 0 else data[row]


def _las(path: Path) -> np.ndarray:
    import laspy

    with laspy.open(path) as file:
        if file.header.are_points_compressed:
            require("lazrs", "clouds")
        count = file.header.point_count
        _check_size(count)
        chunks = [np.column_stack([chunk.x, chunk.y, chunk.z]) for chunk in file.chunk_iterator(1_000_000)]
    if sum(map(len, chunks)) < count:
        raise ValueError("the file is cut short")
    return np.concatenate(chunks) if chunks else np.empty((0, 3))


def _pcd(path: Path) -> np.ndarray:
    pypcd4 = require("pypcd4", "clouds")
    with path.open("rb") as file:
        counts = re.findall(rb"^(?:POINTS|WIDTH|HEIGHT)\s+(\d+)", file.read(4096), re.MULTILINE)
    _check_size(max(map(int, counts), default=0), path.stat().st_size)
    cloud = pypcd4.PointCloud.from_path(path)
    if len(points := np.atleast_1d(cloud.pc_data)) < cloud.metadata.points:
        raise ValueError("the file is cut short")
    return points


def _surface(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Points drawn evenly from triangles, the same on every call; the vertices where there is no surface."""
    corners = vertices[faces]
    corners = corners[np.isfinite(corners).all(axis=(1, 2))]
    edges = corners[:, 1:] - corners[:, :1]
    areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1)
    if not areas.sum() > 0:
        return vertices
    random = np.random.RandomState(0)
    chosen = random.choice(len(areas), MESH_POINTS, p=areas / areas.sum())
    weights = random.random_sample((MESH_POINTS, 2))
    weights = np.where(weights.sum(axis=1, keepdims=True) > 1, 1 - weights, weights)
    return corners[chosen, 0] + (weights[..., None] * edges[chosen]).sum(axis=1)


def _mesh_file(path: Path, kind: str) -> tuple[bytes, int, int]:
    """The content, and the numbers of vertices and faces that its header promises."""
    size = path.stat().st_size
    if kind == "ply":
        with path.open("rb") as file:
            head = file.read(4096)
        counts = {name: int(count) for name, count in re.findall(rb"element (\w+) (\d+)", head)}
        vertices, faces = counts.get(b"vertex", 0), counts.get(b"face", 0)
        _check_size(vertices, size, MAX_CLOUD_BYTES if b"format binary" in head and not faces else MAX_MESH_BYTES)
        return path.read_bytes(), vertices, faces
    _check_size(0, size, MAX_MESH_BYTES)
    content = read_text(path, MAX_MESH_BYTES, "latin-1").encode()  # Only comments and names go beyond ASCII.
    header = re.match(rb"\s*C?OFF\s*(\d+)\s+(\d+)", content)
    return content, int(header[1]) if header else 0, int(header[2]) if header else 0


def _mesh(path: Path, kind: str) -> np.ndarray:
    import trimesh

    content, vertex_count, face_count = _mesh_file(path, kind)
    scene = trimesh.load_scene(io.BytesIO(content), file_type=kind, process=False, skip_materials=True)
    vertices, faces = np.empty((0, 3)), np.empty((0, 3), int)
    for part in scene.geometry.values():
        if len(getattr(part, "faces", ())):
            faces = np.concatenate([faces, part.faces + len(vertices)])
        vertices = np.concatenate([vertices, part.vertices])
    if len(faces) < face_count or (not face_count and len(vertices) < vertex_count):
        raise ValueError("the file is cut short")
    return _surface(vertices, faces)


def _load(path: Path, row: int, encoding: str | None) -> np.ndarray:
    suffix = path.suffix.lower()
    if not path.stat().st_size:
        raise ValueError("the file is empty")
    if suffix == ".npy":
        with path.open("rb") as file:
            return _npy(file)
    if suffix == ".npz":
        return _npz(path)
    if suffix in HDF5:
        return _hdf5(path, row)
    if suffix == ".pcd":
        return _pcd(path)
    if suffix in (".las", ".laz"):
        return _las(path)
    if suffix in (".ply", ".off", ".obj"):
        return _mesh(path, suffix[1:])
    _check_size(0, path.stat().st_size)
    with path.open("rb") as file:
        _check_size(sum(block.count(b"\n") for block in iter(lambda: file.read(2**22), b"")) - HEADER_LINES)
    return read_lines(path, encoding)


def _coordinates(values: np.ndarray) -> np.ndarray:
    """The finite (P, 3) float64 coordinates of an array with any further columns."""
    if values.dtype.names:
        if not (columns := axis_columns(values.dtype.names)):
            raise ValueError("it has no fields x, y and z")
        values = np.column_stack([values[values.dtype.names[column]] for column in columns])
    if values.ndim == 3 and len(values) == 1:
        values = values[0]
    if values.ndim == 1:
        values = values[None] if 3 <= len(values) <= 16 else values
    elif values.ndim == 2 and len(values) == 3 and values.shape[1] > 16:
        values = values.T
    if values.ndim != 2 or values.shape[1] < 3 or values.dtype.kind not in "fiu":
        raise ValueError(f"it holds {values.dtype} of shape {values.shape}, not one row of x, y, z for each point")
    _check_size(len(values))
    points = values[:, :3].astype(np.float64)
    points = points[np.isfinite(points).all(axis=1)]
    if not len(points):
        raise ValueError("it holds no point with finite coordinates")
    return points


def read_cloud(source: Any, row: int = -1, turn: bool = False, encoding: str | None = None) -> np.ndarray:
    """(P, 3) float32 points around their mean, from a path, an array or a `DatasetItem`.

    `row` picks one cloud of an HDF5 file; `turn` maps (x, y, z) to (x, -z, y).
    """
    try:
        value = source.load() if isinstance(source, DatasetItem) else source
        if isinstance(value, pd.DataFrame) and (columns := axis_columns(list(map(str, value.columns)))):
            value = value.iloc[:, columns]
        is_file = isinstance(value, str | os.PathLike)
        points = _coordinates(_load(Path(value), int(row), encoding) if is_file else as_array(value))
        if max(points.max(), -points.min()) > 1e18:
            raise ValueError("its coordinates are too large to be real")
    except UsageError:
        raise
    except Exception as error:  # The parsers raise errors of many types on damaged files.
        raise UsageError(f"Cannot read {describe(source)}: {cause(error)}. Replace or remove it.") from None
    points -= points.mean(axis=0)
    if turn:
        points = points[:, [0, 2, 1]] * [1, -1, 1]
    return np.ascontiguousarray(points, dtype=np.float32)
