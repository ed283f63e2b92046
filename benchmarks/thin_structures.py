"""Segmentation of curved lines a few pixels wide, trained on one made-up camera and tested on three others.

    python benchmarks/thin_structures.py --out runs/thin [--candidate NAME]

Camera `a` is labeled. Camera `b` is darker and tinted, and magnifies; `c` is pale and noisy, and stands further back;
`d` is like `b`, but dim and out of focus, so that the lines are faint.
The scenes are cracks in a speckled wall, or faint vessels in a round field of view. Spots as dark as the lines are
background, so a threshold on brightness does not find them.
"""

from dataclasses import dataclass
from pathlib import Path

import common
import numpy as np
import yaml
from PIL import Image, ImageDraw
from scipy import ndimage

OVERSAMPLING = 4


@dataclass(frozen=True)
class Camera:
    gain: tuple[float, float, float]
    offset: float
    scale: float
    blur: float
    noise: float
    contrast: float = 1.0
    """Multiplies that of the lines and spots."""


@dataclass(frozen=True)
class Scene:
    colour: tuple[float, float, float]
    contrast: tuple[float, float]
    """The least and the greatest share of light that a line takes away."""
    texture: float
    lines: int
    round: bool


CAMERAS = {
    "a": Camera((1.0, 1.0, 1.0), 0.0, 1.0, 0.4, 0.006),
    "b": Camera((0.6, 0.4, 0.45), 0.0, 1.7, 0.9, 0.005),
    "c": Camera((0.45, 0.6, 0.75), 0.35, 0.8, 0.4, 0.012),
    "d": Camera((0.4, 0.2, 0.25), 0.05, 1.8, 1.5, 0.006, 0.6),
}
SCENES = {
    "cracks": Scene((0.6, 0.58, 0.54), (0.2, 0.45), 0.07, 3, False),
    "vessels": Scene((0.75, 0.42, 0.22), (0.1, 0.25), 0.025, 5, True),
}


def smooth_noise(random: np.random.Generator, side: int, sigma: float) -> np.ndarray:
    noise = ndimage.gaussian_filter(random.normal(size=(side, side)), sigma)
    return noise / noise.std()


def coverage(points: np.ndarray, width: float, side: int) -> np.ndarray:
    """The share of each pixel that a line through `points` covers."""
    canvas = Image.new("L", (side * OVERSAMPLING,) * 2)
    ImageDraw.Draw(canvas).line((points * OVERSAMPLING).ravel().tolist(), 255, round(width * OVERSAMPLING), "curve")
    return np.asarray(canvas.reduce(OVERSAMPLING)) / 255


def photograph(random: np.random.Generator, scene: Scene, camera: Camera, side: int) -> tuple[np.ndarray, np.ndarray]:
    """An image and its mask of 0 and 255."""
    scale, mask = camera.scale, np.zeros((side, side), bool)
    light = 1 + scene.texture * sum(smooth_noise(random, side, sigma * scale) for sigma in (0.7, 2.5, 12))
    light *= 1 - camera.contrast * np.mean(scene.contrast) * (smooth_noise(random, side, 2 * scale) > 2.2)
    for _ in range(max(round(scene.lines * side / 128 / scale), 1)):
        heading = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.22, side // 3))
        path = np.cumsum(3 * np.stack([np.cos(heading), np.sin(heading)], 1), 0)
        line = coverage(
            path - path.mean(0) + random.uniform(0.15, 0.85, 2) * side, random.uniform(1, 2.5) * scale, side
        )
        light *= 1 - camera.contrast * random.uniform(*scene.contrast) * line
        mask |= line >= 0.5
    if scene.round:
        radius = np.hypot(*np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j])
        light *= (1 - 0.4 * radius**2) * (radius < 1.1)
        mask &= radius < 1.1
    image = ndimage.gaussian_filter(light, camera.blur)[..., None] * scene.colour * camera.gain + camera.offset
    image += random.normal(0, camera.noise, image.shape)
    return np.rint(image.clip(0, 1) * 255).astype(np.uint8), mask.astype(np.uint8) * 255


def write(folder: Path, scene: Scene, side: int, count: int) -> None:
    random = np.random.default_rng(0)
    for name, camera in CAMERAS.items():
        for number in range(count):
            for part, values in zip(("images", "masks"), photograph(random, scene, camera, side), strict=True):
                (folder / name / part).mkdir(parents=True, exist_ok=True)
                Image.fromarray(values).save(folder / name / part / f"{number}.png")


def main() -> None:
    parser = common.parser(__doc__, data=False)
    parser.add_argument("--out", type=Path, required=True, help="a folder for the data and the runs")
    parser.add_argument("--scene", choices=SCENES, action="append", help="by default both")
    parser.add_argument("--candidate", help="train only this one of auto's candidates")
    parser.add_argument("--side", type=int, default=112)
    parser.add_argument("--count", type=int, default=30, help="images from each camera")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="as `farshore train` takes it")
    arguments = parser.parse_args()
    import farshore
    from farshore.modalities.segmentation.portfolio import CANDIDATES

    settings = {key: yaml.safe_load(value) for key, _, value in (each.partition("=") for each in arguments.set)}
    if arguments.candidate:
        settings = {**{each.name: each.settings for each in CANDIDATES}[arguments.candidate], **settings}
    for name in arguments.scene or SCENES:
        data = arguments.out / name / "data"
        write(data, SCENES[name], arguments.side, arguments.count)
        run = farshore.train(data, labeled="a", out=data.with_name("run"), set=settings, overwrite=True, report=False)
        for camera, result in {"a": run.metrics["validation_details"], **run.metrics["test_details"]}.items():
            print(f"{name}, camera {camera}: {result['score']:.1%} mIoU; all background: {result['majority']:.1%}")


if __name__ == "__main__":
    main()
