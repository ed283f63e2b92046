"""Each promise of a data type, checked on its toy data without training."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from farshore import modalities
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.read import read_index
from farshore.data.registry import layout_of
from farshore.learners.resolve import choose_model
from farshore.modalities.base import Modality
from farshore.settings import Settings, merge, parse
from farshore.testing import toys

Require = Callable[[bool, str], None]
_DRAWS = 8


def check_data_type(name: str) -> None:
    """Raise an `AssertionError` that names the first promise which a registered data type breaks.

    Its toy data is detected and read. A sample's key and decoded form do not depend on the other samples. Its
    preprocessing is saved and restored. Each shift keeps the samples in their order, and repeats under a seed.
    """

    def require(kept: bool, promise: str) -> None:
        if not kept:
            raise AssertionError(f"The data type '{name}' must {promise}.")

    with tempfile.TemporaryDirectory() as scratch, torch.random.fork_rng([]):
        toy, folder = toys.toy(name), Path(scratch)
        backbone = toy.write_backbone(folder / "backbone") if toy.write_backbone else None
        settings = parse(Settings, merge({"labeled": "a", "backbone": backbone}, toy.settings))
        index = read_index(toys.write_data(name, folder / "data"), settings)
        _check_reading(name, index, settings, require)

        kind = modalities.find(name)
        settings = choose_model(settings.model_copy(update={"target_type": index.target}), kind, [])
        fitted, restored = kind(settings), kind(settings)
        require(not fitted.check(index), "find no problem in its toy data")
        fitted.target.names = restored.target.names = fitted.find_classes(index.of("a"))
        shapes = {key: value.shape for key, value in fitted.fit(index.of("a")).state_dict().items()}
        whole = list(fitted.decode(index))
        require(len(whole) == len(fitted.targets(index)) == len(index), "give one input and one target for each sample")
        _check_neighbours(fitted, index, whole, require)

        (folder / "saved").mkdir()
        fitted.save(folder / "saved")
        again = {key: value.shape for key, value in restored.restore(folder / "saved").state_dict().items()}
        require(again == shapes, "restore the backbone that it built")
        require(_same(list(restored.decode(index)), whole), "decode the same after it is saved and restored")
        for shift in kind.shifts:
            _check_shift(fitted, shift, index, whole, require)


def _check_reading(name: str, index: Index, settings: Settings, require: Require) -> None:
    require(index.modality == name == modalities.find(name).name, "be detected in its toy data, under its own name")
    sizes = {domain: sum(counts) for domain, counts in toys.DOMAINS.items()}
    require(index.meta["domain"].value_counts().to_dict() == sizes, "read each toy sample once, in its domain")
    require(bool(index.has_label.all()) and index.meta["name"].is_unique, "give each sample a label and its own name")
    require(not any(problem.fatal for problem in index.problems), "read its toy data without an error")
    lines = layout_of(name).describe(index, settings)
    require(all(isinstance(part, str) for line in lines.items() for part in line), "describe its data in strings")


def _check_neighbours(modality: Modality, index: Index, whole: list[Tensor], require: Require) -> None:
    keys, generator = with_keys(index).meta["key"].to_numpy(), np.random.default_rng(0)
    require(len(set(keys)) > len(keys) // 2, "give different samples different keys")
    for size in [1, *generator.integers(2, 12, _DRAWS)]:
        rows = generator.integers(len(index), size=size)
        part = index.take(rows)
        part = replace(part, meta=part.meta.assign(name="", domain="", label="", split="", group=""))
        require(list(with_keys(part).meta["key"]) == list(keys[rows]), "hash a sample by its content alone")
        same = _same(list(modality.decode(part)), [whole[row] for row in rows])
        require(same, "decode a sample by its content alone, whatever samples are beside it")


def _check_shift(modality: Modality, name: str, index: Index, whole: list[Tensor], require: Require) -> None:
    first, second = (modality.shifts[name](modality.plain(index), np.random.default_rng(0)) for _ in range(2))
    kept = all(list(first.meta[column]) == list(index.meta[column]) for column in ("name", "domain", "label"))
    require(kept and len(first.inputs) == len(index), f"keep the samples and their order in the shift '{name}'")
    require(_same(list(modality.decode(index)), whole), f"leave the given samples as they are in the shift '{name}'")
    shifted = list(modality.decode(first))
    require(_same(shifted, list(modality.decode(second))), f"repeat the shift '{name}' under the same seed")


def _same(first: list[Tensor], second: list[Tensor]) -> bool:
    """Equal but for padding with zeros at the end of an axis."""

    def padded(tensor: Tensor, other: Tensor) -> Tensor:
        result = torch.zeros(list(map(max, tensor.shape, other.shape)), dtype=torch.float64)
        result[tuple(map(slice, tensor.shape))] = tensor
        return result

    pairs = zip(first, second, strict=True)
    return all(torch.allclose(padded(a, b), padded(b, a), atol=1e-5, equal_nan=True) for a, b in pairs)
