"""What users must hear about how their masks are read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from farshore.errors import listing
from farshore.modalities.image.images import is_turned
from farshore.modalities.segmentation.legend import Legend
from farshore.modalities.segmentation.mask_files import MaskFile, total_pixels

_STRAY_SHARE = 1e-4


def spell(value: int, coloured: bool) -> str:
    return f"#{value:06x}" if coloured else str(value)


def shares(files: Sequence[MaskFile], legend: Legend, names: Sequence[str]) -> str:
    """Each value with its share of the pixels, and what it is read as."""
    pixels: Counter[tuple[int, int | None]] = Counter()
    for file in files:
        numbers = legend.numbers(file.pixels, names)
        pixels.update({(value, numbers.get(value)): count for value, count in file.pixels.items()})
    parts = []
    for (value, number), count in pixels.most_common():
        spelled, meaning = spell(value, legend.coloured), "ignored" if number is None else legend.classes[number]
        parts.append(f"{spelled}{f' ({meaning})' * (meaning != spelled)} {100 * count / pixels.total():.3g}%")
    return listing(parts, 24)


def mask_warnings(files: Sequence[MaskFile], sources: Sequence[Any], legend: Legend, names: Sequence[str]) -> list[str]:
    """`sources` are the masks' images."""

    def some(chosen: list[MaskFile], what: str) -> list[str]:
        return [f"{len(chosen):,} of {len(files):,} masks, such as {chosen[0].path}, {what}"] if chosen else []

    reread = [file for file in files if any(value != meant for value, meant in legend.read_as(file.pixels).items())]
    other = 256 - legend.foreground
    alike = [file for file in reread if file.pixels.keys() <= {0, other}]
    rounded = [file for file in reread if not file.pixels.keys() <= {0, other}]
    odd = sorted(total_pixels(rounded).keys() - {0, 255})
    colours = {value: colour for file in reversed(files) for value, colour in file.palette.items()}
    return [
        *some(
            alike,
            f"mark objects with {other}, where labeled masks use {legend.foreground}. Both are read as the same "
            "class. If 255 marks pixels without a label, train with --set segmentation.ignore=255.",
        ),
        *some(
            rounded,
            f"hold values between 0 and 255 ({listing(odd, 5)}), as JPEG, smoothing or a slip leaves them. They are "
            "thresholded at 128. If those values are classes, train on PNG masks with --set segmentation.ignore=none.",
        ),
        *some(
            [file for file in files if file.jpeg and not legend.foreground],
            "are JPEG files, which change values near edges. Save them as PNG.",
        ),
        *some(
            [file for file, source in zip(files, sources, strict=True) if not file.turned and is_turned(source)],
            "have no EXIF orientation tag, while their images are turned by one. If the masks were drawn on the "
            "stored pixels, they do not line up: give them the same tag, or remove it from the images.",
        ),
        *some(
            [file for file in files if not file.palette.items() <= colours.items()],
            "have another palette than the first. Their indices are read, not their colours. If the colours mark "
            "the classes, list them in a file: --set segmentation.colours=FILE.",
        ),
        *some([file for file in files if file.frames], "have several pages; only the first is read. Split them."),
        *_unscored(files, legend, names),
    ]


def _unscored(files: Sequence[MaskFile], legend: Legend, names: Sequence[str]) -> Iterator[str]:
    lost: Counter[int] = Counter()
    scored: Counter[int] = Counter()
    for file in files:
        numbers = legend.numbers(file.pixels, names)
        for value, count in file.pixels.items():
            (scored if value in numbers else lost)[numbers.get(value, value)] += count
    total = lost.total() + scored.total()
    void = 0 if legend.void is None else lost.pop(legend.void, 0)
    if lost:
        yield (
            f"{100 * lost.total() / total:.2g}% of the pixels have mask values that the model does not learn "
            f"({listing(spell(value, legend.coloured) for value in sorted(lost))}), and count in no score. "
            "If they mean classes that it knows, give them the values of the labeled masks."
        )
    # Values such as 0, 128 and 255 were chosen to be seen, so 255 is likely a class like the others.
    greys = not legend.listed and all(value == 0 or 32 <= value < 255 for value, _, _ in legend.entries)
    objects = scored.total() - max(scored.values(), default=0)
    if void and (2 * void > total or greys or void > 20 * objects):
        yield (
            f"{'Most pixels are ignored: ' * (2 * void > total)}{100 * void / total:.3g}% of the pixels have the mask "
            f"value {legend.void}, which is ignored in training and in scores. If it is a class, train with "
            "--set segmentation.ignore=none."
        )


def doubtful_classes(files: Sequence[MaskFile], legend: Legend) -> list[str]:
    """Listed classes that the labeled masks lack, and unlisted ones that a slip of the brush may have made."""
    pixels, found = total_pixels(files), []
    if unseen := listing(legend.classes[number] for number in legend.unseen):
        found.append(
            f"No labeled mask has {unseen}, so the model never predicts it and no score counts it. "
            "Add masks that have it, if it matters."
        )
    for value, name, _ in legend.entries if not (legend.listed or legend.coloured or legend.foreground) else ():
        having = [file.path for file in files if value in file.pixels]
        if len(having) == 1 and pixels[value] < _STRAY_SHARE * pixels.total():
            found.append(
                f"The class {name} has only {pixels[value]:,} pixels, all in {having[0]}, and weighs in the mIoU like "
                "any other. If it is a slip, mend that mask."
            )
    return found
