"""First layers that take an image's own brightness, contrast and white balance away."""

from torch import Tensor
from torch.nn import functional as F

from farshore.models.vision import Normalize

_CELL, _CELLS = 8, 7


class StandardizeImage(Normalize):
    """Gives each channel of each image a mean of 0 and a deviation of about 1."""

    least_deviation = 0.01
    """Keeps the noise of a blank image from being magnified without bound."""

    def forward(self, x: Tensor) -> Tensor:
        centred = x - self.average(x)
        return super().forward(centred * (self.average(centred.square()) + self.least_deviation**2).rsqrt())

    def average(self, x: Tensor) -> Tensor:
        return x.mean((2, 3), keepdim=True)


class StandardizeLocally(StandardizeImage):
    """The same over a window of 56 pixels round each pixel, so that a training crop and a whole image read alike."""

    least_deviation = 0.004

    def average(self, x: Tensor) -> Tensor:
        cells = F.avg_pool2d(x, _CELL, ceil_mode=True, count_include_pad=False)
        windows = F.avg_pool2d(cells, _CELLS, stride=1, padding=_CELLS // 2, count_include_pad=False)
        return F.interpolate(windows, x.shape[2:], mode="bilinear")
