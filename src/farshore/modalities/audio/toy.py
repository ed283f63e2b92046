"""Low, middling and high tones of several lengths, and a tiny Whisper with random weights."""

from pathlib import Path

import numpy as np

from farshore.errors import require
from farshore.modalities.toy import Toy, samples


def write_data(folder: Path) -> Path:
    for sample in samples():
        time = np.arange(800 + 80 * (sample.number % 5)) / 8000
        tone = np.sin(2 * np.pi * 400 * 2.5**sample.label * (1 + 0.01 * sample.shift) * time)
        wave = 0.3 * tone + sample.generator.normal(0, 0.01 * (1 + sample.shift), len(time))
        require("soundfile", "audio").write(sample.path(folder, ".wav"), wave, 8000)
    return folder


def write_whisper(folder: Path) -> Path:
    import torch
    import transformers

    sizes = {"d_model": 16, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "encoder_layers": 2, "decoder_layers": 1}
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        model = transformers.WhisperModel(transformers.WhisperConfig.from_dict({"init_std": 0.2, **sizes, **heads}))
    model.save_pretrained(folder)
    return folder


TOY = Toy(write_data)
