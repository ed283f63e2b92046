"""Tiny image models saved as the hubs ship them, and indexes of image files."""

import json

import pandas as pd
import torch
from safetensors.torch import save_file

from farshore.data.index import Index

MEAN, STD = [0.3, 0.4, 0.5], [0.2, 0.3, 0.4]
_TIMM = {
    "timm-resnet": ("resnet18", {"channels": [8, 8, 16, 16], "layers": [1, 1, 1, 2]}),
    "timm-vit": ("vit_tiny_patch16_224", {"embed_dim": 12, "depth": 4, "img_size": 32, "patch_size": 8}),
    "timm-convnext": ("convnext_atto", {"dims": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}),
    "timm-swin": (
        "swin_tiny_patch4_window7_224",
        {"embed_dim": 6, "depths": [1, 1], "num_heads": [1, 1], "img_size": 56},
    ),
}
_VIT = {"hidden_size": 12, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
_TRANSFORMERS = {
    "hf-resnet": ("resnet", {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 2]}),
    "hf-vit": ("vit", {**_VIT, "intermediate_size": 16}),
    "hf-dinov2": ("dinov2", _VIT),
    "hf-convnext": ("convnext", {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}),
}
KINDS = (*_TIMM, *_TRANSFORMERS)


def save_model(kind, folder):
    """Returns the library's own model, in eval mode."""
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    if kind in _TRANSFORMERS:
        from transformers import AutoConfig, AutoModel

        name, arguments = _TRANSFORMERS[kind]
        model = AutoModel.from_config(AutoConfig.for_model(name, **arguments))
        model.save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": MEAN, "image_std": STD}))
        return model.eval()
    import timm

    name, arguments = _TIMM[kind]
    model = timm.create_model(name, num_classes=3, **arguments, **({"zero_init_last": False} if "res" in name else {}))
    side = arguments.get("img_size", 32)
    known = dict(model.pretrained_cfg, mean=MEAN, std=STD, input_size=[3, side, side], num_classes=3)
    config = {"architecture": name, "num_classes": 3, "model_args": arguments, "pretrained_cfg": known}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model.eval()


def normalized(x):
    return (x - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)


def index_of(sources, masks=None, **extras):
    names = [getattr(source, "name", str(row)) for row, source in enumerate(sources)]
    labels = "a" if masks is None else ["mask" if mask else "" for mask in masks]
    meta = pd.DataFrame({"name": names, "domain": "d", "label": labels, "split": "", "group": ""})
    inputs = pd.DataFrame({"source": [str(source) for source in sources]})
    if masks is None:
        return Index("image", meta, inputs)
    return Index("segmentation", meta, inputs.assign(mask=[str(mask) for mask in masks]), extras=extras)
