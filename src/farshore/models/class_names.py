"""Class names as vectors among the image features of SigLIP or CLIP, from the model's text tower."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional as F

from farshore.files import digest, read_json, write_bytes
from farshore.machine import cache_root
from farshore.models.hub import load_pretrained, silence, weight_files
from farshore.models.transformer import Shape

_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "spiece.model", "vocab.json")
_PROMPTS = ("{}", "a photo of a {}.", "an image of a {}.", "a drawing of a {}.", "this is a picture of {}.")
_DIGIT_PROMPTS = ("{}", "the number {}.", "a photo of the digit {}.", "a handwritten digit {}.")
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_BATCH = 64


def name_features(folder: Path, names: Sequence[str]) -> Tensor | None:
    """Unit vectors (K, D), or None if the model in `folder` has no text tower. It loads once for a set of names."""
    config = read_json(folder / "config.json")
    has_towers = config.get("model_type") in ("siglip", "clip") and Shape.of(config)
    if not has_towers or not any((folder / name).is_file() for name in _TOKENIZERS):
        return None
    groups = [prompts(name) for name in names]
    files = [(str(file.resolve()), file.stat().st_mtime_ns) for file in weight_files(folder)]
    path = cache_root() / "features" / "class-names" / digest([files, groups])
    with suppress(OSError, SafetensorError):
        vectors = load(path.read_bytes())["vectors"]
        if torch.allclose(vectors.norm(dim=1), torch.ones(len(names))):  # Otherwise the file is damaged.
            return vectors
    vectors = _embed(folder, groups)
    with suppress(OSError):
        write_bytes(path, save({"vectors": vectors}))
    return vectors


def prompts(name: str) -> list[str]:
    """Sentences about a class, in lower case. `art_painting`, `ArtPainting` and `03_art-painting` are one name."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.strip())
    words = re.sub(r"^n?\d+[_.-]\s*(?=[^\W\d]{3})", "", words)
    words = " ".join(re.sub(r"_|(?<=\w)-", " ", words).lower().split())
    for digit, word in enumerate(_DIGITS):
        if words in (str(digit), f"0{digit}", word):
            return [prompt.format(each) for prompt in _DIGIT_PROMPTS for each in (digit, word)]
    return [prompt.format(words) for prompt in _PROMPTS]


@torch.no_grad()
def _embed(folder: Path, groups: Sequence[Sequence[str]]) -> Tensor:
    """For each group of sentences, the direction of the mean of their unit embeddings."""
    import transformers

    with silence():
        config = transformers.AutoConfig.for_model(**read_json(folder / "config.json"))
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    siglip = config.model_type == "siglip"
    if not siglip:
        config.text_config.projection_dim = config.projection_dim
    kind = transformers.SiglipTextModel if siglip else transformers.CLIPTextModelWithProjection
    tower = load_pretrained(kind, folder, unused="position_ids", config=config.text_config).eval()
    sentences, embeddings = [sentence for group in groups for sentence in group], []
    for start in range(0, len(sentences), _BATCH):
        # SigLIP was trained on texts padded to full length, without a mask, and pools the last position.
        ids = tokenizer(
            sentences[start : start + _BATCH],
            padding="max_length" if siglip else "longest",
            max_length=config.text_config.max_position_embeddings,
            truncation=True,
            padding_side="right",
            return_tensors="pt",
        )["input_ids"]
        output = tower(input_ids=ids)
        embeddings.append(F.normalize(output.pooler_output if siglip else output.text_embeds))
    parts = torch.cat(embeddings).split([len(group) for group in groups])
    return F.normalize(torch.stack([part.mean(0) for part in parts]))
