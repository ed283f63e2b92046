"""A first layer that takes each image's own brightness, contrast and white balance away."""

from torch import Tensor

from farshore.models.vision import Normalize

_LEAST_DEVIATION = 0.01
"""Keeps the noise of a blank image from being magnified without bound."""


class Standardize(Normalize):
    """Gives each channel of each image a mean of 0 and a deviation of about 1."""

    def forward(self, x: Tensor) -> Tensor:
        centred = x - x.mean((2, 3), keepdim=True)
        return super().forward(centred * (centred.square().mean((2, 3), keepdim=True) + _LEAST_DEVIATION**2).rsqrt())
