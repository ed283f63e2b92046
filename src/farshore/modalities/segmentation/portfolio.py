"""The models that `auto` tries, and the made-up shifts that it judges them under."""

from farshore.modalities.image.shifts import changed, noisy, other_light, out_of_focus
from farshore.modalities.portfolio import Candidate, Shift

CANDIDATES: tuple[Candidate, ...] = (
    Candidate(
        "small-network",
        {
            "method": "erm",
            "backbone": "resnet18.a1_in1k",
            "image_size": 64,
            "backbone_lr_scale": 0.2,
            "class_balance": 0.5,
            "segmentation.full_resolution": True,
            "segmentation.standardize": True,
            "segmentation.strong": 1,
            "segmentation.scale": 2,
        },
    ),
    Candidate("dinov2", {"method": "erm", "backbone": "facebook/dinov2-small"}),
)
SHIFTS: dict[str, Shift] = {"light": changed(other_light), "blur": changed(out_of_focus), "noise": changed(noisy)}
