"""Counts of words."""

from collections import Counter
from pathlib import Path

from farshore.modalities.toy import Toy, samples


def write_data(folder: Path) -> Path:
    for sample in samples():
        pairs = " ".join(f"{word}:{count}" for word, count in sorted(Counter(sample.words).items()))
        with (folder / f"{sample.domain}_{'test' if sample.domain == 't' else 'train'}.svmlight").open("a") as file:
            file.write(f"{sample.label} {pairs}\n")
    return folder


TOY = Toy(write_data)
