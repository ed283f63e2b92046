"""Decision trees as a layer, so that they are stored and exported as any head is."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

Link = Literal["identity", "log", "logit", "square"]
_FLOOR = 1e-3
"""Added to a forest's shares before the logarithm, since many are exactly 0."""
_MANY_STEPS = 8_000_000
"""Samples times trees times depth. From here on scikit-learn walks the trees, each only as far as a leaf."""
_COMPILED: WeakKeyDictionary[nn.Module, tuple[Any, list]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Tree:
    """Node 0 is the root. A sample goes left if its feature is at most the threshold. A leaf's children are -1."""

    feature: np.ndarray
    threshold: np.ndarray
    left: np.ndarray
    right: np.ndarray
    value: np.ndarray
    """(nodes, V)."""
    depth: int


def _pick(values: Tensor, places: Tensor) -> Tensor:
    """`values[places]`, which takes three times as long."""
    return values.index_select(0, places.flatten()).view_as(places)


class Forest(nn.Module):
    """Sums the leaves that samples (N, D) reach into outputs (N, K).

    A leaf holds a value for every output, or one value: then the trees serve the outputs in turn.
    """

    feature: Tensor
    threshold: Tensor
    children_: Tensor
    value: Tensor
    roots: Tensor

    def __init__(
        self, nodes: int, trees: int, depth: int, leaf_width: int, outputs: int, link: Link, floor: float = 0.0
    ) -> None:
        """Under the link `square`, an output is `floor` plus the square of the sum."""
        super().__init__()
        self.nodes, self.trees, self.depth, self.leaf_width = nodes, trees, depth, leaf_width
        self.outputs, self.link, self.floor = outputs, link, floor
        self.register_buffer("feature", torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer("threshold", torch.zeros(nodes))
        self.register_buffer("children_", torch.zeros(2 * nodes, dtype=torch.int32))
        self.register_buffer("value", torch.zeros(nodes, leaf_width))
        self.register_buffer("roots", torch.zeros(trees, dtype=torch.int64))

    @classmethod
    def of(cls, trees: Sequence[Tree], outputs: int, link: Link = "identity", floor: float = 0.0) -> "Forest":
        sizes = np.array([len(tree.left) for tree in trees])
        roots, nodes = sizes.cumsum() - sizes, int(sizes.sum())
        forest = cls(
            nodes, len(trees), max(tree.depth for tree in trees), trees[0].value.shape[1], outputs, link, floor
        )
        children = np.concatenate([np.stack([tree.left, tree.right], 1) for tree in trees])
        exact = np.concatenate([tree.threshold for tree in trees]).clip(-3e38, 3e38)
        rounded = exact.astype(np.float32)
        state = {
            "feature": np.concatenate([tree.feature for tree in trees]).clip(min=0),
            # Rounded down, so that every 32-bit feature falls on the same side as before.
            "threshold": np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded),
            # A leaf leads to itself, so all trees can take the same number of steps.
            "children_": np.where(children < 0, np.arange(nodes)[:, None], children + roots.repeat(sizes)[:, None]),
            "value": np.concatenate([tree.value for tree in trees]),
            "roots": roots,
        }
        forest.load_state_dict(
            {name: torch.from_numpy(each).view_as(getattr(forest, name)) for name, each in state.items()}
        )
        return forest

    def forward(self, x: Tensor) -> Tensor:
        large = not torch.compiler.is_compiling() and x.is_cpu and len(x) * self.trees * self.depth > _MANY_STEPS
        total = self._sum_by_library(x) if large else self._sum_by_tensors(x)
        if self.link == "identity":
            return total
        if self.link == "square":
            return total.clamp(min=0).square() + self.floor
        return (total + _FLOOR).log() - ((1 - total + _FLOOR).log() if self.link == "logit" else 0)

    def _sum_by_tensors(self, x: Tensor) -> Tensor:
        """What ONNX holds, and the quickest for a few samples. Every tree takes the steps of the deepest."""
        node = self.roots.expand(x.shape[0], -1)
        for _ in range(self.depth):
            right = x.gather(1, _pick(self.feature, node).long()) > _pick(self.threshold, node)
            node = _pick(self.children_, 2 * node + right.long()).long()
        return self.value.index_select(0, node.flatten()).reshape(x.shape[0], -1, self.outputs).sum(1)

    def _sum_by_library(self, x: Tensor) -> Tensor:
        version = [(id(each), each._version) for each in self.buffers()]
        if _COMPILED.get(self, (None,))[0] != version:
            _COMPILED[self] = version, list(self._library_trees(x.shape[1]))
        trees = _COMPILED[self][1]

        def walk(rows: np.ndarray) -> np.ndarray:
            total = np.zeros((self.outputs // self.leaf_width, len(rows), self.leaf_width), np.float32)
            for number, (tree, values) in enumerate(trees):
                total[number % len(total)] += values.take(tree.apply(rows), 0)
            return total.transpose(1, 0, 2).reshape(len(rows), -1)

        with ThreadPoolExecutor(threads := torch.get_num_threads()) as pool:
            parts = pool.map(walk, np.array_split(x.detach().float().contiguous().numpy(), min(threads, len(x))))
            return torch.from_numpy(np.concatenate(list(parts)))

    def _library_trees(self, width: int) -> Iterator[tuple[Any, np.ndarray]]:
        """Each as scikit-learn's compiled tree, made from the state that it pickles, with the values of its nodes."""
        from sklearn.tree._tree import NODE_DTYPE
        from sklearn.tree._tree import Tree as CompiledTree

        children = self.children_.numpy().reshape(-1, 2)
        for start, end in pairwise([*self.roots.tolist(), self.nodes]):
            nodes, own = np.zeros(end - start, NODE_DTYPE), children[start:end] - start
            nodes["left_child"], nodes["right_child"] = np.where(own[:, :1] == own[:, 1:], -1, own).T
            nodes["feature"], nodes["threshold"] = self.feature[start:end].numpy(), self.threshold[start:end].numpy()
            nodes["missing_go_to_left"] = 1
            # Compiled code checks no bounds, so a damaged file must be caught here.
            inner, after = own[:, 0] != own[:, 1], own > np.arange(len(own))[:, None]
            if not (
                (after & (own < len(own)))[inner].all()
                and 0 <= nodes["feature"].min() <= nodes["feature"].max() < width
            ):
                raise ValueError("The stored trees are damaged.")
            tree = CompiledTree(width, np.ones(1, np.intp), 1)
            state = {"max_depth": self.depth, "node_count": len(nodes), "values": np.zeros((len(nodes), 1, 1))}
            tree.__setstate__(state | {"nodes": nodes})
            yield tree, self.value[start:end].numpy()
