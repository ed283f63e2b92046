"""Single samples to look at: the most confident mistakes, the largest errors, and masks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from torch import Tensor

from farshore.inference.evaluation import Evaluation
from farshore.inference.masks import PALETTE
from farshore.predictors import Predictor
from farshore.report.answers import answers_and_truth, has_tags, is_one_number
from farshore.report.inputs import ReportInputs, evenly_spaced, interleave, shuffled_rows
from farshore.targets.multilabel import NO_TAG

_MISTAKES, _MASKS = 12, 4
_SEARCHED_OUTPUTS = 20_000_000
_MASK_SIDE, _CLOUD_SIDE = 420, 256
_MASK_PIXELS = 1_000_000
"""Once the images have this many pixels in all, no more are segmented."""
Found = tuple[int, dict[str, Any]]
"""A sample's row, and what the model said of it."""


def collect_mistakes(source: ReportInputs) -> dict[str, Any] | None:
    target = source.predictor.target
    if target.has_classes and not target.dense:
        return _worst(source, _wrong_classes)
    return _worst(source, _wrong_tags) if has_tags(target) else None


def collect_errors(source: ReportInputs) -> dict[str, Any] | None:
    return _worst(source, _large_errors) if is_one_number(source.predictor.target) else None


def _wrong_classes(model: Predictor, evaluation: Evaluation, rows: np.ndarray) -> Iterator[Found]:
    answers = model.answers(evaluation.outputs[rows])
    predicted = model.target.decisions(answers, model.calibration)
    confidences = answers.gather(1, predicted[:, None])[:, 0]
    wrong = model.target.has_value(targets := evaluation.targets[rows]) & (targets != predicted)
    for n in _largest((confidences * wrong).numpy()):
        yield rows[n], {"predicted": model.classes[predicted[n]], "confidence": float(confidences[n])}


def _wrong_tags(model: Predictor, evaluation: Evaluation, rows: np.ndarray) -> Iterator[Found]:
    """By each sample's most confident wrong tag, be it added or missed."""
    answers, truth = answers_and_truth(model, evaluation, rows)
    errors, names = np.abs(answers - truth), np.array(model.classes, object)
    for n in _largest(errors.max(1) - 0.5):
        predicted = ";".join(names[answers[n] > 0.5]) or NO_TAG
        yield rows[n], {"predicted": predicted, "confidence": float(errors[n].max()), "tag": names[errors[n].argmax()]}


def _large_errors(model: Predictor, evaluation: Evaluation, rows: np.ndarray) -> Iterator[Found]:
    predicted, true = (each[:, 0] for each in answers_and_truth(model, evaluation, rows))
    for n in _largest(errors := np.abs(predicted - true)):
        yield rows[n], {"truth": float(true[n]), "predicted": float(predicted[n]), "error": float(errors[n])}


def _largest(values: np.ndarray) -> list[int]:
    """The positions of the largest positive ones."""
    return [n for n in np.argsort(-values, kind="stable")[:_MISTAKES].tolist() if values[n] > 0]


def _worst(
    source: ReportInputs, find: Callable[[Predictor, Evaluation, np.ndarray], Iterator[Found]]
) -> dict[str, Any]:
    """What `find` gives in each domain in turn, with previews."""
    source.require_samples()
    model, items = source.predictor, []
    most = max(_SEARCHED_OUTPUTS // len(model.classes) // len(source.example_domains), 1)
    by_domain = [
        [(domain, *found) for found in find(model, each, evenly_spaced(len(each.index), most))]
        for domain, each in source.example_domains.items()
    ]
    for number, (domain, row, answer) in enumerate(interleave(by_domain, _MISTAKES)):
        index = source.example_domains[domain].index.take([row])
        item = {"domain": domain, "name": index.meta["name"].iloc[0], "truth": index.meta["label"].iloc[0]} | answer
        if isinstance(preview := model.modality.preview(index)[0], str):
            item["text"] = preview
        else:
            picture = draw_cloud(preview) if isinstance(preview, np.ndarray) else preview
            item["image"] = source.analysis.write_image(f"mistake-{number}", picture)
        items.append(item)
    return {
        "items": items,
        "sampled": any(min(len(each.index), most) < each.samples for each in source.example_domains.values()),
    }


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


def collect_masks(source: ReportInputs) -> list[dict[str, Any]] | None:
    model, analysis = source.predictor, source.analysis
    if not model.target.dense:
        return None
    source.require_samples()
    by_domain = [
        [(name, row) for row in shuffled_rows(len(each.index), _MASKS)] for name, each in source.example_domains.items()
    ]
    items, pixels = [], 0
    for number, (domain, row) in enumerate(interleave(by_domain, _MASKS)):
        index = source.example_domains[domain].index.take([row])
        predicted = next(model.batches(index)).outputs[0].max(0).indices
        masks = {"truth": model.modality.targets(index)[0], "predicted": predicted}
        image = Image.fromarray(model.modality.decode(index)[0].permute(1, 2, 0).numpy())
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
