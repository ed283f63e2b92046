"""Tiny data sets and tiny "pretrained" backbones of each data type, made from a seed with no download."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from PIL import Image

CLASSES = ("ant", "bee", "cow")
DOMAINS = {"a": (8, 7, 5), "b": (5, 5, 0), "u": (5, 4, 0), "v": (2, 2, 1), "t": (3, 0, 3)}
"""Samples by class. Domains lack classes, `v` has five samples, and `a` leaves 17 to train on: 8 + 8 + 1."""
_WORDS = [f"w{number}" for number in range(24)]


def _samples() -> Iterator[tuple[str, int, int, np.random.Generator]]:
    generator = np.random.default_rng(0)
    for shift, (domain, counts) in enumerate(DOMAINS.items()):
        for label, count in enumerate(counts):
            for _ in range(count):
                yield domain, shift, label, generator


def _picture(shift: int, label: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A coloured square on noise, and its mask."""
    pixels = generator.integers(0, 60, (24, 24, 3)) + 12 * shift
    mask = np.zeros((24, 24), np.uint8)
    top, left = generator.integers(0, 10, 2)
    pixels[top : top + 14, left : left + 14, label] += 140
    mask[top : top + 14, left : left + 14] = 1 + label % 2
    return pixels.astype(np.uint8), mask


def write_data(modality: str, folder: Path) -> Path:
    """Write a data set with the domains of `DOMAINS`, and return what to give as DATA."""
    rows = []

    def place(*parts: str) -> Path:
        folder.joinpath(*parts).parent.mkdir(parents=True, exist_ok=True)
        return folder.joinpath(*parts)

    for number, (domain, shift, label, generator) in enumerate(_samples()):
        row: dict[str, Any] = {"domain": domain, "label": CLASSES[label]}
        own_words = generator.integers(0, 6, generator.integers(3, 9)) + 6 * label
        words = [*own_words, *generator.integers(18, 24, 2)]
        if modality == "image":
            Image.fromarray(_picture(shift, label, generator)[0]).save(place(domain, CLASSES[label], f"{number}.png"))
        elif modality == "segmentation":
            for kind, array in zip(("images", "masks"), _picture(shift, label, generator), strict=True):
                Image.fromarray(array).save(place(domain, kind, f"{number}.png"))
        elif modality == "points":
            cloud = generator.normal(size=(20 + 3 * shift, 3)) * [(1, 1, 1), (1, 1, 0.1), (0.1, 0.1, 1)][label]
            np.save(place(domain, CLASSES[label], f"{number}.npy"), cloud)
        elif modality == "sparse":
            pairs = " ".join(
                f"{word}:{count}" for word, count in zip(*np.unique(words, return_counts=True), strict=True)
            )
            with place(f"{domain}_{'test' if domain == 't' else 'train'}.svmlight").open("a") as file:
                file.write(f"{label} {pairs}\n")
        elif modality == "text":
            rows.append(row | {"text": " ".join(_WORDS[word] for word in words)})
        else:
            values = generator.normal(0.2 * shift, 0.6, 3) + 2 * np.eye(3)[label]
            rows.append(row | dict(zip("xyz", values, strict=True)) | {"kind": "pq"[generator.integers(2)]})
    if rows:
        pd.DataFrame(rows).to_csv(place("data.csv"), index=False)
        return folder / "data.csv"
    return folder


def write_backbone(modality: str, folder: Path) -> Path:
    """A Hugging Face folder with random weights: a BERT for text, otherwise a ResNet."""
    import transformers

    transformers.logging.disable_progress_bar()
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        if modality == "text":
            words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]
            tokenizer = transformers.BertTokenizer({word: number for number, word in enumerate(words)})
            tokenizer.save_pretrained(folder)
            sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
            model = transformers.BertModel(
                transformers.BertConfig(vocab_size=len(words), initializer_range=0.3, **sizes)
            )
        else:
            stages = {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 24], "depths": [1, 1, 1, 1]}
            model = transformers.ResNetModel(transformers.ResNetConfig(layer_type="basic", **stages))
    model.save_pretrained(folder)
    return folder
