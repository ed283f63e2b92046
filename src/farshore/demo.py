"""The demo: scikit-learn's digits, dealt into domains with synthetic shifts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from farshore.api import compare
from farshore.console import log
from farshore.errors import UsageError
from farshore.files import atomic
from farshore.run import load
from farshore.study.execute import Study
from farshore.study.folder import StudyFolder

_SIDE = 16
_Look = Callable[[np.ndarray, np.random.Generator], np.ndarray]
ABOUT = (
    "Digits from scikit-learn (Alpaydin and Kaynak, 1998). The shifts between the domains are synthetic: "
    "each domain's digits were recoloured and distorted in a way of its own."
)


def _paint(ink: np.ndarray, colour: np.ndarray, paper: np.ndarray) -> np.ndarray:
    return ink[..., None] * colour + (1 - ink[..., None]) * paper


def _slant(ink: np.ndarray, shear: float) -> np.ndarray:
    matrix = (1, shear, -shear * _SIDE / 2, 0, 1, 0)
    return np.asarray(Image.fromarray(ink).transform((_SIDE, _SIDE), Image.Transform.AFFINE, matrix, 2))


def _clean(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _paint(ink, random.uniform(0.85, 1, 3), random.uniform(0, 0.1, 3))


def _tinted(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _paint(_slant(ink, random.uniform(0, 0.25)), random.uniform(0.6, 1, 3), random.uniform(0, 0.35, 3))


def _grainy(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _clean(_slant(ink, random.uniform(0.1, 0.3)), random) + random.normal(0, 0.2, (_SIDE, _SIDE, 3))


def _worn(ink: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return _tinted(_slant(ink, 0.15), random) + random.normal(0, 0.15, (_SIDE, _SIDE, 3))


LOOKS: dict[str, _Look] = {"clean": _clean, "tinted": _tinted, "grainy": _grainy, "worn": _worn}


def write_digits(folder: Path) -> None:
    """Each digit goes to one domain only."""
    from sklearn.datasets import load_digits

    digits, random = load_digits(), np.random.default_rng(0)
    for place, row in enumerate(random.permutation(len(digits.target))):
        domain = list(LOOKS)[place % len(LOOKS)]
        small = Image.fromarray((digits.images[row] / 16).astype(np.float32))
        ink = np.asarray(small.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR))
        pixels = (LOOKS[domain](ink, random).clip(0, 1) * 255).astype(np.uint8)
        with atomic(folder / domain / str(digits.target[row]) / f"{row}.png", sync=False) as temporary:
            Image.fromarray(pixels).save(temporary, "PNG")


def run_demo(out: Path) -> Study:
    """Train on the clean digits, with the tinted and grainy ones unlabeled, and test on the worn ones."""
    if StudyFolder(out).contents() and not all((out / "data" / domain).is_dir() for domain in LOOKS):
        raise UsageError(f"--out {out} holds other work than an earlier demo. Choose another folder.")
    log.info("Drawing digits into %s.", out / "data")
    write_digits(out / "data")
    return compare(
        out / "data",
        tasks=["clean:worn:tinted,grainy"],
        protocol="single-labeled",
        methods="erm,mad,dsbf",
        seeds=3,
        backbone="convnet",
        image_size=_SIDE,
        epochs=10,
        batch_size=32,
        keep="previews",
        set={
            "image.flip": False,
            "image.crop_area": 0.8,
            "dsbf.bottleneck": 64,
            "dsbf.epochs": 4,
            "dsbf.lr_scale": 0.3,
            "dsbf.labeled_weight": 0,  # These two give the paper's form.
            "dsbf.share": 1,
        },
        out=out,
        overwrite=True,
    )


def audit_demo(study: Study, out: Path) -> tuple[Path, dict[str, Any]]:
    """The study's first run, which is of `erm`, and its audit at the domains that it has no labels of."""
    run = out / study.metrics["runs"][0]["path"]
    return run, load(run).audit(out / "data", out=out / "audit")
