"""What the values in mask files mean: decided once, on the labeled masks, and saved with the run."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from farshore.errors import UsageError, listing, unknown
from farshore.modalities.segmentation.mask_files import VOID, MaskFile, count_values, total_pixels
from farshore.settings import DataSettings

Ignore = int | Literal["auto", "none"]
_MOST_UNNAMED = 200
_SMOOTHED_VALUES = 8
"""Smoothing and JPEG leave at least this many values that are only found along edges."""
_BRIGHT = 128
_RESAVE = "Save them as PNG with one value for each class, and resize them only with nearest-neighbour sampling."


@dataclass(frozen=True)
class Legend:
    """The defaults read masks as runs that were stored without those fields did."""

    classes: list[str]
    entries: list[tuple[int, str, int]]
    """A value in the files, its name there, and its class number."""
    unseen: list[int]
    """Classes that are listed, but in no labeled mask. They keep their numbers and count in no score."""
    coloured: bool
    listed: bool
    """Whether values are line numbers of a class list, which another data set may order differently."""
    foreground: int = 0
    """For two classes, the value that marks objects: 1 or 255. Masks that use the other are read alike."""
    void: int | None = VOID
    """The value of pixels that have no label."""
    predicts_unseen: bool = True

    @classmethod
    def decide(
        cls,
        files: Sequence[MaskFile],
        names: Sequence[str],
        colours: Mapping[int, str],
        ignore: Ignore,
        settings: DataSettings,
    ) -> "Legend":
        """`names` is the data's class list."""
        found = {value: file.path for file in reversed(files) for value in file.pixels}
        void = VOID if ignore == "auto" else None if ignore == "none" else ignore
        foreground, listed = 0, False
        if colours:
            table, void = dict(colours), None
        elif _is_black_and_white(files, names, ignore):
            both = list(names) if len(names) == 2 else ["background", names[0] if names else "foreground"]
            table, foreground, void = {0: both[0], VOID: both[1]}, VOID, None
            found = dict.fromkeys(table, "")
        elif _are_grey_levels(found, names) and ignore in ("auto", "none"):
            table, void = dict(zip(sorted(found), names, strict=True)), None
        else:
            table, listed = _numbered(found, names, void), bool(names)
            foreground = int(ignore == "auto" and found.keys() == table.keys() == {0, 1})
        renamed = {value: settings.rename.get(name, name) for value, name in table.items()}
        wanted = [name for name in settings.classes if name != "shared"]
        for name in wanted:
            if name not in renamed.values():
                raise unknown("class", name, set(renamed.values()))
        classes = [name for name in dict.fromkeys(renamed.values()) if not wanted or name in wanted]
        entries = [(value, table[value], classes.index(name)) for value, name in renamed.items() if name in classes]
        seen = {number for value, _, number in entries if value in found}
        if len(seen) < 2:
            raise UsageError(
                f"The labeled masks hold fewer than two classes ({listing(classes[n] for n in seen) or 'none'}). "
                "A mask holds a class number or a listed colour for each pixel"
                + (f"; {void} is ignored, unless you --set segmentation.ignore=none." if void in found else ".")
            )
        unseen = [number for number in range(len(classes)) if number not in seen]
        return cls(classes, entries, unseen, bool(colours), listed, foreground, void)

    def read_as(self, present: Collection[int]) -> dict[int, int]:
        """For the values of one mask, the values of the labeled masks that they stand for."""
        top = max(present)
        # Beside objects of 1, 255 marks pixels without a label; in a smoothed mask, 1 is nearly background.
        marks_void = self.foreground == 1 and 1 in present and len(present) < _SMOOTHED_VALUES
        if self.foreground and top >= _BRIGHT and not marks_void:
            return {value: self.foreground * (value >= _BRIGHT) for value in present}
        return {value: self.foreground if self.foreground and value == top == 1 else value for value in present}

    def numbers(self, present: Collection[int], names: Sequence[str]) -> dict[int, int]:
        """The class number of each value of one mask that has one. `names` is its own data set's class list."""
        known = [entry for entry in self.entries if entry[2] not in self.unseen]
        table = {value: number for value, _, number in known}
        if self.listed and names:
            by_name = {name: number for _, name, number in known}
            table = {value: by_name[name] for value, name in enumerate(names) if name in by_name and value != self.void}
        return {value: table[meant] for value, meant in self.read_as(present).items() if meant in table}

    def targets(self, values: np.ndarray, names: Sequence[str], ignored: int) -> np.ndarray:
        """Class numbers, with `ignored` for every other value."""
        present = list(count_values(values))
        table, kind = self.numbers(present, names), np.int8 if len(self.classes) <= 128 else np.int16
        if values.dtype == np.uint8:
            return np.array([table.get(value, ignored) for value in range(256)], kind)[values]
        return np.array([table.get(value, ignored) for value in present], kind)[np.searchsorted(present, values)]


def _is_black_and_white(files: Sequence[MaskFile], names: Sequence[str], ignore: Ignore) -> bool:
    """Whether the masks mean two classes, 0 and 255, whatever smoothing, JPEG or a slip added to them."""
    pixels = total_pixels(files)
    edges = pixels.keys() - {value for file in files for value in file.solid}
    jpeg = next((file for file in files if file.jpeg), None)
    smoothed = len(edges) >= max(_SMOOTHED_VALUES, len(pixels) / 2) and max(edges - {VOID}) >= max(_BRIGHT, len(names))
    if jpeg or smoothed:
        grey = sum(count for value, count in pixels.items() if abs(value - 128) < 80)
        grey_at_edges = 2 * grey < pixels.total() and sum(file.grey_area for file in files) <= 0.05 * grey
        two_tone = grey_at_edges and min(pixels) < _BRIGHT <= max(pixels) <= VOID
        if two_tone and len(names) <= 2 and ignore in ("auto", "none"):
            return True
        worst = jpeg or max(files, key=lambda file: len(file.pixels))
        raise UsageError(
            f"The masks, such as {worst.path}, hold {len(pixels):,} different values, as smoothed or JPEG masks do, "
            f"and are not plain black and white. {_RESAVE}"
        )
    others = pixels.keys() - {0, VOID}
    if len(names) > 2 or not (pixels[0] and pixels[VOID]) or ignore not in ("auto", *(["none"] * (not others))):
        return False
    odd = [file for file in files if others & file.pixels.keys()]
    return (
        min(others, default=VOID) >= 240
        or (len(odd) <= max(1, len(files) / 5) and sum(pixels[value] for value in others) < 0.1 * pixels[VOID])
        or (others == {1} and not any(VOID in file.pixels for file in odd))
    )


def _are_grey_levels(found: Collection[int], names: Sequence[str]) -> bool:
    """Whether the class list names values such as 0, 128 and 255 in order, and not by their line numbers."""
    return VOID in found and len(names) == len(found) > 2 and max(set(found) - {VOID}) >= len(names)


def _numbered(found: Mapping[int, str], names: Sequence[str], void: int | None) -> dict[int, str]:
    values = sorted(value for value in found if value != void)
    if not names:
        if len(values) > _MOST_UNNAMED:
            raise UsageError(
                f"The masks hold {len(values):,} different values, as smoothed or JPEG masks do. "
                "Save them as PNG with one value for each class, or list that many classes in classes.txt."
            )
        return {value: str(value) for value in values if value >= 0}
    if values and values[-1] >= len(names):
        raise UsageError(
            f"The mask {found[values[-1]]} holds the value {values[-1]}, but the class list ends at {len(names) - 1}. "
            f"Add a line for each value from 0 to classes.txt, or ignore it: --set segmentation.ignore={values[-1]}."
        )
    return {value: name for value, name in enumerate(names) if value != void}
