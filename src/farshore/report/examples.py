"""Single samples to look at: the most confident mistakes, and masks."""

from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from farshore.inference.masks import PALETTE
from farshore.report.subject import Subject, draw, in_turns, spread

_MISTAKES, _MASKS = 12, 4
_SEARCHED_LOGITS = 20_000_000
_MASK_SIDE, _CLOUD_SIDE = 420, 256
_MASK_PIXELS = 1_000_000
"""Once the images have this many pixels in all, no more are segmented."""


def collect_mistakes(subject: Subject) -> dict[str, Any] | None:
    model, by_domain, sampled = subject.predictor, [], False
    if model.target.dense or not model.target.has_classes:
        return None
    most = max(_SEARCHED_LOGITS // len(model.classes) // len(subject.shown), 1)
    for domain, each in subject.shown.items():
        rows = torch.from_numpy(spread(len(each.index), most))
        sampled |= len(rows) < len(each.index)
        best, predicted = model.answers(each.outputs[rows]).log().max(1)
        wrong = ((each.targets[rows] >= 0) & (each.targets[rows] != predicted)).nonzero()[:, 0]
        worst = wrong[best[wrong].topk(min(_MISTAKES, len(wrong))).indices]
        by_domain.append([(domain, int(rows[n]), int(predicted[n]), float(best[n].exp())) for n in worst])
    items = []
    for number, (domain, row, choice, confidence) in enumerate(in_turns(by_domain, _MISTAKES)):
        index = subject.shown[domain].index.take([row])
        item = {"domain": domain, "name": index.meta["name"].iloc[0], "truth": index.meta["label"].iloc[0]}
        item |= {"predicted": model.classes[choice], "confidence": confidence}
        if isinstance(preview := model.modality.preview(index)[0], str):
            item["text"] = preview
        else:
            picture = draw_cloud(preview) if isinstance(preview, np.ndarray) else preview
            item["image"] = subject.analysis.write_image(f"mistake-{number}", picture)
        items.append(item)
    return {"items": items, "sampled": sampled}


def draw_cloud(points: np.ndarray) -> Image.Image:
    """Seen from above at an angle, with z up; nearer points are darker."""
    turn, tilt = np.radians([35, 20])
    x, y, z = (points[:, :3] - points[:, :3].mean(0)).T
    across, away = x * np.cos(turn) - y * np.sin(turn), x * np.sin(turn) + y * np.cos(turn)
    flat = np.stack([across, -z * np.cos(tilt) - away * np.sin(tilt)], 1)
    flat -= (flat.max(0) + flat.min(0)) / 2
    flat = (0.5 + 0.45 * flat / (np.abs(flat).max() or 1)) * 2 * _CLOUD_SIDE
    depth = (away - away.min()) / (np.ptp(away) or 1)
    image = Image.new("RGB", (2 * _CLOUD_SIDE, 2 * _CLOUD_SIDE), "white")
    pen = ImageDraw.Draw(image)
    for n in np.argsort(-depth):
        colour = (int(10 + 140 * depth[n]), int(60 + 140 * depth[n]), int(120 + 115 * depth[n]))
        pen.circle(flat[n].tolist(), 4, colour)
    return image.reduce(2)


def collect_masks(subject: Subject) -> list[dict[str, Any]] | None:
    model, analysis = subject.model, subject.analysis
    if not model.target.dense:
        return None
    by_domain = [[(name, row) for row in draw(len(each.index), _MASKS)] for name, each in subject.shown.items()]
    items, pixels = [], 0
    for number, (domain, row) in enumerate(in_turns(by_domain, _MASKS)):
        index = subject.shown[domain].index.take([row])
        samples = model.reader.read(index)
        with torch.no_grad():
            predicted = model.reader.logits(model.net, samples)[0].max(0).indices
        masks = {"truth": model.modality.targets(index)[0], "predicted": predicted}
        image = Image.fromarray(samples[0].permute(1, 2, 0).numpy())
        image.thumbnail((_MASK_SIDE, _MASK_SIDE))
        pictures = {"image": image} | {kind: _coloured(mask, image.size) for kind, mask in masks.items()}
        present = {value for mask in masks.values() for value in mask[::2, ::2].unique().tolist() if value >= 0}
        item = {"domain": domain, "name": index.meta["name"].iloc[0], "classes": sorted(present)}
        items.append(item | {kind: analysis.write_image(f"{kind}-{number}", each) for kind, each in pictures.items()})
        if (pixels := pixels + predicted.numel()) > _MASK_PIXELS:
            break
    return items


def _coloured(mask: Tensor, size: tuple[int, int]) -> Image.Image:
    image = Image.fromarray(mask.long().masked_fill(mask < 0, 255).byte().cpu().numpy())
    image.putpalette((PALETTE * 255).astype(np.uint8).tobytes())
    return image.resize(size, Image.Resampling.NEAREST)
