"""Which of the data's classes each of a model's outputs stands for."""

import re
from collections.abc import Sequence
from shlex import quote

import numpy as np
from scipy.optimize import linear_sum_assignment

from farshore.console import log
from farshore.errors import UsageError, listing
from farshore.spelling import fold

_STANDARD_ERRORS = 2


def _key(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", fold(name)) if re.search(r"[^\W\d]", name) else fold(name)


def are_numbered(names: Sequence[str]) -> bool:
    """Whether names such as `0`, `p1` or `LABEL_2` say no more than their places."""
    return all(re.fullmatch(rf"\D*{place}", name) for place, name in enumerate(names))


def match_classes(
    outputs: Sequence[str], classes: Sequence[str], given: Sequence[str], agreement: np.ndarray, named: bool
) -> list[str]:
    """Each output's name in the run, spelled as the data spells it.

    Args:
        outputs: the model's names for its outputs.
        classes: the data's.
        given: `--classes`, which names the outputs in order.
        agreement: (classes, outputs), how many samples of each class got each answer.
        named: whether `outputs` are meant as names of classes.
    """
    spelled = {_key(name): name for name in classes}
    if given:
        if len(given) != len(outputs) or len(set(map(_key, given))) < len(given):
            raise UsageError(
                f"--classes names each of the model's {len(outputs)} outputs once, in order; it has {len(given)} names."
            )
        if set(map(_key, given)) != set(map(_key, outputs)) or are_numbered(outputs):
            return [spelled.get(_key(name), name) for name in given]
    keys = list(map(_key, outputs))
    if are_numbered(outputs) and not spelled.keys() & set(keys):
        keys = list(map(str, range(len(outputs))))
    if len(set(keys)) < len(keys):
        raise UsageError("Several of the model's classes have one name. Name its outputs, in order, with --classes.")
    matched = spelled.keys() & set(keys)
    complete = len(matched) == len(spelled) or (len(matched) == len(keys) and not are_numbered(outputs))
    if complete and len(matched) >= min(2, len(keys)):
        return [spelled.get(key, name) for key, name in zip(keys, outputs, strict=True)]
    if len(outputs) == len(classes) and (are_numbered(outputs) or not named):
        for order in _usual_orders(classes):
            if _is_confirmed(agreement[order]):
                names = [classes[place] for place in order]
                log.info("The model does not name its classes. Its answers fit the sorted order: %s.", listing(names))
                return names
    raise UsageError(_refusal(outputs, classes, agreement, named and not are_numbered(outputs)))


def _usual_orders(classes: Sequence[str]) -> list[list[int]]:
    """As scikit-learn and torchvision sort classes: as text, or as numbers."""
    places = range(len(classes))
    orders = [sorted(places, key=classes.__getitem__)]
    if all(re.fullmatch(r"-?\d+", name) for name in classes):
        orders.append(sorted(places, key=lambda place: int(classes[place])))
    return orders


def _is_confirmed(counts: np.ndarray) -> bool:
    """Whether the data speaks clearly against each swap of two outputs, by a sign test, and for no other order."""
    right = counts.diagonal()
    kept, swapped = right[:, None] + right, counts + counts.T
    clear = (kept - swapped >= _STANDARD_ERRORS * np.sqrt(kept + swapped)) & (kept > 0)
    best = counts[linear_sum_assignment(counts, maximize=True)].sum()
    return bool((clear | np.eye(len(counts), dtype=bool)).all() and right.sum() >= best)


def _refusal(outputs: Sequence[str], classes: Sequence[str], agreement: np.ndarray, named: bool) -> str:
    what = f"The model does not name its {len(outputs)} classes, and their order is ambiguous: the data has"
    if named:
        what = f"The model's classes are {listing(outputs)}, and do not match the data's:"
    fix = "Name the model's outputs, in their order, with --classes A,B" + ", or use --rename OLD=NEW" * named
    if len(outputs) != len(classes):
        return f"{what} {listing(classes)}. {fix}."
    best = ",".join(classes[place] for place in linear_sum_assignment(agreement.T, maximize=True)[1])
    return f"{what} {listing(classes)}. {fix}. The order that fits the data best is: --classes {quote(best)}"
