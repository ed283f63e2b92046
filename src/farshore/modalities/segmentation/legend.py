"""What the values in mask files mean: decided once, on the labeled masks, and saved with the run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from farshore.console import log
from farshore.errors import UsageError, listing, unknown
from farshore.modalities.image.images import IGNORE as VOID
from farshore.modalities.image.images import read_image, read_mask
from farshore.nn.classifier import IGNORE
from farshore.settings import DataSettings

_MOST_UNNAMED = 200
_TABLE_HINT = "Give a file with a line `R G B name` for each class: --set segmentation.colours=FILE."


def read_colours(path: str) -> dict[int, str]:
    """From 0xRRGGBB to the class name."""
    try:
        lines = Path(path).expanduser().read_text(encoding="utf-8-sig").splitlines()
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the colour table {path}: {error}. {_TABLE_HINT}") from None
    table = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.startswith("#"):
            continue
        *channels, name = line.replace(",", " ").split(maxsplit=3)
        if len(channels) != 3 or not all(each.isdecimal() and int(each) < 256 for each in channels):
            raise UsageError(f"Line {number} of {path} is not a colour and a name. {_TABLE_HINT}")
        table[int.from_bytes(bytes(map(int, channels)))] = name.strip()
    if not table:
        raise UsageError(f"The colour table {path} is empty. {_TABLE_HINT}")
    return table


def read_values(path: str, ids: str, coloured: bool) -> np.ndarray:
    """(H, W) class numbers as the file has them, or colours as 0xRRGGBB."""
    if coloured:
        return np.asarray(read_image(path)) @ np.array([1 << 16, 1 << 8, 1], np.int32)
    mask = read_mask(path, ids)
    if mask.ndim == 3:
        raise UsageError(f"The mask {path} holds colours, not class numbers. {_TABLE_HINT}")
    return mask


def distinct(values: np.ndarray) -> list[int]:
    found = np.flatnonzero(np.bincount(values.ravel())) if values.dtype == np.uint8 else np.unique(values)
    return found.tolist()


@dataclass(frozen=True)
class Legend:
    classes: list[str]
    entries: list[tuple[int, str, int]]
    """A value in the files, its name there, and its class number."""
    unseen: list[int]
    """Classes that are listed, but in no labeled mask. They keep their numbers and count in no score."""
    coloured: bool
    listed: bool
    """Whether values are line numbers of a class list, which another data set may order differently."""

    @classmethod
    def decide(
        cls, found: Mapping[int, str], names: Sequence[str], colours: Mapping[int, str], settings: DataSettings
    ) -> "Legend":
        """`found` maps each value of the labeled masks to a file that has it; `names` is the data's class list."""
        binary = not colours and set(found) == {0, VOID} and len(names) <= 2
        table = dict(colours) if colours else _binary(names) if binary else _numbered(found, names)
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
                f"A mask holds a class number or a listed colour for each pixel; {VOID} is ignored."
            )
        if unseen := [number for number in range(len(classes)) if number not in seen]:
            log.warning("No labeled mask has %s, so no score counts it.", listing(classes[n] for n in unseen))
        if colours and (strays := [f"#{value:06x}" for value in found if value not in colours]):
            log.warning("Colours that are not in the table are ignored: %s.", listing(strays))
        return cls(classes, entries, unseen, bool(colours), bool(names) and not colours and not binary)

    def targets(self, values: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Class numbers, with `IGNORE` for every other value. `names` is the class list of the mask's own data set."""
        known = [entry for entry in self.entries if entry[2] not in self.unseen]
        table = {value: number for value, _, number in known}
        if self.listed and names:
            by_name = {name: number for _, name, number in known}
            table = {value: by_name[name] for value, name in enumerate(names) if name in by_name}
        kind = np.int8 if len(self.classes) <= 128 else np.int16
        if values.dtype == np.uint8:
            return np.array([table.get(value, IGNORE) for value in range(256)], kind)[values]
        present = np.unique(values)
        return np.array([table.get(value, IGNORE) for value in present.tolist()], kind)[present.searchsorted(values)]


def _binary(names: Sequence[str]) -> dict[int, str]:
    both = list(names) if len(names) == 2 else ["background", names[0] if names else "foreground"]
    log.info("The masks hold only 0 and %d, so these are two classes: %s and %s.", VOID, *both)
    return {0: both[0], VOID: both[1]}


def _numbered(found: Mapping[int, str], names: Sequence[str]) -> dict[int, str]:
    values = sorted(set(found) - {VOID})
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
            f"Add a line for each value from 0 to classes.txt, or use {VOID} for pixels to ignore."
        )
    return {value: name for value, name in enumerate(names) if value != VOID}
