"""The data of the runs in `papers_plan.py`: data sets as they are, thinned, or with a planted shortcut.

A shortcut is a cue that names a class. In the domain `planted`, a share of the samples, its strength, get the cue of
their own class, and the rest a random one. In the domain `broken`, all get a random one.
"""

import shutil
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
from common import link_sample
from PIL import Image

BALANCED = {"metric": "balanced-accuracy"}
DATA_SETS = {
    "pacs": ("pacs", {}),
    "amazon": ("amazon-features", {}),
    "gas": ("gas.parquet", BALANCED),
    "activity": ("activity.parquet", BALANCED | {"recording_column": "recording", "window": 128}),
    "emg": ("emg", BALANCED | {"modality": "series", "group_regex": r"(.*/take\d+)_"}),
}
_WINDOW, _HERTZ = 64, 50


def _halves_and_cues(labels: list[str], strength: float, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A random half of the samples is planted. Returns each sample's domain and the number of its cue."""
    random = np.random.default_rng(seed)
    classes, own = np.unique(labels, return_inverse=True)
    planted = random.permutation(len(own)) < len(own) / 2
    agrees = planted & (random.random(len(own)) < strength)
    return np.where(planted, "planted", "broken"), np.where(agrees, own, random.integers(len(classes), size=len(own)))


def _by_domain(domains: np.ndarray, samples: list, labels: list[str]) -> dict[str, list]:
    return {
        str(name): [(samples[row], labels[row]) for row in np.flatnonzero(domains == name)]
        for name in np.unique(domains)
    }


@cache
def _digits(root: Path) -> tuple[np.ndarray, list[str]]:
    paths = sorted((root / "digits" / "mnist").glob("*/*"))
    inks = [np.asarray(Image.open(path).convert("L").resize((16, 16))) for path in paths]
    return np.stack(inks), [path.parent.name for path in paths]


def coloured_digits(root: Path, strength: float, seed: int) -> tuple[object, dict]:
    """MNIST, with the ink in one of ten colours."""
    inks, labels = _digits(root)
    domains, cues = _halves_and_cues(labels, strength, seed)
    colours = np.array(matplotlib.colormaps["tab10"].colors)[cues]
    images = [Image.fromarray(each) for each in (inks[..., None] * colours[:, None, None]).astype(np.uint8)]
    return _by_domain(domains, images, labels), {}


def marked_reviews(root: Path, strength: float, seed: int) -> tuple[object, dict]:
    """The start of each review of a kitchen product, followed by one of two words."""
    reviews = pd.read_csv(root / "amazon-reviews.csv").query("domain == 'kitchen'")
    reviews = reviews.assign(text=reviews["text"].str[:400]).drop_duplicates("text")
    domains, cues = _halves_and_cues(list(reviews["label"]), strength, seed)
    return reviews.assign(domain=domains, text=reviews["text"] + np.array([" walrus", " zebra"])[cues]), {}


@cache
def _accelerations(root: Path) -> tuple[np.ndarray, list[str]]:
    """Three windows of each recording, as far apart as it allows."""
    windows, labels = [], []
    for _, recording in pd.read_parquet(root / "activity.parquet").groupby(["domain", "recording"], observed=True):
        values = recording[["acc_x", "acc_y", "acc_z"]].to_numpy(np.float32)
        if len(values) >= 3 * _WINDOW:
            windows += [
                values[start : start + _WINDOW] for start in np.linspace(0, len(values) - _WINDOW, 3, dtype=int)
            ]
            labels += [recording["label"].iloc[0]] * 3
    return np.stack(windows), labels


def humming_signals(root: Path, strength: float, seed: int) -> tuple[object, dict]:
    """A phone's accelerations, with a tone of 0.2 g at one of six frequencies from 6 to 21 Hz."""
    windows, labels = _accelerations(root)
    domains, cues = _halves_and_cues(labels, strength, seed)
    phases = np.random.default_rng([seed, 1]).random((len(cues), 1))
    tones = 0.2 * np.sin(2 * np.pi * ((6 + 3 * cues[:, None]) * np.arange(_WINDOW) / _HERTZ + phases))
    return _by_domain(domains, list(windows + tones[..., None].astype(np.float32)), labels), {"modality": "series"}


SHORTCUTS = {"colour": coloured_digits, "word": marked_reviews, "tone": humming_signals}


def find(name: str, seed: int, root: Path, scratch: Path) -> tuple[object, dict]:
    """DATA and the settings that read it. `colour=0.8` is a shortcut with its strength, `pacs/2` every second file."""
    if "=" in name:
        kind, strength = name.split("=")
        return SHORTCUTS[kind](root, float(strength), seed)
    name, _, every = name.partition("/")
    path, reading = DATA_SETS[name]
    if not every:
        return root / path, reading
    if not (thinned := scratch / f"{name}-{every}").exists():  # Made aside, so that a stop leaves no half of it.
        shutil.rmtree(partial := scratch / "partial", ignore_errors=True)
        link_sample(root / path, partial, int(every)).rename(thinned)
    return thinned, reading
