"""Tiny data sets and tiny "pretrained" backbones of each data type, made from a seed with no download."""

from pathlib import Path

from farshore.data.registry import layout_of
from farshore.errors import UsageError
from farshore.modalities.toy import CLASSES, DOMAINS, Toy

__all__ = ["CLASSES", "DOMAINS", "toy", "write_backbone", "write_data"]


def toy(modality: str) -> Toy:
    return layout_of(modality).toy()


def write_data(modality: str, folder: Path) -> Path:
    """Write a data set with the domains of `DOMAINS`, and return what to give as DATA."""
    folder.mkdir(parents=True, exist_ok=True)
    return toy(modality).write_data(folder)


def write_backbone(modality: str, folder: Path) -> Path:
    """Write a Hugging Face folder with random weights."""
    if (write := toy(modality).write_backbone) is None:
        raise UsageError(f"{modality} data has no pretrained toy backbone. Use its default backbone.")
    return write(folder)
