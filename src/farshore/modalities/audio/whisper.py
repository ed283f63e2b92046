"""The encoder of Whisper (Radford et al., 2022) as a frozen backbone, run on each clip's own length."""

from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional as F

from farshore.errors import UsageError
from farshore.files import read_json
from farshore.models import hub
from farshore.models.backbone import Backbone
from farshore.models.temporal import PowerSpectrum, fixed_backbone, mean, split

RATE = 16_000
_FRAME, _HOP = 400, 160
_LEAD, _TAIL = RATE // 5, RATE
"""Silence before and after a clip. Whisper never heard a word without any, and reads such words much worse."""
_PEAK = 0.5
_ALL_LAYERS = "num_hidden_layers"
"""In a configuration it overrules `encoder_layers`. A run that stored it holds, and was trained on, every layer."""


class Encoder(nn.Module):
    """From a marked batch of waveforms to the mean of one layer's output over each clip, without the silence.

    Clips are brought to one peak level. One of 30 s has no room for silence, and is read as transformers reads it.
    """

    filters: Tensor

    def __init__(self, config: dict[str, Any], layer: int) -> None:
        from transformers import WhisperConfig
        from transformers.audio_utils import mel_filter_bank
        from transformers.models.whisper.modeling_whisper import WhisperEncoder

        super().__init__()
        kept = config.get(_ALL_LAYERS, layer)
        whole = WhisperConfig.from_dict(config | {"encoder_layers": kept}, attn_implementation="sdpa")
        with torch.random.fork_rng([]):
            self.model: Any = WhisperEncoder(whole)
        if layer < config["encoder_layers"]:  # The last norm was trained for the last layer.
            self.model.layer_norm = nn.LayerNorm(whole.d_model, elementwise_affine=False)
        self.spectrum = PowerSpectrum(_FRAME, _HOP)
        filters = mel_filter_bank(_FRAME // 2 + 1, whole.num_mel_bins, 0, RATE / 2, RATE, "slaney", "slaney")
        self.register_buffer("filters", torch.from_numpy(filters).float(), persistent=False)

    def forward(self, batch: Tensor) -> Tensor:
        values, mask = split(batch)
        waves = values[:, 0] * _PEAK / values.abs().amax(2).clamp(min=1e-5)
        longest = 2 * _HOP * self.model.config.max_source_positions
        length = mask.long().sum(2).clamp(max=longest)
        lead, total = (longest - length).clamp(max=_LEAD), (length + _LEAD + _TAIL).clamp(max=longest)
        states = self._states(*self._log_mel(waves, lead, total))
        time = 2 * _HOP * torch.arange(states.shape[1], device=batch.device)
        inside = (time + 2 * _HOP > lead) & (time < lead + length)
        return mean(states.transpose(1, 2), inside[:, None].to(states.dtype))

    def _log_mel(self, waves: Tensor, lead: Tensor, total: Tensor) -> tuple[Tensor, Tensor]:
        """(N, bins, frames) of the clips within their silence, mirrored at both ends; and the mask (N, 1, frames)."""
        waves = F.pad(waves, (_LEAD, _LEAD + _TAIL))
        time = torch.arange(waves.shape[1] - _LEAD + _FRAME, device=waves.device) - _FRAME // 2
        mirrored = (total - 1 - (total - 1 - time.abs()).abs()).clamp(min=0)
        power = self.spectrum(waves.gather(1, mirrored + _LEAD - lead)) @ self.filters
        mask = (_HOP * (torch.arange(power.shape[1], device=waves.device) + 1) <= total)[:, None].to(power.dtype)
        levels = (power.transpose(1, 2) * mask).clamp(min=1e-10).log10()
        return (torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) + 4) / 4 * mask, mask

    def _states(self, frames: Tensor, mask: Tensor) -> Tensor:
        model = self.model
        states = F.gelu(model.conv2(F.gelu(model.conv1(frames)) * mask)).transpose(1, 2)
        places = torch.arange(states.shape[1], device=states.device).clamp(max=model.config.max_source_positions - 1)
        states = states + model.embed_positions.weight[places]
        attended = (mask[:, :, None, ::2] - 1).expand(-1, -1, states.shape[1], -1) * 1e9
        for layer in model.layers:
            states = layer(states, attended)
        return model.layer_norm(states)


def read_config(folder: Path, name: str) -> dict[str, Any]:
    config = read_json(folder / "config.json")
    if config.get("model_type") != "whisper":
        raise UsageError(
            f"{name} is a {config.get('model_type')} model, and audio needs a Whisper model. "
            "Use --backbone openai/whisper-tiny, or log-mel-cnn."
        )
    return {key: value for key, value in config.items() if not key.startswith("_") and key != _ALL_LAYERS}


def whisper(config: dict[str, Any], layer: int, weights: Path | None = None) -> Backbone:
    """Up to `layer`, counted from 1, or from the end if negative. `weights` is a model's folder."""
    count = config["encoder_layers"]
    if not 1 <= abs(layer) <= count:
        raise UsageError(f"audio.layer is {layer}, and this encoder has {count} layers. Choose from 1 to {count}.")
    encoder = Encoder(config, layer if layer > 0 else count + 1 + layer)
    if weights is not None:
        _load(encoder.model, weights)
    return fixed_backbone(encoder, 1)


def _load(model: nn.Module, folder: Path) -> None:
    """Reads only the layers in use, and so none of the decoder, which is most of the file."""
    wanted = set(model.state_dict())
    found: dict[str, Tensor] = {}
    for path in hub.weight_files(folder):
        with safe_open(path, "pt") as file:
            names = {key.partition("encoder.")[2]: key for key in list(file.keys())}
            found |= {name: file.get_tensor(names[name]) for name in wanted & set(names)}
    hub.refuse_missing(sorted(wanted - set(found)), folder)
    model.load_state_dict(found)
