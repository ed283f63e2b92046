"""Short texts whose words tell the class."""

from pathlib import Path

import pandas as pd

from farshore.modalities.toy import VOCABULARY, Toy, samples

_WORDS = [f"w{number}" for number in range(VOCABULARY)]


def write_data(folder: Path) -> Path:
    rows = [(each.domain, each.class_name, " ".join(_WORDS[word] for word in each.words)) for each in samples()]
    pd.DataFrame(rows, columns=["domain", "label", "text"]).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def write_backbone(folder: Path) -> Path:
    """A BERT with random weights."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS]
    transformers.BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
        model = transformers.BertModel(transformers.BertConfig(vocab_size=len(words), initializer_range=0.3, **sizes))
    model.save_pretrained(folder)
    return folder


TOY = Toy(write_data, write_backbone=write_backbone)
