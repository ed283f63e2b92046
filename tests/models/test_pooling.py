import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from small_modalities import assert_restores, fitted, index_of, model_inputs
from tiny_text import WORDS, save_encoder, tiny_encoder
from torch.nn import functional as F

from farshore.errors import UsageError
from farshore.modalities.text.modality import Text

TEXTS = ["good film", "bad book a b c", "a"]
INDEX = index_of(text=TEXTS)
FORMULAS = {
    "cls_token": lambda tokens: tokens[0],
    "max_tokens": lambda tokens: tokens.max(0).values,
    "mean_tokens": lambda tokens: tokens.mean(0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(0) / len(tokens) ** 0.5,
    "weightedmean_tokens": lambda tokens: (
        sum(place * token for place, token in enumerate(tokens, 1)) / sum(range(len(tokens) + 1))
    ),
    "lasttoken": lambda tokens: tokens[-1],
}


@pytest.fixture
def folder(tmp_path):
    return save_encoder(tmp_path / "model")


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))


def modules(*paths):
    return [{"path": path, "type": f"sentence_transformers.models.{path[2:] or 'Transformer'}"} for path in paths]


def tokens_of(text):
    ids = torch.tensor([[WORDS.index(word) for word in f"[CLS] {text} [SEP]".split()]])
    return tiny_encoder()(input_ids=ids).last_hidden_state[0]


def test_each_pooling_mode_equals_its_formula(folder):
    write(folder, {"1_Pooling/config.json": {f"pooling_mode_{mode}": True for mode in FORMULAS}})
    text, backbone = fitted(Text, INDEX, folder)
    expected = torch.stack(
        [torch.cat([pool(tokens) for pool in FORMULAS.values()]) for tokens in map(tokens_of, TEXTS)]
    )
    torch.testing.assert_close(backbone(model_inputs(text, INDEX)), expected, atol=1e-4, rtol=1e-4)
    assert backbone.width == expected.shape[1]


def test_prompt_case_length_dense_layer_and_normalization_follow_the_published_pipeline(folder, tmp_path):
    dense = {"in_features": 16, "out_features": 5, "activation_function": "torch.nn.modules.activation.Tanh"}
    files = {
        "modules.json": modules("", "1_Pooling", "2_Dense", "3_Normalize"),
        "1_Pooling/config.json": {"pooling_mode": "mean", "include_prompt": False},
        "2_Dense/config.json": dense,
        "config_sentence_transformers.json": {"prompts": {"ask": "query: ", "x": "f "}, "default_prompt_name": "ask"},
        "sentence_bert_config.json": {"max_seq_length": 8, "do_lower_case": True},
    }
    write(folder, files)
    weight, bias = torch.randn(5, 16) / 4, torch.randn(5)
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / "2_Dense" / "model.safetensors")
    text, backbone = fitted(Text, INDEX, folder)
    index = index_of(text=["GOOD film", "bad book a b c"])
    means = torch.stack([tokens_of(f"query : {each}")[3:].mean(0) for each in ("good film", "bad book a b")])
    expected = F.normalize(torch.tanh(means @ weight.T + bias))
    torch.testing.assert_close(backbone(model_inputs(text, index)), expected, atol=1e-4, rtol=1e-4)
    shutil.rmtree(folder)
    assert_restores(text, backbone, index, tmp_path / "run")


def test_an_unknown_module_is_refused(folder):
    write(folder, {"modules.json": modules("", "1_LSTM")})
    with pytest.raises(UsageError, match="LSTM module"):
        fitted(Text, INDEX, folder)


def test_weights_that_do_not_load_are_an_error(folder):
    weights = {f"_orig_mod.{name}": value.clone() for name, value in load_file(folder / "model.safetensors").items()}
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(UsageError, match=r"lack embeddings.*_orig_mod"):
        fitted(Text, INDEX, folder)
