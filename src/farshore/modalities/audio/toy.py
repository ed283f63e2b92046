"""Low, middling and high tones of several lengths, and a tiny Whisper with random weights."""

from pathlib import Path

import numpy as np
import torch

from farshore.errors import require
from farshore.files import read_json, write_json
from farshore.modalities.toy import Toy, samples
from farshore.models import hub


def write_data(folder: Path) -> Path:
    for sample in samples():
        time = np.arange(800 + 80 * (sample.number % 5)) / 8000
        tone = np.sin(2 * np.pi * 400 * 2.5**sample.label * (1 + 0.01 * sample.shift) * time)
        wave = 0.3 * tone + sample.generator.normal(0, 0.01 * (1 + sample.shift), len(time))
        require("soundfile", "audio").write(sample.path(folder, ".wav"), wave, 8000)
    return folder


def write_whisper(folder: Path) -> Path:
    import transformers

    sizes = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "encoder_layers": 2, "decoder_layers": 1}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    tokens = {"vocab_size": 4, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 1, "decoder_start_token_id": 2}
    config = transformers.WhisperConfig.from_dict({"init_std": 0.2, **sizes, **heads, **tokens})
    with torch.random.fork_rng([]), hub.silence():
        torch.manual_seed(0)
        model = transformers.WhisperModel(config)
        model.save_pretrained(folder)
    # OpenAI's models have this key too.
    write_json(folder / "config.json", read_json(folder / "config.json") | {"num_hidden_layers": 2})
    return folder


TOY = Toy(write_data)
