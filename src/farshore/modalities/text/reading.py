"""The options of texts, and what the two ways of reading them have in common."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from torch import Tensor

from farshore.modalities.sparse.bag import BagOptions
from farshore.models.backbone import Backbone
from farshore.models.mlp import Hidden
from farshore.nn.tensors import Samples

DEFAULT_TOKENS = 512


class TextOptions(BagOptions):
    max_tokens: int = Field(DEFAULT_TOKENS, ge=8, le=8192)
    """An encoder reads this many tokens of a text, if it can. At the default, a shorter published length applies."""
    prefix: str | None = None
    """Goes before each text that an encoder reads; by default the model's own prompt, `query: ` for E5 models."""
    terms: Literal["words", "characters", "both"] = "words"
    """What `mlp` and `counts` count: words and word pairs, runs of 2 to 4 characters within a word, or both."""
    max_features: int = Field(5000, ge=1, le=1_000_000)
    """`mlp` and `counts` count this many of the commonest terms."""
    hidden: Hidden = (1000, 500)
    """The widths of the MLP's two layers."""


class TextReader(ABC):
    """One way from texts to a model."""

    @abstractmethod
    def fit(self, texts: list[str], classes: pd.Series | None) -> Backbone:
        """`classes` are the texts' labels, unless those are numbers or tags."""

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def restore(self, folder: Path) -> Backbone: ...

    @abstractmethod
    def identity(self) -> Any:
        """All that `decode` depends on."""

    @abstractmethod
    def decode(self, texts: list[str]) -> list[Tensor]: ...

    def lengths(self, texts: list[str]) -> np.ndarray | None:
        """Where texts are padded to the longest of their batch."""
        return None

    @abstractmethod
    def inputs(self, samples: Samples, training: bool) -> Tensor: ...

    @abstractmethod
    def truncated(self, texts: list[str]) -> tuple[int, str]:
        """How many texts are not read to their end, and the limit in words."""

    @abstractmethod
    def readable(self, texts: list[str]) -> np.ndarray: ...
