"""The inputs of a graph. The members of an ensemble share those that mean the same."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from farshore.data.index import Index
from farshore.modalities.example import READABLE
from farshore.modalities.export_input import ExportInput, Feeds, Input
from farshore.predictors import Predictor
from farshore.storage.folder import RunFolder


@dataclass
class Group:
    """The members that read the same inputs."""

    front: ExportInput
    suffix: str
    """Of its inputs and files, where an earlier group has taken their names."""

    @property
    def names(self) -> set[str]:
        return {name + self.suffix for name in _names(self.front)}


class GraphInputs:
    def __init__(self, model: Predictor, folder: RunFolder) -> None:
        self.modality = model.modality.name
        self.fronts = [
            member.modality.export_input(folder.member(number).preprocess)
            for number, (_, member) in enumerate(model.members)
        ]
        self.judged = len(self.fronts) > 1 and all(front.readable for front in self.fronts)
        """Whether the graph takes `readable`, which says which group can read which sample."""
        meanings = [_meaning(front) for front in self.fronts]
        distinct = [each for number, each in enumerate(meanings) if each not in meanings[:number]]
        self.group_of = [distinct.index(each) for each in meanings]
        self.groups: list[Group] = []
        for meaning in distinct:
            alike = [front for front, each in zip(self.fronts, meanings, strict=True) if each == meaning]
            front = max(alike, key=lambda each: [each.about[key] for key in each.sizes])
            earlier = sum(not _names(group.front).isdisjoint(_names(front)) for group in self.groups)
            self.groups.append(Group(front, f"_{earlier + 1}" if earlier else ""))

    @property
    def inputs(self) -> list[Input]:
        return [replace(each, name=each.name + group.suffix) for group in self.groups for each in group.front.inputs]

    @property
    def about(self) -> dict[str, Any]:
        """What the example needs to know: the first group's, with those of any further ones under `others`."""
        first, *others = (
            group.front.about | ({"suffix": group.suffix} if number else {}) for number, group in enumerate(self.groups)
        )
        return first | ({"others": others} if others else {})

    @property
    def beside(self) -> dict[str, Path]:
        """Files to copy, by the ending that they get: `.tokenizer.json`, then `.tokenizer_2.json`."""
        return {
            f"{Path(ending).stem}{group.suffix}{Path(ending).suffix}": source
            for group in self.groups
            for ending, source in group.front.beside.items()
        }

    def generated(self, count: int, size: int) -> Index:
        return self.groups[0].front.generated(self.modality, count, size)

    def trim(self, index: Index) -> Index:
        for front in (self.groups[0].front, *(each for each in self.fronts if each is not self.groups[0].front)):
            index = front.trim(index)
        return index

    def feeds(self, index: Index) -> Feeds:
        feeds = {name + group.suffix: each for group in self.groups for name, each in group.front.feeds(index).items()}
        if self.judged:
            columns = [group.front.readable(index) for group in self.groups if group.front.readable]
            feeds[READABLE] = np.stack(columns, 1).astype(np.float32)
        return feeds


def _names(front: ExportInput) -> set[str]:
    return {each.name for each in front.inputs}


def _meaning(front: ExportInput) -> list[Any]:
    """Equal where the example would prepare the same values."""
    about = {key: value for key, value in front.about.items() if key not in front.sizes}
    files = [source.read_bytes() for source in front.beside.values()]
    return [front.example, [(each.name, each.axes) for each in front.inputs], about, files]
