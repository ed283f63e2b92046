"""The models that farshore chooses by itself, each at one commit, so that a change on the hub changes no result."""

from typing import NamedTuple


class Pin(NamedTuple):
    revision: str
    licence: str
    """As the model's card names it at that commit."""


PINS = {
    "facebook/dinov2-small": Pin("ed25f3a31f01632728cabb09d1542f84ab7b0056", "apache-2.0"),
    "facebook/dinov2-base": Pin("f9e44c814b77203eaa57a6bdbbd535f21ede1415", "apache-2.0"),
    "google/siglip2-base-patch16-224": Pin("75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2", "apache-2.0"),
    "timm/resnet18.a1_in1k": Pin("491b427b45c94c7fb0e78b5474cc919aff584bbf", "apache-2.0"),
    "timm/resnet18.tv_in1k": Pin("bbd144b3e5565108aad885f145491d11bc6ce807", "bsd-3-clause"),
    "openai/whisper-tiny": Pin("169d4a4341b33bc18d8881c4b69c2e104e1cc0af", "apache-2.0"),
    "openai/whisper-base": Pin("e37978b90ca9030d5170a5c07aadb050351a65bb", "apache-2.0"),
    "intfloat/e5-small-v2": Pin("ffb93f3bd4047442299a41ebb6fa998a38507c52", "mit"),
    "sentence-transformers/all-mpnet-base-v2": Pin("e8c3b32edf5434bc2275fc9bab85f82640a19130", "apache-2.0"),
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": Pin(
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42", "apache-2.0"
    ),
}
