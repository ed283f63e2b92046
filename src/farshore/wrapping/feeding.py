"""Feeds samples to a model, and finds out how it takes them."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, PositiveFloat
from scipy.optimize import linear_sum_assignment

from farshore import settings as config
from farshore.console import log, progress
from farshore.data.index import Index
from farshore.data.items import cause
from farshore.errors import UsageError
from farshore.modalities.base import Modality
from farshore.wrapping.base import Answers, Feeding, ForeignModel
from farshore.wrapping.samples import arranged, handover
from farshore.wrapping.tables import unclean_rows

_TRIED, _COMPARED = 3, 128
_USUAL_SCALINGS = {
    "ImageNet's mean and deviation": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "the range from -1 to 1": ([0.5], [0.5]),
    "the range from 0 to 255": ([0.0], [1 / 255]),
}


def _numbers(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else str(value).split(",")


class WrapOptions(config.Options):
    """For a model that does not say how its inputs were prepared."""

    mean: Annotated[tuple[float, ...], BeforeValidator(_numbers)] = ()
    """Subtracted from pixels in [0, 1]: one value, or one for each channel."""
    std: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_numbers)] = ()
    """What they are then divided by."""
    rate: int | None = Field(None, ge=1000)
    """Of the sound that the model takes; by default that of most of the data."""
    clean: bool | None = None
    """Trim a table's cells, and read words such as `?` among numbers as missing; by default if the model needs it."""


def ask(model: ForeignModel, feeding: Feeding, modality: Modality, index: Index) -> Answers:
    """The model's answers for one batch, in order."""
    samples, parts, order = handover(modality.name).plain(modality, index, feeding), [], []
    for rows, batch in arranged(samples, feeding):
        try:
            parts.append(model.answer(batch))
        except (UsageError, MemoryError):
            raise
        except Exception as error:
            what = f"The model failed on {_described(batch)}: {type(error).__name__}: {cause(error)}."
            raise UsageError(f"{what} Check that it takes such inputs.") from error
        if parts[-1].values.shape[:1] != (len(rows),):
            shape = parts[-1].values.shape
            raise UsageError(f"For {len(rows)} samples the model gives the shape {shape}. It must answer for each.")
        order.append(rows)
    return Answers.joined(parts, np.concatenate(order))


def _described(batch: Any) -> str:
    if isinstance(batch, list):
        return f"a list of {type(batch[0]).__name__}"
    return f"a {type(batch).__name__} of the shape {batch.shape}"


def ask_all(model: ForeignModel, feeding: Feeding, modality: Modality, index: Index) -> Answers:
    size, parts = handover(modality.name).batch_size, []
    with progress("Asking the model", len(index)) as advance:
        for start in range(0, len(index), size):
            parts.append(ask(model, feeding, modality, index.take(slice(start, start + size))))
            advance(len(parts[-1].values))
    return Answers.joined(parts)


def find_feeding(model: ForeignModel, usual: Feeding, modality: Modality, index: Index) -> tuple[Feeding, Answers]:
    """The first of the model's ways that works, and the answers for a few samples. Else the likeliest way's error."""
    first, unclean = range(min(_TRIED, handover(modality.name).batch_size, len(index))), _unclean(index, usual)
    errors, few = [], index.take(sorted({*first, *unclean}))
    for feeding in [*model.feedings(usual), *(model.feedings(replace(usual, clean=True)) if unclean else ())]:
        try:
            return feeding, ask(model, feeding, modality, few)
        except UsageError as error:
            errors.append(error)
    raise errors[0]


def _unclean(index: Index, feeding: Feeding) -> list[int]:
    return unclean_rows(index, feeding.columns) if feeding.columns and not feeding.clean else []


def _right(model: ForeignModel, feeding: Feeding, modality: Modality, index: Index) -> np.ndarray:
    """Under the best pairing of answers and classes, since that may not be known yet."""
    truth = index.meta["label"].factorize()[0]
    values = ask_all(model, feeding, modality, index).values.reshape(len(index), -1)
    lone = values[:, 0] > np.median(values) if values.dtype.kind == "f" else values[:, 0]
    given = np.unique(values.argmax(1) if values.shape[1] > 1 else lone, return_inverse=True)[1]
    counts = np.zeros((truth.max() + 1, given.max() + 1))
    np.add.at(counts, (truth, given), 1)
    paired = np.zeros(counts.shape, bool)
    paired[linear_sum_assignment(counts, maximize=True)] = True
    return paired[truth, given]


def _clearly_better(right: np.ndarray, than: np.ndarray) -> bool:
    gained, lost = (right & ~than).sum(), (than & ~right).sum()
    return bool(gained - lost > 3 * np.sqrt(gained + lost))


def with_clean_cells(model: ForeignModel, feeding: Feeding, modality: Modality, index: Index) -> Feeding:
    """Cells stay as pandas reads them, unless the model tells the classes apart clearly better with clean ones."""
    if not _unclean(index, feeding):
        return feeding
    both = feeding, replace(feeding, clean=True)
    with suppress(UsageError):
        if modality.target.has_classes:
            written, clean = (_right(model, each, modality, index) for each in both)
            if _clearly_better(clean, written):
                log.warning(
                    "The model gets trimmed cells, with which it is right for %d of %d samples, against %d with the "
                    "cells as pandas reads them. To be sure, use --set wrap.clean=true or false.",
                    *(clean.sum(), len(index), written.sum()),
                )
                return both[1]
    log.warning(
        "Some cells have blanks around them, or are words such as '?' among numbers. The model gets them so, as from "
        "pandas. If it learned from trimmed cells and missing numbers, add --set wrap.clean=true."
    )
    return feeding


def with_pixel_scaling(model: ForeignModel, feeding: Feeding, modality: Modality, index: Index) -> Feeding:
    """Pixels stay in [0, 1], unless the model tells the classes apart clearly better under another usual scaling."""
    some = index.take(np.random.default_rng(0).permutation(len(index))[:_COMPARED])
    right = partial(_right, model, modality=modality, index=some)
    others = {
        name: replace(feeding, mean=mean, std=std)
        for name, (mean, std) in _USUAL_SCALINGS.items()
        if len(mean) == 1 or not feeding.grey
    }
    plain, found = right(feeding), {name: right(each) for name, each in others.items()}
    name = max(found, key=lambda name: found[name].sum())
    if not _clearly_better(found[name], plain):
        log.info("The model gets pixels from 0 to 1. For another scaling, use --set wrap.mean=... and wrap.std=...")
        return feeding
    log.warning(
        "The model does not say how its pixels are scaled. It gets %s, under which it is right for %d of %d samples, "
        "against %d from 0 to 1. To be sure, use --set wrap.mean=... and wrap.std=...",
        *(name, found[name].sum(), len(some), plain.sum()),
    )
    return others[name]
