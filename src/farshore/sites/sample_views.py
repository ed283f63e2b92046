"""Samples as the labelling page shows them: whole, since a label may depend on any part of them."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from farshore.data.columns import as_text
from farshore.data.index import Index
from farshore.modalities.audio.clips import Clip, as_wav
from farshore.modalities.base import Modality
from farshore.modalities.image.reader import ImageReader
from farshore.modalities.series.recording import Recording
from farshore.sites.columns import HasColumns
from farshore.sites.previews import previews

View = dict[str, Any]
"""Has `row`, `text`, `recording`, `image` or `sound`, and perhaps a `remark`."""
_IMAGE_BYTES, _PLOTTED_VALUES = 150_000_000, 4_000_000
"""Of a whole page, which a browser must hold."""
_PREVIEW_SIDE, _LOSSLESS_PIXELS, _MOST_POINTS = 448, 512 * 512, 2000
_LEVEL, _PEAK = 0.1, 0.9


def views(modality: Modality, index: Index) -> list[View]:
    if isinstance(modality, HasColumns):
        cells = pd.DataFrame({name: as_text(each).array for name, each in index.inputs.items()})
        return [{"row": list(zip(map(str, cells.columns), row, strict=True))} for row in cells.to_numpy().tolist()]
    if "text" in index.inputs:
        return [{"text": text} for text in index.inputs["text"]]
    sources = list(index.inputs.get("source", [None] * len(index)))
    if isinstance(reader := getattr(modality, "reader", None), ImageReader):
        return [_image(reader.read(source), _IMAGE_BYTES // len(index)) for source in sources]
    if isinstance(sources[0], Recording):
        return _recordings(sources)
    return [
        ({"image": f"data:image/jpeg;base64,{preview['image']}"} if "image" in preview else preview)
        | (_sound(source) if isinstance(source, Clip) else {})
        for preview, source in zip(previews(modality, index, _PREVIEW_SIDE), sources, strict=True)
    ]


def _as_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _image(image: Image.Image, most_bytes: int) -> View:
    """At full size, unless the page would grow too large."""
    remark = f"{image.width:,} by {image.height:,} pixels. Click to zoom."
    shown, kind = image, "png" if image.width * image.height <= _LOSSLESS_PIXELS else "jpeg"
    while True:
        shown.save(file := io.BytesIO(), kind, quality=92)
        if file.tell() <= most_bytes:
            break
        if kind == "jpeg":
            factor = 0.9 * (most_bytes / file.tell()) ** 0.5
            shown = image.resize((max(int(shown.width * factor), 1), max(int(shown.height * factor), 1)))
        kind = "jpeg"
    if shown is not image:
        remark += f" It is shrunk to a width of {shown.width:,}; a smaller --count leaves it whole."
    return {"image": _as_url(f"image/{kind}", file.getvalue()), "remark": remark}


def _sound(clip: Clip) -> View:
    """At a usual loudness, as far as no more than a click is cut off."""
    wave = clip.read().astype(np.float64)
    if not (level := float(wave.std())):
        return {"sound": _as_url("audio/wav", as_wav(clip)), "remark": "It is silent."}
    wave -= wave.mean()
    gain = min(_LEVEL / level, _PEAK / (np.quantile(np.abs(wave), 0.999) or level))
    sound = as_wav(replace(clip, source=(gain * wave).astype(np.float32), start=0, frames=len(wave)))
    remark = f"{clip.seconds:.3g} seconds, played at {20 * np.log10(gain):+.0f} dB. Space plays it."
    return {"sound": _as_url("audio/wav", sound), "remark": remark}


def _recordings(recordings: list[Recording]) -> list[View]:
    points = int(np.clip(_PLOTTED_VALUES // sum(len(each.names) for each in recordings), 50, _MOST_POINTS))
    drawn = [
        [_channel(name, values, points) for name, values in zip(each.names, each.values.T, strict=True)]
        for each in recordings
    ]
    ranges = pd.DataFrame([(each["name"], *each["own"]) for channels in drawn for each in channels]).groupby(0)
    lows, highs = ranges[1].quantile(0.1), ranges[2].quantile(0.9)  # One wild sample must not flatten the others.
    for channel in (each for channels in drawn for each in channels):
        (low, high), name = channel["own"], channel["name"]
        channel["shared"] = [min(low, float(lows[name])), max(high, float(highs[name]))]
    return [
        {
            "recording": {
                "channels": channels,
                "duration": (len(each) - 1) * (each.step or 1),
                "axis": "time from its start, in the file's unit" if each.step else "readings from its start",
            }
        }
        for each, channels in zip(recordings, drawn, strict=True)
    ]


def _channel(name: str, readings: np.ndarray, points: int) -> dict[str, Any]:
    """A long one keeps the lowest and the highest reading of each stretch, so that no spike is lost."""
    values = np.where(np.isfinite(readings), readings, np.nan).astype(np.float64)
    known = values[~np.isnan(values)]
    if len(values) > points:
        starts = np.linspace(0, len(values), points // 2, endpoint=False).astype(int)
        values = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]).ravel()
    low, high = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
    values = values.round(3 - int(np.floor(np.log10(high - low)))) if high > low else values
    plotted = [None if value != value else value for value in values.tolist()]
    return {"name": name, "values": plotted, "mean": float(known.mean()) if len(known) else None, "own": [low, high]}
