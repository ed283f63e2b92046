"""What stands in front of each data type's network in an exported graph, from the files in a run's `preprocess/`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from torch import nn

from farshore.data.clouds import read_cloud
from farshore.data.columns import MISSING as MISSING_WORDS
from farshore.data.images import read_image
from farshore.data.index import Index
from farshore.data.parts import build
from farshore.files import read_json
from farshore.inference.export import preprocessing
from farshore.inference.export.examples import image, points, segmentation, sparse, table, tokens, words
from farshore.modalities.table import MISSING
from farshore.modalities.text import CHARACTERS_PER_TOKEN, COUNTED_CHARACTERS, WORD

_CHECKED_SIDE = 256
Feeds = dict[str, np.ndarray]
Lookup = tuple[dict[Any, int], int]
"""The number of each key, and the number of any other."""


@dataclass(frozen=True)
class Input:
    name: str
    axes: tuple[str | int, ...]
    """After the batch axis: the name of a free size, or a fixed one."""
    meaning: str
    lookups: tuple[Lookup, ...] = ()
    """What the graph turns into numbers before the layer sees it: one for all cells, or one for each column."""


@dataclass(frozen=True)
class Front:
    layer: nn.Module
    """From the inputs to the network's own."""
    inputs: list[Input]
    example: ModuleType
    about: dict[str, Any]
    """What the example needs to know."""
    feeds: Callable[[Index], Feeds]
    """Samples as one batch, by way of the example."""
    invent: Callable[[np.random.Generator, int, int], Any]
    """The `Index.inputs` of so many made-up samples, whose free sizes follow from the last number."""
    trim: Callable[[Index], Index] = lambda index: index
    """Cuts real samples to what can share one call of the graph."""
    beside: dict[str, Path] = field(default_factory=dict)
    """Files to copy, by the suffix that they get."""

    def generated(self, modality: str, count: int, size: int) -> Index:
        inputs = self.invent(np.random.default_rng(size), count, size)
        return build(modality, inputs, "generated", name=[f"generated:{row}" for row in range(count)])


def _with_sources(index: Index, values: list[Any]) -> Index:
    return build(index.modality, {"source": values}, name=index.meta["name"])


def _pictures(generator: np.random.Generator, count: int, height: int, width: int) -> Any:
    """Blobs of colour under noise."""
    blobs = [Image.fromarray(each) for each in generator.integers(0, 200, (count, 3, 4, 3), np.uint8)]
    noise = generator.integers(0, 56, (count, height, width, 3), np.uint8)
    return {"source": np.stack([np.asarray(each.resize((width, height))) for each in blobs]) + noise}


def _image(modality: Any, _: Path) -> Front:
    about = {"side": (side := modality.size)}

    def trim(index: Index) -> Index:
        """Pillow shrinks some tall images along the other axis first, which moves pixels by a level."""
        images = [read_image(source, 2 * side) for source in index.inputs["source"]]
        square = side, side
        return _with_sources(
            index,
            [each.resize(square, Image.Resampling.BICUBIC) if each.height > each.width else each for each in images],
        )

    return Front(
        preprocessing.Pixels(side),
        [Input("images", ("height", "width", 3), f"RGB, 0 to 255. The graph resizes to {side} x {side} pixels.")],
        image,
        about,
        lambda index: image.prepare([np.asarray(read_image(each, 2 * side)) for each in index.inputs["source"]], about),
        lambda generator, count, size: _pictures(generator, count, max(side - 2 * size, 5), side + 5 * size),
        trim,
    )


def _segmentation(modality: Any, _: Path) -> Front:
    about = {"tile": modality.tile, "longest_side": modality.options.longest_side}
    most = min(about["tile"], about["longest_side"] or _CHECKED_SIDE, _CHECKED_SIDE)

    def trim(index: Index) -> Index:
        images = [np.asarray(read_image(source)) for source in index.inputs["source"]]
        height, width = (min(most, *(each.shape[axis] for each in images)) for axis in (0, 1))
        return _with_sources(index, [Image.fromarray(each[:height, :width]) for each in images])

    return Front(
        preprocessing.Pixels(None),
        [Input("images", ("height", "width", 3), "RGB, 0 to 255. The output has the same height and width.")],
        segmentation,
        about,
        lambda index: segmentation.prepare([np.asarray(each) for each in index.inputs["source"]], about),
        # Neither square nor whole patches: a trace would keep the shortcuts that models take for those.
        lambda generator, count, size: _pictures(generator, count, 61 + 6 * size, 75 + 8 * size),
        trim,
    )


def _texts(index: Index) -> list[str]:
    return index.inputs["text"].fillna("").tolist()


def _sentences(vocabulary: list[str]) -> Callable[[np.random.Generator, int, int], Any]:
    return lambda generator, count, size: {
        "text": [" ".join(generator.choice(vocabulary, 4 * size + row % 5)) for row in range(count)]
    }


def _text(modality: Any, folder: Path) -> Front:
    saved = read_json(folder / "text.json")
    if "terms" in saved:
        about = {"word": WORD, "characters": COUNTED_CHARACTERS}
        terms = ({term: number for number, term in enumerate(saved["terms"])}, len(saved["weights"]))
        meaning = "Each text's words and pairs of neighbouring words, in lower case, padded with empty strings."
        return Front(
            preprocessing.Bag(saved["weights"], modality.options.weighting == "raw"),
            [Input("terms", ("length",), meaning, (terms,))],
            words,
            about,
            lambda index: words.prepare(_texts(index), about),
            _sentences(saved["terms"]),
        )
    tokenizer = tokens.Tokenizer.from_file(str(folder / "tokenizer.json"))
    about = {"prefix": saved["prefix"], "characters": saved["limit"] * CHARACTERS_PER_TOKEN}
    return Front(
        preprocessing.Tokens(),
        [
            Input("input_ids", ("length",), f"Up to {saved['limit']} ids from the tokenizer beside this file."),
            Input("attention_mask", ("length",), "1 for a token, and 0 for the padding after a text."),
        ],
        tokens,
        about,
        lambda index: tokens.prepare(_texts(index), about, tokenizer),
        _sentences(sorted(tokenizer.get_vocab())),
        beside={".tokenizer.json": folder / "tokenizer.json"},
    )


def _sparse(modality: Any, folder: Path) -> Front:
    saved = read_json(folder / "sparse.json")
    features = saved["features"]
    lookup = ({feature: number for number, feature in enumerate(features)}, len(features))

    def feeds(index: Index) -> Feeds:
        rows = zip(index.inputs["indices"], index.inputs["values"], strict=True)
        return sparse.prepare([dict(zip(*row, strict=True)) for row in rows], {})

    def invent(generator: np.random.Generator, count: int, size: int) -> Any:
        indices = [np.unique([*generator.choice(features, 8 * size), features[-1] + 1]) for _ in range(count)]
        values = [generator.integers(1, 5, len(row)).astype(np.float32) for row in indices]
        return {"indices": [row.astype(np.int32) for row in indices], "values": values}

    inputs = [
        Input("indices", ("length",), "Feature numbers, as in the training files.", (lookup,)),
        Input("values", ("length",), "Their values. Padding has the value 0."),
    ]
    layer = preprocessing.Bag(saved["weights"], modality.options.weighting == "raw")
    return Front(layer, inputs, sparse, {}, feeds, invent)


def _table(modality: Any, folder: Path) -> Front:
    columns = read_json(folder / "table.json")["columns"]
    numeric, named = ([each for each in columns if bool(each["categories"]) == kind] for kind in (False, True))
    about = {"numbers": [each["name"] for each in numeric], "categories": [each["name"] for each in named]}
    missing = dict.fromkeys(map(table.category, MISSING_WORDS), int(MISSING))
    lookups = tuple(
        (missing | {name: code for code, name in enumerate(each["categories"])}, len(each["categories"]))
        for each in named
    )

    def feeds(index: Index) -> Feeds:
        cells = pd.DataFrame({column.name: cells for column, cells in modality.cells(index)})
        return table.prepare(cells.astype("str").fillna("").to_dict("records"), about)

    def invent(generator: np.random.Generator, count: int, _: int) -> Any:
        cells = {each["name"]: generator.normal(each["centre"], each["scale"], count) for each in numeric}
        cells |= {each["name"]: generator.choice([*each["categories"], "a new one"], count) for each in named}
        return pd.DataFrame(cells).mask(generator.random((count, len(cells))) < 0.15)

    inputs = [
        Input("numbers", (len(numeric),), "The columns listed in `preprocessing`, unscaled. NaN is missing."),
        Input("categories", (len(named),), "The columns listed in `preprocessing`, in lower case or empty.", lookups),
    ]
    layer = preprocessing.Cells(columns, modality.inputs)
    return Front(layer, [each for each in inputs if about[each.name]], table, about, feeds, invent)


def _points(modality: Any, folder: Path) -> Front:
    options = modality.options
    about = {"up": options.up, "align": options.align}

    def trim(index: Index) -> Index:
        sources = index.inputs.reindex(columns=["source", "row", "turn"]).fillna({"row": -1, "turn": 0})
        clouds = [read_cloud(*source) for source in sources.itertuples(index=False)]
        length = max(map(len, clouds))
        return _with_sources(index, [np.resize(cloud, (length, 3)) for cloud in clouds])

    def invent(generator: np.random.Generator, count: int, size: int) -> Any:
        clouds = generator.exponential(size=(count, 37 * size**2, 3)) * generator.uniform(0.1, 1, (count, 1, 3))
        return {"source": clouds * unit}

    unit = read_json(folder / "points.json")["unit"]
    measured = modality.decode(build("points", {"source": [np.eye(3)]}, name=[""])).shape[1]
    return Front(
        preprocessing.Cloud(measured, unit if options.keep_scale else None, modality.inputs),
        [Input("points", ("count", 3), "x, y, z with z up, in random order. The graph centres and scales them.")],
        points,
        about,
        lambda index: points.prepare([read_cloud(cloud) for cloud in index.inputs["source"]], about),
        invent,
        trim,
    )


FRONTS: dict[str, Callable[[Any, Path], Front]] = {
    "image": _image,
    "segmentation": _segmentation,
    "text": _text,
    "sparse": _sparse,
    "table": _table,
    "points": _points,
}
