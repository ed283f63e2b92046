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
CANDIDATES: tuple[Candidate, ...] = (
    Candidate("small-network", _SMALL_NETWORK),
    Candidate("dinov2", {"method": "erm", "backbone": "facebook/dinov2-small"}),
    Candidate("either-contrast", _SMALL_NETWORK | {"segmentation.invert": 0.5}, "thorough"),
)
SHIFTS: dict[str, Shift] = {"light": changed(other_light), "blur": changed(out_of_focus), "noise": changed(noisy)}
