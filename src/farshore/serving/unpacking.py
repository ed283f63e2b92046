"""How large an uploaded file would become, found out before a reader unpacks it.

A file is known by its first bytes, as the readers know it. One that cannot be measured is left to them, since they say
better what is wrong with it.
"""

import re
import warnings
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from PIL import Image

from farshore.data.parts import TABLES, suffix
from farshore.errors import UsageError
from farshore.serving.limits import MAX_SAMPLES, TooLarge, check_cells, check_samples

_FILES_OF_FULL_SIZE = 16
"""All files of a request may unpack to this many times the limit of one."""
_XML_COST = 4
"""A workbook's XML takes at least this many times its size once it is parsed."""
_BEST_DEFLATE_RATIO = 1032
_WORKBOOK_CELL = re.compile(rb'(?:[<:]c r="(?=[^<>/]*>)|mergeCell ref="\w+:)([A-Z]{1,3})(\d{1,9})"')
"""The place of a cell that is not empty, or of the last of some merged cells."""


@dataclass(frozen=True)
class Size:
    bytes: float = 0
    rows: int = 0
    cells: int = 0


class Budget:
    """What the files of one request may still unpack to."""

    def __init__(self, megabytes: float) -> None:
        self._limit, self._left, self._rows = megabytes * 1e6, _FILES_OF_FULL_SIZE * megabytes * 1e6, 0

    def admit(self, path: str, rows_are_samples: bool = False) -> None:
        """Refuse a file that is too large once unpacked, or that takes its content from other files."""
        size = _measure(Path(path), self._limit)
        self._left, self._rows = self._left - size.bytes, self._rows + size.rows * rows_are_samples
        check_samples(self._rows)
        check_cells(size.cells)
        if size.bytes > self._limit:
            what = f"{path} unpacks past the limit of {self._limit / 1e6:g} MB."
            raise TooLarge(f"{what} Send it in parts, or serve with a larger --max-body.")
        if self._left < 0:
            raise TooLarge("The files together unpack past the limit. Send them in several requests.")


def _measure(path: Path, limit: float) -> Size:
    """Counting may stop once `limit` bytes are passed."""
    if h5py.is_hdf5(path):  # Its mark need not stand first, and it is never let in unchecked.
        return _hdf5(path)
    with path.open("rb") as file:
        head = file.read(132)
    formats: dict[bytes, Callable[[Path], Size]] = {
        rb"PAR1": lambda path: _parquet(path, limit),
        rb"PK\x03\x04": lambda path: _archive(path, limit),
        rb"II[*+]\x00|MM\x00[*+]": _tiff,
        rb".{128}DICM": _dicom,
        rb"LASF": _laser_scan,
        rb"\x1a\x45\xdf\xa3": lambda path: _container(path, "matroska"),
        rb"....ftyp(?!avi|hei|mif)": lambda path: _container(path, "mp4"),
    }
    known = [measure for start, measure in formats.items() if re.match(start, head, re.DOTALL)]
    for measure in known or ([_text_table] if suffix(path.name) in TABLES else [_image, _sound]):
        try:
            return measure(path)
        except UsageError:
            raise
        except Exception:  # Each library has errors of its own for a file that is damaged or of another kind.
            continue
    return Size()


def _parquet(path: Path, limit: float) -> Size:
    """A repeated string is stored once, so the metadata does not bound the size of strings. They are counted."""
    metadata = pq.read_metadata(path)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    widths = {column.path: max(column.length, 8) for column in metadata.schema}
    size = sum(max(each.total_uncompressed_size, each.num_values * widths[each.path_in_schema]) for each in chunks)
    cells = sum(each.num_values for each in chunks)
    check_cells(cells)
    strings = [each for each in chunks if each.physical_type == "BYTE_ARRAY"]
    if strings and size <= limit:
        names = sorted({each.path_in_schema for each in strings})
        # Arrow reads no dictionary from a delta encoding. There a value is at most as large as its chunk.
        deltas = [each for each in strings if any(name.startswith("DELTA") for name in each.encodings)]
        rows = min(MAX_SAMPLES, int(limit // max((each.total_uncompressed_size for each in deltas), default=1)))
        coded = sorted(set(names) - {each.path_in_schema for each in deltas})
        size -= sum(each.total_uncompressed_size for each in strings)
        with pq.ParquetFile(path, read_dictionary=coded) as file:
            for name in names:
                for batch in file.iter_batches(max(rows, 1), columns=[name]):
                    if (size := size + sum(map(_decoded_bytes, batch.columns))) > limit:
                        return Size(size)
    return Size(size, metadata.num_rows, cells)


def _decoded_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_decoded_bytes, array.flatten()))
    return _decoded_bytes(array.values) if pa.types.is_nested(array.type) else array.nbytes


def _archive(path: Path, limit: float) -> Size:
    """An npz file or a workbook. `zipfile` never reads past an entry's declared size."""
    with zipfile.ZipFile(path) as archive:
        size = sum(each.file_size * (_XML_COST if ".xml" in each.filename else 1) for each in archive.infolist())
        pages = [name for name in archive.namelist() if "worksheets/" in name] if size <= limit else []
        shapes = [_page_shape(archive.read(name)) for name in pages]
    rows, columns = max(shapes, key=np.prod, default=(0, 0))
    return Size(size, _fewest_rows(rows), rows * columns)


def _page_shape(xml: bytes) -> tuple[int, int]:
    """How far the filled and the merged cells reach."""
    rows, letters = 0, {b""}
    for found in _WORKBOOK_CELL.finditer(xml):
        rows = max(rows, int(found[2]))
        letters.add(found[1])
    return rows, max(sum((code - 64) * 26**place for place, code in enumerate(each[::-1])) for each in letters)


def _text_table(path: Path) -> Size:
    """Readers fill short rows up to the width of the header, or to all keys of JSON."""
    text = path.read_bytes().replace(b"\0", b"")
    size = len(text)
    if suffix(path.name) in (".jsonl", ".ndjson"):
        width = len({found[1] for found in re.finditer(rb'[{,]\s*"([^"]{0,200})"\s*:', text)})
    else:
        text = re.sub(rb'"[^"]*"', b"", text, count=10 * MAX_SAMPLES)  # A cell in quotes may span lines.
        header = re.split(rb"[\r\n]", text.lstrip(), maxsplit=1)[0]
        width = 1 + max(map(header.count, b",;\t|"))
    lines = max(text.count(b"\n"), text.count(b"\r"))
    return Size(size, _fewest_rows(lines), lines * width)


def _fewest_rows(lines: int) -> int:
    """Titles and empty lines are no rows, so a table near the limit is left to its reader, which counts exactly."""
    return lines if lines > 2 * MAX_SAMPLES else lines // 2


def _image(path: Path) -> Size:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            return Size(4 * image.width * image.height)
    except Image.DecompressionBombError:
        return Size(np.inf)


def _tiff(path: Path) -> Size:
    import tifffile

    with tifffile.TiffFile(path, is_ome=False, is_mmstack=False, is_ndtiff=False) as file:
        page: Any = file.pages.first
        return Size(max(sum(each.nbytes for each in file.series), 4 * page.imagelength * page.imagewidth))


def _dicom(path: Path) -> Size:
    import pydicom

    if pydicom.filereader.read_file_meta_info(path).TransferSyntaxUID.is_deflated:  # Even its header is packed.
        return Size(_BEST_DEFLATE_RATIO * path.stat().st_size)
    header = pydicom.dcmread(path, stop_before_pixels=True)
    return Size(4 * header.Rows * header.Columns * header.SamplesPerPixel * int(header.get("NumberOfFrames") or 1))


def _laser_scan(path: Path) -> Size:
    import laspy

    with laspy.open(path) as file:
        return Size(file.header.point_count * file.header.point_format.size)


def _hdf5(path: Path) -> Size:
    """Such a file can also take its content from other files, in three ways."""
    with h5py.File(path, "r", locking=False) as file:
        links: dict[str, Any] = {}
        file.visititems_links(links.__setitem__)
        items = [file.get(name) for name, link in links.items() if isinstance(link, h5py.HardLink)]
        arrays = [item for item in items if isinstance(item, h5py.Dataset)]
        linked = any(isinstance(link, h5py.ExternalLink) for link in links.values())
        if linked or any(array.external or array.is_virtual for array in arrays):
            raise UsageError(f"{path} links to other files, and the server opens no path. Save the data inside it.")
        return Size(sum(array.nbytes for array in arrays))


def _sound(path: Path) -> Size:
    """As a WAV file of 16 bits."""
    import soundfile

    header = soundfile.info(str(path))
    return Size(2 * header.frames * header.channels)


def _container(path: Path, format_name: str) -> Size:
    """Browsers write no duration into a recording's header, so the packets are added up, undecoded."""
    import av

    with path.open("rb") as file, av.open(file, "r", format=format_name) as container:
        stream = container.streams.audio[0]
        ticks = sum(packet.duration or 0 for packet in container.demux(stream))
        seconds = max(ticks * float(stream.time_base or 0), (container.duration or 0) / av.time_base)
        return Size(2 * seconds * stream.rate * stream.channels)
