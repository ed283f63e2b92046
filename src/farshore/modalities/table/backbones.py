"""The backbones that only tables have."""

from torch import Tensor, nn

from farshore.models.backbone import Backbone, Block, Readout


def identity(inputs: int) -> Backbone:
    return Backbone([Block(nn.Identity(), "flat", inputs)], Readout(), inputs)


class SelectingMlp(Backbone):
    """An MLP with a group lasso (Yuan and Lin 2006) on its first layer, which switches off inputs that tell nothing.

    Without it, a network learns the training rows by heart from their words and dates. `strengths` is (inputs,).
    """

    strengths: Tensor

    def __init__(self, mlp: Backbone, strengths: Tensor) -> None:
        super().__init__([mlp.block(number) for number in range(len(mlp.blocks))], mlp.readout, mlp.width)
        self.register_buffer("strengths", strengths, persistent=False)

    def penalty(self) -> Tensor:
        return (self.block(0).get_parameter("body.0.weight").norm(dim=0) * self.strengths).sum()
