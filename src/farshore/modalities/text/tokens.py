"""Texts as token ids, for a pretrained encoder."""

import json
import re
from collections.abc import Iterator
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from farshore.errors import UsageError
from farshore.files import digest, read_json, write_json, write_text
from farshore.modalities.text.readability import Readability
from farshore.modalities.text.reading import DEFAULT_TOKENS, TextOptions, TextReader
from farshore.models.backbone import Backbone
from farshore.models.encoder import encoder_of, longest_input, split_encoder
from farshore.models.hub import load_pretrained, locate, revision_of, silence, write_origin
from farshore.models.pooling import Pipeline, Pooling, optional_json
from farshore.models.pretrained import NoRandomFill
from farshore.nn.tensors import Samples, stack
from farshore.settings import Settings

CHARACTERS_PER_TOKEN = 20
"""A text is cut at this many characters per allowed token before it is tokenized, which bounds memory."""


class Tokens(TextReader):
    def __init__(self, settings: Settings, options: TextOptions) -> None:
        self.name, self.settings, self.options = str(settings.backbone), settings, options

    def fit(self, texts: list[str], classes: pd.Series | None) -> Backbone:
        from safetensors import SafetensorError

        folder = locate(self.name, optional=["modules.json"])
        try:
            with silence():
                return self._load(folder)
        except UsageError:
            raise
        except (OSError, ValueError, TypeError, KeyError, AttributeError, RuntimeError, SafetensorError) as error:
            reason = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
            raise UsageError(
                f"The backbone '{self.name}' cannot be used as a text encoder: {reason}. "
                "Choose another, such as intfloat/e5-small-v2, or mlp."
            ) from error

    def _load(self, folder: Path) -> Backbone:
        from tokenizers import normalizers
        from transformers import AutoModel, AutoTokenizer

        wrapper = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        if len(wrapper) <= len(wrapper.all_special_tokens):
            raise ValueError("it has no tokenizer files")
        model = load_pretrained(AutoModel, folder, unused=r"pooler|^decoder\.")
        self.config, self.revision, encoder = model.config, revision_of(folder), encoder_of(model)
        tokenizer, published = wrapper.backend_tokenizer, self._published(folder / "sentence_bert_config.json")
        if published.get("do_lower_case"):
            steps = [normalizers.Lowercase(), *filter(None, [tokenizer.normalizer])]
            tokenizer.normalizer = normalizers.Sequence(steps)
        wanted = self.options.max_tokens
        if wanted == DEFAULT_TOKENS:
            wanted = min(wanted, published.get("max_seq_length") or wanted)
        limit = min(filter(None, (wanted, wrapper.model_max_length, longest_input(encoder))))
        self._prepare(tokenizer, self._prompt(folder), limit)
        special = tokenizer.encode(self.prefix.strip()).special_tokens_mask
        prompt_tokens = len(special) - special[-1] if self.prefix.strip() else 0
        self.pipeline = Pipeline.read(folder, prompt_tokens)
        if self.settings.tune not in (None, "head") and self.pipeline.layers[-1:] == [{"kind": "Normalize"}]:
            self.pipeline.layers.pop()  # A new head would learn too slowly on features of unit length.
        backbone = self._verified(encoder, Pooling(self.pipeline, encoder.config.hidden_size, folder))
        self.precision = backbone.choose_precision(self.settings)
        return backbone

    def _published(self, path: Path) -> Any:
        return optional_json(path)

    def _prompt(self, folder: Path) -> str:
        if self.options.prefix is not None:
            return self.options.prefix
        published = self._published(folder / "config_sentence_transformers.json")
        e5 = re.search(r"(^|[/_-])e5[_-]", "/".join(Path(self.name).parts[-3:]), re.IGNORECASE)
        return published.get("prompts", {}).get(published.get("default_prompt_name"), "query: " if e5 else "")

    @torch.no_grad()
    def _verified(self, encoder: Any, pooling: Pooling) -> Backbone:
        """The encoder as blocks, which must give a padded text the features that the encoder gives it alone."""
        samples = self.decode(["a", "a b c d e f"])
        expected = pooling([encoder(input_ids=samples[0][None].long() - 1).last_hidden_state])
        backbone = split_encoder(encoder, pooling).eval()
        if not torch.allclose(backbone(self.inputs(samples, False))[:1], expected, rtol=1e-2, atol=1e-3):
            raise ValueError("its features change when texts are padded")
        return backbone.train()

    def _prepare(self, tokenizer: Any, prefix: str, limit: int) -> None:
        tokenizer.no_padding()
        tokenizer.enable_truncation(limit)
        tokenizer.encode_special_tokens = True  # `[SEP]` in a user's text is text.
        self.tokenizer, self.prefix, self.limit = tokenizer, prefix, limit

    def save(self, folder: Path) -> None:
        described = {"prefix": self.prefix, "limit": self.limit, "revision": self.revision, "precision": self.precision}
        write_json(folder / "text.json", described | {"pipeline": asdict(self.pipeline)})
        write_origin(folder, self.revision)
        write_text(folder / "tokenizer.json", self.tokenizer.to_str())
        write_text(folder / "config.json", self.config.to_json_string(use_diff=False))

    def restore(self, folder: Path) -> Backbone:
        from tokenizers import Tokenizer
        from transformers import AutoConfig, AutoModel

        saved = read_json(folder / "text.json")
        tokenizer = Tokenizer.from_str(json.dumps(read_json(folder / "tokenizer.json")))
        self._prepare(tokenizer, saved["prefix"], saved["limit"])
        self.pipeline, self.revision = Pipeline(**saved.get("pipeline", {})), saved.get("revision")
        with silence(), NoRandomFill():
            self.config = AutoConfig.for_model(**read_json(folder / "config.json"))
            encoder = encoder_of(AutoModel.from_config(self.config, trust_remote_code=False, dtype=torch.float32))
        backbone = split_encoder(encoder, Pooling(self.pipeline, encoder.config.hidden_size))
        backbone.precision = self.precision = saved.get("precision", "32")
        return backbone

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

    def lengths(self, texts: list[str]) -> np.ndarray:
        return np.fromiter(map(len, self._encodings(texts)), np.int64, len(texts))

    def inputs(self, samples: Samples, training: bool) -> Tensor:
        return stack(samples).long()

    def truncated(self, texts: list[str]) -> tuple[int, str]:
        # No token is shorter than a byte, but for a few special ones.
        long = [text for text in texts if len((self.prefix + text).encode(errors="replace")) + 4 > self.limit]
        count = sum(
            bool(encoding.overflowing) or len(text) > self.limit * CHARACTERS_PER_TOKEN
            for text, encoding in zip(long, self._encodings(long), strict=True)
        )
        return count, f"{self.limit:,} tokens"

    @cached_property
    def _readability(self) -> Readability:
        return Readability(self.tokenizer)

    def readable(self, texts: list[str]) -> np.ndarray:
        return np.fromiter(map(self._readability, texts), bool, len(texts))
