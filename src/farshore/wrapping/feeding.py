"""Feeds samples to a model, and finds out how it takes them."""

from dataclasses import replace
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

_TRIED, _COMPARED = 3, 128
_USUAL_SCALINGS = {
    "ImageNet's mean and deviation": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "the range from -1 to 1": ([0.5], [0.5]),
    "the range from 0 to 255": ([0.0], [1 / 255]),
}


def _numbers(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else str(value).split(",")


class WrapOptions(config.Options):
    """For a model that takes arrays, and does not say how they were prepared."""

    mean: Annotated[tuple[float, ...], BeforeValidator(_numbers)] = ()
    """Subtracted from pixels in [0, 1]: one value, or one for each channel."""
    std: Annotated[tuple[PositiveFloat, ...], BeforeValidator(_numbers)] = ()
    """What they are then divided by."""
    rate: int | None = Field(None, ge=1000)
    """Of the sound that the model takes; by default that of most of the data."""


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
    errors, few = [], index.take(slice(min(_TRIED, handover(modality.name).batch_size)))
    for feeding in model.feedings(usual):
        try:
            return feeding, ask(model, feeding, modality, few)
        except UsageError as error:
            errors.append(error)
    raise errors[0]


def with_pixel_scaling(model: ForeignModel, feeding: Feeding, modality: Modality, index: Index) -> Feeding:
    """Pixels stay in [0, 1], unless the model tells the classes apart clearly better under another usual scaling."""
    some = index.take(np.random.default_rng(0).permutation(len(index))[:_COMPARED])
    truth = some.meta["label"].factorize()[0]

    def right(tried: Feeding) -> np.ndarray:
        """Under the best pairing of answers and classes, since that may not be known yet."""
        values = ask_all(model, tried, modality, some).values.reshape(len(some), -1)
        lone = values[:, 0] > np.median(values) if values.dtype.kind == "f" else values[:, 0]
        given = np.unique(values.argmax(1) if values.shape[1] > 1 else lone, return_inverse=True)[1]
        counts = np.zeros((truth.max() + 1, given.max() + 1))
        np.add.at(counts, (truth, given), 1)
        paired = np.zeros(counts.shape, bool)
        paired[linear_sum_assignment(counts, maximize=True)] = True
        return paired[truth, given]

    others = {
        name: replace(feeding, mean=mean, std=std)
        for name, (mean, std) in _USUAL_SCALINGS.items()
        if len(mean) == 1 or not feeding.grey
    }
    plain, found = right(feeding), {name: right(each) for name, each in others.items()}
    name = max(found, key=lambda name: found[name].sum())
    gained, lost = (found[name] & ~plain).sum(), (plain & ~found[name]).sum()
    if gained - lost <= 3 * np.sqrt(gained + lost):
        log.info("The model gets pixels from 0 to 1. For another scaling, use --set wrap.mean=... and wrap.std=...")
        return feeding
    log.warning(
        "The model does not say how its pixels are scaled. It gets %s, under which it is right for %d of %d samples, "
        "against %d from 0 to 1. To be sure, use --set wrap.mean=... and wrap.std=...",
        *(name, found[name].sum(), len(some), plain.sum()),
    )
    return others[name]
