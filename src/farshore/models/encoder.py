"""A Hugging Face text encoder as blocks. Token ids are shifted up by one, so that 0 is padding."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from farshore.models.backbone import Backbone, Block
from farshore.models.pooling import Pipeline, Pooling
from farshore.nn.attention import plain_attention, plain_is_faster
from farshore.nn.tensors import token_mask

_BERT_FAMILY = ("bert", "roberta", "xlm-roberta", "camembert", "distilbert", "electra")
_STAGES = 4


class _Embed(nn.Module):
    def __init__(self, embeddings: nn.Module, padding: int) -> None:
        super().__init__()
        self.embeddings, self.padding = embeddings, padding

    def forward(self, ids: Tensor) -> Tensor:
        if ids.is_floating_point():
            return ids
        real = ids > 0
        return self.embeddings(torch.where(real, ids - 1, self.padding)) * real[..., None]


class _Layers(nn.Module):
    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, tokens: Tensor) -> Tensor:
        real = token_mask(tokens)
        bias = (real.to(tokens.dtype).transpose(1, 2)[:, None] - 1) * 1e4
        for layer in self.layers:
            tokens = layer(tokens, attention_mask=bias)
        return tokens * real


def _attention(
    layer: nn.Module, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, **options: Any
) -> tuple[Tensor, None]:
    """In the form that transformers' `AttentionInterface` takes."""
    from transformers.integrations.sdpa_attention import sdpa_attention_forward

    if plain_is_faster(queries) and not options.get("dropout"):
        return plain_attention(queries, keys, values, (bias[:, 0, 0] == 0).sum(1).tolist()), None
    return sdpa_attention_forward(layer, queries, keys, values, bias, **options)


class _Whole(nn.Module):
    """Any encoder that takes embedded words."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor) -> Tensor:
        real = token_mask(tokens)
        return self.model(inputs_embeds=tokens, attention_mask=real[..., 0].long()).last_hidden_state * real


def encoder_of(model: Any) -> Any:
    """The part of a transformers model that reads text."""
    model.config.use_cache = False
    encoder = model.get_encoder() if getattr(model.config, "is_encoder_decoder", False) else model
    encoder.config.use_cache = False
    return encoder


def longest_input(encoder: Any) -> int | None:
    """In tokens. RoBERTa and its kin number positions from just past their padding id."""
    positions = getattr(encoder.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    return positions - 1 - getattr(getattr(encoder, "embeddings", None), "padding_idx", -1)


def split_encoder(encoder: Any, pooling: Pooling | None = None) -> Backbone:
    """Embeddings and up to four stages for the BERT family; word vectors and one stage otherwise. Spoils `encoder`."""
    from transformers import AttentionInterface

    config = encoder.config
    width, padding = config.hidden_size, getattr(config, "pad_token_id", None) or 0
    pooling = pooling or Pooling(Pipeline(), width)
    if config.model_type in _BERT_FAMILY and not getattr(config, "is_decoder", False):
        AttentionInterface.register("farshore", _attention)
        encoder.set_attn_implementation("farshore")
        embeddings = nn.Sequential(encoder.embeddings, getattr(encoder, "embeddings_project", nn.Identity()))
        layers = list((encoder.transformer if config.model_type == "distilbert" else encoder.encoder).layer)
        count = min(_STAGES, len(layers))
        ends = [len(layers) * stage // count for stage in range(count + 1)]
        bodies = [_Embed(embeddings, padding), *(_Layers(layers[start:end]) for start, end in pairwise(ends))]
        return Backbone([Block(body, "tokens", width) for body in bodies], pooling, pooling.width)
    words = encoder.get_input_embeddings()
    # Each weight has one owner, and every weight gets a gradient.
    encoder.set_input_embeddings(nn.Embedding.from_pretrained(torch.zeros(1, words.embedding_dim)))
    if hasattr(encoder, "pooler"):
        encoder.pooler = None
    blocks = [Block(_Embed(words, 0), "tokens", words.embedding_dim), Block(_Whole(encoder), "tokens", width)]
    return Backbone(blocks, pooling, pooling.width)
