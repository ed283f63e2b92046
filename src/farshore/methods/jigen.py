import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.errors import UsageError
from farshore.methods import Batch, Context, Forward, Method, Needs, register
from farshore.nn.jigsaw import gray_tiles, orders, shuffle_tiles
from farshore.nn.tensors import send


@register
class JiGen(Method):
    """A second head learns to tell how the 3x3 tiles of an image were shuffled, which teaches the layout of objects."""

    name = "jigen"
    needs = Needs(traits=frozenset({"pixels", "one-label"}), tunes=("all",), classes=False)
    when = "Images of objects whose parts keep their places from one domain to the next."
    citation = "Carlucci et al. (2019), Domain Generalization by Solving Jigsaw Puzzles"
    departures = (
        "Puzzles are added to the batch in a fixed number and take no intact image's place. Tiles are not cropped "
        "or jittered one by one. The orders are chosen greedily by Hamming distance, not read from the authors' file."
    )

    class Options(Method.Options):
        weight: float = Field(0.7, gt=0)
        """The weight of the puzzle loss."""
        orders: int = Field(30, ge=1, le=1000)
        """The shuffled orders to tell apart."""
        intact: float = Field(0.9, ge=0.5, lt=1)
        """The share of a step's images that are not shuffled; only these have a class loss."""
        gray: float = Field(0.1, ge=0, le=1)
        """Each tile's chance of losing its colour."""

    def build(self, run: Context) -> None:
        if run.net.branched():
            raise UsageError("jigen's puzzles have no domain, and the network has a branch for each. Drop one method.")
        self.solver = nn.Linear(run.net.width, self.options.orders + 1)

    def view(self, batch: Batch, run: Context) -> Batch:
        batch.x = gray_tiles(batch.x, self.options.gray)
        count = max(1, round(len(batch.x) * (1 / self.options.intact - 1)))
        rows = send(torch.randperm(len(batch.x))[:count], run.device)
        self._answers = torch.randint(1, self.options.orders + 1, (count,))
        order = send(orders(self.options.orders)[self._answers], run.device)
        batch.also[self.name] = shuffle_tiles(batch.x[rows], order)
        return batch

    def extra_loss(self, out: Forward, run: Context) -> Tensor:
        logits = self.solver(torch.cat([out.encoded.features, out.also[self.name].features]))
        answers = send(F.pad(self._answers, (len(out.batch.x), 0)), run.device)
        loss = F.cross_entropy(logits, answers)
        run.log("puzzle", loss)
        return self.options.weight * loss
