"""Texts, read by a pretrained encoder or counted for an MLP."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.files import digest, read_json, write_json, write_text
from farshore.modalities.base import FROZEN, Defaults, Modality, Trait, perturb_features
from farshore.modalities.export_input import ExportInput
from farshore.modalities.sparse import bag
from farshore.modalities.text import portfolio
from farshore.models import own
from farshore.models.backbone import Backbone
from farshore.models.encoder import encoder_of, longest_input, split_encoder
from farshore.models.hub import locate, silence
from farshore.models.mlp import Hidden, mlp
from farshore.nn.tensors import Samples, stack

CHARACTERS_PER_TOKEN = 20
"""A text is cut at this many characters per allowed token before it is tokenized, which bounds memory."""
COUNTED_CHARACTERS = 100_000
_VOCABULARY_TEXTS = 50_000
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Japanese and Chinese characters: each counts as a word."""
WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"


class _Options(bag.BagOptions):
    max_tokens: int = Field(512, ge=8, le=8192)
    """An encoder reads this many tokens of a text, or as many as it can."""
    prefix: str | None = None
    """Goes before each text that an encoder reads; by default `query: ` for E5 models and nothing for others."""
    max_features: int = Field(5000, ge=1, le=1_000_000)
    """The MLP counts this many of the commonest words and word pairs."""
    hidden: Hidden = (1000, 500)
    """The widths of the MLP's two layers."""


def _texts(index: Index) -> list[str]:
    return index.inputs["text"].fillna("").tolist()


class _Reader(ABC):
    """One way from texts to a model."""

    @abstractmethod
    def fit(self, train: Index) -> Backbone: ...

    @abstractmethod
    def save(self, folder: Path) -> None: ...

    @abstractmethod
    def restore(self, folder: Path) -> Backbone: ...

    @abstractmethod
    def identity(self) -> Any:
        """All that `decode` depends on."""

    @abstractmethod
    def decode(self, texts: list[str]) -> list[Tensor]: ...

    @abstractmethod
    def cut(self, texts: list[str]) -> tuple[int, str]:
        """How many texts are not read to their end, and the limit in words."""

    def inputs(self, samples: Samples, training: bool) -> Tensor:
        return stack(samples).long()


class _Tokens(_Reader):
    def __init__(self, name: str, options: _Options) -> None:
        self.name, self.options = name, options

    def fit(self, train: Index) -> Backbone:
        from transformers import AutoModel, AutoTokenizer

        folder = locate(self.name)
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            if len(tokenizer) <= len(tokenizer.all_special_tokens):
                raise ValueError("it has no tokenizer files")
            model = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False, dtype="float32")
            self.config, encoder = model.config, encoder_of(model)
            limits = (self.options.max_tokens, tokenizer.model_max_length, longest_input(encoder))
            e5 = re.search(r"(^|[/_-])e5[_-]", "/".join(Path(self.name).parts[-3:]), re.IGNORECASE)
            prefix = ("query: " if e5 else "") if self.options.prefix is None else self.options.prefix
            self._prepare(tokenizer.backend_tokenizer, prefix, min(limit for limit in limits if limit))
            return self._verified(encoder)
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError) as error:
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
            raise UsageError(
                f"The backbone '{self.name}' cannot be used as a text encoder: {reason}. "
                "Choose another, such as intfloat/e5-small-v2, or mlp."
            ) from error

    @torch.no_grad()
    def _verified(self, encoder: Any) -> Backbone:
        """The encoder as blocks, which must give a padded text the features that the encoder gives it alone."""
        samples = self.decode(["a", "a b c d e f"])
        expected = encoder(input_ids=samples[0][None].long() - 1).last_hidden_state.mean(1)
        backbone = split_encoder(encoder).eval()
        if not torch.allclose(backbone(self.inputs(samples, False))[:1], expected, rtol=1e-2, atol=1e-3):
            raise ValueError("its features change when texts are padded")
        return backbone.train()

    def _prepare(self, tokenizer: Any, prefix: str, limit: int) -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(limit)
        tokenizer.encode_special_tokens = True  # `[SEP]` in a user's text is text.
        self.tokenizer, self.prefix, self.limit = tokenizer, prefix, limit

    def save(self, folder: Path) -> None:
        write_json(folder / "text.json", {"prefix": self.prefix, "limit": self.limit})
        write_text(folder / "tokenizer.json", self.tokenizer.to_str())
        write_text(folder / "config.json", self.config.to_json_string(use_diff=False))

    def restore(self, folder: Path) -> Backbone:
        from tokenizers import Tokenizer
        from transformers import AutoConfig, AutoModel

        silence()
        self._prepare(
            Tokenizer.from_str(json.dumps(read_json(folder / "tokenizer.json"))), **read_json(folder / "text.json")
        )
        self.config = AutoConfig.for_model(**read_json(folder / "config.json"))
        model = AutoModel.from_config(self.config, trust_remote_code=False, dtype=torch.float32)
        return split_encoder(encoder_of(model))

    def identity(self) -> Any:
        return [self.prefix, digest(self.tokenizer.to_str()), self.config.to_diff_dict()]

    def _encodings(self, texts: list[str]) -> Iterator[Any]:
        longest = self.limit * CHARACTERS_PER_TOKEN
        for start in range(0, len(texts), 256):
            chunk = [
                (self.prefix + text[:longest]).encode(errors="replace").decode() for text in texts[start : start + 256]
            ]
            yield from self.tokenizer.encode_batch_fast(chunk)

    def decode(self, texts: list[str]) -> list[Tensor]:
        # A tokenizer that adds no special tokens gives an empty text none at all.
        return [torch.tensor(each.ids or [0], dtype=torch.int32) + 1 for each in self._encodings(texts)]

    def cut(self, texts: list[str]) -> tuple[int, str]:
        # No token is shorter than a byte, but for a few special ones.
        long = [text for text in texts if len((self.prefix + text).encode(errors="replace")) + 4 > self.limit]
        count = sum(
            bool(encoding.overflowing) or len(text) > self.limit * CHARACTERS_PER_TOKEN
            for text, encoding in zip(long, self._encodings(long), strict=True)
        )
        return count, f"{self.limit:,} tokens"


class _Counts(_Reader):
    def __init__(self, module: nn.Module | None, options: _Options) -> None:
        self.module, self.options = module, options

    def _counter(self, **arguments: Any) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(ngram_range=(1, 2), token_pattern=WORD, **arguments)

    def _entries(self, texts: list[str]) -> bag.Entries:
        counts = self.counter.transform(text[:COUNTED_CHARACTERS] for text in texts)
        return bag.Entries(np.diff(counts.indptr), counts.indices, counts.data)

    def fit(self, train: Index) -> Backbone:
        texts, self.counter = _texts(train), self._counter(max_features=self.options.max_features)
        try:
            self.counter.fit(text[:COUNTED_CHARACTERS] for text in texts[:: len(texts) // _VOCABULARY_TEXTS + 1])
        except ValueError:
            raise UsageError("The training texts hold no words. Name their column with --text-column.") from None
        self.bag = bag.Bag.fit(self._entries(texts), train.meta["label"], self.options.max_features, self.options)
        return self._backbone()

    def _backbone(self) -> Backbone:
        if self.module is not None:
            return own.wrap(self.module, len(self.bag))
        return mlp(len(self.bag), self.options.hidden, self.options.dropout)

    def save(self, folder: Path) -> None:
        own.save(self.module, folder)
        write_json(folder / "text.json", self.identity())

    def restore(self, folder: Path) -> Backbone:
        saved, self.module = read_json(folder / "text.json"), own.restore(self.module, folder)
        self.counter, self.bag = self._counter(vocabulary=saved["terms"]), bag.Bag.restore(saved, self.options)
        return self._backbone()

    def identity(self) -> Any:
        return {"terms": self.counter.get_feature_names_out().tolist(), **self.bag.describe()}

    def decode(self, texts: list[str]) -> list[Tensor]:
        return self.bag.decode(self._entries(texts))

    def cut(self, texts: list[str]) -> tuple[int, str]:
        return sum(len(text) > COUNTED_CHARACTERS for text in texts), f"{COUNTED_CHARACTERS:,} characters"

    def inputs(self, samples: Samples, training: bool) -> Tensor:
        return self.bag.inputs(samples, self.options.blank if training else 0)


class Text(Modality):
    """An encoder's input is token ids plus one, (N, L), padded with 0. The MLP's is weighted counts."""

    name = "text"
    traits = frozenset({"one-label", "pretrained", "features"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    auto = ("ridge", "self-train")
    eval_batch_size = 16

    class Options(_Options):
        pass

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "intfloat/e5-small-v2"

    @cached_property
    def _reader(self) -> _Reader:
        if self.pretrained():
            return _Tokens(str(self.settings.backbone), self.options)
        return _Counts(self.module, self.options)

    def pretrained(self) -> bool:
        return self.settings.backbone not in ("mlp", "custom")

    def defaults(self) -> Defaults:
        if not self.pretrained():
            return bag.DEFAULTS
        if self.settings.tune in ("last", "all"):
            return Defaults(epochs=3, batch_size=16, lr=1e-3, backbone_lr_scale=0.05, warmup=0.1, steps=(60, 20_000))
        return FROZEN

    def fit(self, train: Index) -> Backbone:
        return self._reader.fit(train)

    def save(self, folder: Path) -> None:
        self._reader.save(folder)

    def restore(self, folder: Path) -> Backbone:
        return self._reader.restore(folder)

    def fingerprint(self) -> Any:
        return [self.name, self._reader.identity()]

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.text.export import export_input

        return export_input(self, folder)

    def decode(self, index: Index) -> Samples:
        return self._reader.decode(_texts(index))

    def notes(self, index: Index) -> list[str]:
        texts, notes = _texts(index), []
        count, limit = self._reader.cut(texts)
        if count:
            notes.append(f"{count:,} of {len(texts):,} texts are truncated: only their first {limit} are read.")
        if empty := sum(not text.strip() for text in texts):
            notes.append(f"{empty:,} of {len(texts):,} texts are empty, and all get the same answer.")
        return notes

    def lengths(self, index: Index) -> np.ndarray | None:
        return index.inputs["text"].fillna("").str.len().to_numpy(np.int64) if self.pretrained() else None

    def inputs(self, samples: Samples) -> Tensor:
        return self._reader.inputs(samples, training=False)

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        return self._reader.inputs(samples, training=True), None if targets is None else stack(targets)

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        """Token ids lose some tokens, never their first; the rest close up."""
        if x.is_floating_point():
            return perturb_features(x, strong)
        dropped = torch.rand(x.shape, device=x.device) < (0.25 if strong else 0.03)
        dropped[:, 0] = False
        return x.masked_fill(dropped, 0).gather(1, dropped.byte().argsort(dim=1, stable=True))

    def preview(self, index: Index) -> list[str]:
        return [text if len(text) <= 400 else text[:400] + "…" for text in _texts(index)]
