"""Extra views of the labeled batch. They keep its rows, and are marked so that Mixup can mix them alike."""

from collections.abc import Iterable

import torch
from torch import Tensor

from farshore.methods.context import Batch, Context, Forward
from farshore.models.network import Encoded
from farshore.nn.consistency import jensen_shannon

VIEW = "view:"


def add_views(batch: Batch, owner: str, views: Iterable[Tensor]) -> None:
    batch.also.update({f"{VIEW}{owner}:{number}": view for number, view in enumerate(views)})


def encoded_views(out: Forward, owner: str) -> list[Encoded]:
    return [encoded for name, encoded in out.also.items() if name.startswith(f"{VIEW}{owner}:")]


def disagreement(out: Forward, owner: str, run: Context) -> Tensor | None:
    """The Jensen-Shannon divergence between the predictions for the batch and for its views, if it has any."""
    views = encoded_views(out, owner)
    if not views:
        return None
    divergence = jensen_shannon(torch.stack([run.net.head(each.features) for each in (out.encoded, *views)]))
    run.log(f"{owner} consistency", divergence)
    return divergence
