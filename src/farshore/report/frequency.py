"""Scores on the low and the high frequencies of validation images (Qu et al., 2023, figure 4)."""

from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from farshore.console import progress
from farshore.features.reader import channels_last
from farshore.nn.tensors import stack
from farshore.report.inputs import FigureNotApplicable, ReportInputs, shuffled_rows, using_snapshot

_RADII, _PAPER_SIDE = (12, 16), 224
"""Radii shrink with images that are smaller than the paper's, down to a quarter."""
_SAMPLES = 200
_PARTS = ("low", "high")


def split_frequencies(x: Tensor, radius: float) -> tuple[Tensor, Tensor]:
    """Images (..., H, W) as what lies within `radius` cycles an image, and what lies beyond."""
    rows, columns = (torch.fft.fftfreq(side, 1 / side, device=x.device).round() for side in x.shape[-2:])
    inside, spectrum = rows[:, None] ** 2 + columns**2 <= radius**2, torch.fft.fft2(x)
    return torch.fft.ifft2(spectrum * inside).real, torch.fft.ifft2(spectrum * ~inside).real


def collect_frequency(source: ReportInputs) -> dict[str, Any] | None:
    model, analysis, index = source.model, source.analysis, source.validation.index
    if model.target.dense or "pixels" not in model.modality.traits:
        raise FigureNotApplicable("The frequency analysis is made only for images with one label each.")
    if not source.requested("frequency"):
        return None
    index = index.take(shuffled_rows(len(index), _SAMPLES))
    batches = stack(model.modality.decode(index)).split(model.modality.eval_batch_size)
    targets = stack(model.modality.targets(index))
    radii = [radius * min(max(batches[0].shape[-1] / _PAPER_SIDE, 0.25), 1) for radius in _RADII]
    snapshots = source.snapshots() if source.settings.curves else {}

    def score(inputs: list[Tensor], snapshot: Path | None) -> float:
        scores = model.target.scores()
        with using_snapshot(model, snapshot):
            scores.add(torch.cat([model.net(x) for x in inputs]), targets)
        return scores.score()

    lines = []
    with torch.no_grad(), progress("Filtering frequencies", 2 * len(radii)) as advance:
        for radius in radii:
            for number, part in enumerate(_PARTS):
                filtered = (split_frequencies(model.modality.inputs(batch), radius)[number] for batch in batches)
                inputs = [model.net.backbone.prefix(channels_last(x.to(model.device))) for x in filtered]
                scores = [score(inputs, path) for path in snapshots.values()]
                lines.append({"part": part, "radius": radius, "final": score(inputs, None), "scores": scores})
                advance(1)
    whole = model.modality.inputs(batches[0][:1])[0]
    low, high = split_frequencies(whole, radii[0])
    parts = {"whole": whole, "low": low, "high": high + 0.5} if source.shows_samples else {}
    images = {name: analysis.write_image(f"frequency-{name}", _picture(x)) for name, x in parts.items()}
    return {"steps": list(snapshots), "lines": lines, "samples": len(index), "images": images}


def _picture(x: Tensor) -> Image.Image:
    return Image.fromarray((x.clamp(0, 1) * 255).round().byte().permute(1, 2, 0).numpy())
