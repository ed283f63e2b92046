"""The models that `auto` tries, and the made-up shifts that it judges them under."""

from farshore.modalities.image.shifts import changed, noisy, other_light, out_of_focus
from farshore.modalities.portfolio import Candidate, Shift

_SMALL_NETWORK = {
    "method": "erm",
    "backbone": "resnet18.a1_in1k",
    "image_size": 64,
    "backbone_lr_scale": 0.2,
    "class_balance": 0.5,
    "segmentation.full_resolution": True,
    "segmentation.standardize": True,
    "segmentation.strong": 1,
    "segmentation.scale": 2,
}
_DINOV2 = {"method": "erm", "backbone": "facebook/dinov2-small", "batch_size": 4}
_EITHER_CONTRAST = {"segmentation.invert": 0.25}
"""Under a half, so that the sign of contrast still decides where nothing else tells two classes apart."""
CANDIDATES: tuple[Candidate, ...] = (
    Candidate("either-contrast", _SMALL_NETWORK | _EITHER_CONTRAST, steps=(600, 20_000), best_after=0.7),
    Candidate("dinov2", _DINOV2 | _EITHER_CONTRAST, cost=1.5, steps=(400, 20_000), best_after=0.7),
    Candidate("small-network", _SMALL_NETWORK, "thorough"),
)
SHIFTS: dict[str, Shift] = {"light": changed(other_light), "blur": changed(out_of_focus), "noise": changed(noisy)}
