"""Decision trees as a layer, so that they are stored and exported as any head is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

Link = Literal["identity", "log", "logit"]
_FLOOR = 1e-3
"""Added to a forest's shares before the logarithm, since many are exactly 0."""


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


class Forest(nn.Module):
    """Sums the leaves that samples (N, D) reach into outputs (N, K).

    A leaf holds a value for every output, or one value: then the trees serve the outputs in turn.
    """

    feature: Tensor
    threshold: Tensor
    children_: Tensor
    value: Tensor
    roots: Tensor

    def __init__(self, nodes: int, trees: int, depth: int, leaf_width: int, outputs: int, link: Link) -> None:
        super().__init__()
        self.nodes, self.trees, self.depth, self.leaf_width = nodes, trees, depth, leaf_width
        self.outputs, self.link = outputs, link
        self.register_buffer("feature", torch.zeros(nodes, dtype=torch.int32))
        self.register_buffer("threshold", torch.zeros(nodes))
        self.register_buffer("children_", torch.zeros(2 * nodes, dtype=torch.int32))
        self.register_buffer("value", torch.zeros(nodes, leaf_width))
        self.register_buffer("roots", torch.zeros(trees, dtype=torch.int64))

    @classmethod
    def of(cls, trees: Sequence[Tree], outputs: int, link: Link = "identity") -> "Forest":
        sizes = np.array([len(tree.left) for tree in trees])
        roots, nodes = sizes.cumsum() - sizes, int(sizes.sum())
        forest = cls(nodes, len(trees), max(tree.depth for tree in trees), trees[0].value.shape[1], outputs, link)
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
        node = self.roots.expand(x.shape[0], -1)
        for _ in range(self.depth):
            right = x.gather(1, self.feature[node].long()) > self.threshold[node]
            node = self.children_[2 * node + right.long()].long()
        total = self.value[node].reshape(x.shape[0], -1, self.outputs).sum(1)
        if self.link == "identity":
            return total
        return (total + _FLOOR).log() - ((1 - total + _FLOOR).log() if self.link == "logit" else 0)
