"""Tiny image models saved as the hubs ship them, and indexes of image files."""

import copy
import json

import pandas as pd
import torch
from safetensors.torch import save_file

from farshore.data.index import Index

MEAN, STD = [0.3, 0.4, 0.5], [0.2, 0.3, 0.4]
_TIMM = {
    "timm-resnet": ("resnet18", {"channels": [8, 8, 16, 16], "layers": [1, 1, 1, 2]}),
    "timm-vit": ("vit_tiny_patch16_224", {"embed_dim": 12, "depth": 4, "img_size": 32, "patch_size": 8}),
    "timm-siglip": ("vit_base_patch16_siglip_224", {"embed_dim": 12, "depth": 4, "img_size": 32, "patch_size": 8}),
    "timm-clip": ("vit_base_patch16_clip_224", {"embed_dim": 12, "depth": 4, "img_size": 32, "patch_size": 8}),
    "timm-dinov3": ("vit_small_patch16_dinov3", {"embed_dim": 24, "depth": 4, "num_heads": 2, "patch_size": 8}),
    "timm-convnext": ("convnext_atto", {"dims": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}),
    "timm-swin": (
        "swin_tiny_patch4_window7_224",
        {"embed_dim": 6, "depths": [1, 1], "num_heads": [1, 1], "img_size": 56},
    ),
}
_VIT = {"hidden_size": 12, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
WORDS = ["<pad>", "<unk>", "a", "photo", "of", "dog", "art", "painting", "3", "three", "<end>"]
_TEXT = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
_IDS = {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": len(WORDS) - 1}
_TOWERS = {"vision_config": {**_VIT, "intermediate_size": 16}, "text_config": {**_TEXT, **_IDS}}
_TRANSFORMERS = {
    "hf-resnet": ("resnet", {"embedding_size": 8, "hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 2]}),
    "hf-vit": ("vit", {**_VIT, "intermediate_size": 16}),
    "hf-dinov2": ("dinov2", _VIT),
    "hf-convnext": ("convnext", {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}),
    "hf-dinov3-convnext": ("dinov3_convnext", {"hidden_sizes": [8, 8, 16, 16], "depths": [1, 1, 1, 1]}),
    "hf-dinov3": ("dinov3_vit", {**_VIT, "hidden_size": 16, "intermediate_size": 16, "num_register_tokens": 2}),
    "hf-mae": ("vit_mae", {**_VIT, "intermediate_size": 16}),
    "hf-siglip": ("siglip", _TOWERS),
    "hf-clip": ("clip", {**_TOWERS, "projection_dim": 10}),
}
KINDS = (*_TIMM, *_TRANSFORMERS)


def save_model(kind, folder):
    """Returns the library's own model, in eval mode."""
    torch.manual_seed(0)
    folder.mkdir(parents=True)
    if kind in _TRANSFORMERS:
        from transformers import AutoConfig, AutoModel

        name, arguments = _TRANSFORMERS[kind]
        model = AutoModel.from_config(AutoConfig.for_model(name, **copy.deepcopy(arguments)))
        for weight in model.parameters():  # Fresh norms, biases and layer scales would hide a mix-up among them.
            weight.data += 0.1 * torch.randn_like(weight)
        if "text_config" in arguments:
            save_tokenizer(folder)
        model.save_pretrained(folder)
        (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": MEAN, "image_std": STD}))
        return model.eval()
    import timm

    name, arguments = _TIMM[kind]
    model = timm.create_model(name, num_classes=3, **arguments, **({"zero_init_last": False} if "res" in name else {}))
    if "dinov3" in name:  # Its layer scales start near zero.
        for weight in model.parameters():
            weight.data += 0.1 * torch.randn_like(weight)
    side = arguments.get("img_size", 32)
    known = dict(model.pretrained_cfg, mean=MEAN, std=STD, input_size=[3, side, side], num_classes=3)
    config = {"architecture": name, "num_classes": 3, "model_args": arguments, "pretrained_cfg": known}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model.eval()


def save_tokenizer(folder):
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(WORDS)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", len(WORDS) - 1)])
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>").save_pretrained(folder)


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
