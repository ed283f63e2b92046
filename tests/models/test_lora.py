import pytest
import torch
from tiny_text import save_encoder
from tiny_vision import save_model

from farshore.modalities.image.modality import Image
from farshore.modalities.text.modality import Text
from farshore.models.network import Network
from farshore.settings import Settings
from farshore.testing import check_method


@pytest.mark.parametrize("kind", ["hf-siglip", "timm-vit", "timm-resnet", "bert", "gpt2"])
def test_only_adapters_train_and_merging_keeps_the_outputs(kind, tmp_path):
    if "-" in kind:
        save_model(kind, tmp_path / "model")
        modality, x = Image(Settings(backbone=tmp_path / "model", image_size=32)), torch.rand(3, 3, 32, 32)
        backbone = modality.encoder()
    else:
        modality, x = Text(Settings(backbone=save_encoder(tmp_path, kind))), torch.randint(1, 12, (3, 5))
        backbone = modality.reader.fit([], None)
    before = {name: value.clone() for name, value in backbone.state_dict().items()}
    start = backbone.eval()(x)
    backbone.set_tune("lora")
    net = Network(backbone, 2).eval()
    torch.testing.assert_close(net.features(x), start)
    assert all(weight.requires_grad == ("lora_" in name) for name, weight in backbone.named_parameters())
    net(x).square().sum().backward()
    for weight in net.feature_parameters():
        weight.data -= 0.01 * weight.grad.sign()
    tuned, snapshot = net.features(x), net.snapshot()
    assert not torch.allclose(tuned, start, atol=1e-3)

    net.strip()
    torch.testing.assert_close(net.features(x), tuned, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(net.changing_state(), snapshot)
    assert backbone.state_dict().keys() == before.keys()
    assert not any(type(layer).__module__.startswith("peft") for layer in net.modules())


def test_a_method_that_needs_the_whole_network_keeps_the_contract():
    check_method("miro", "text", tune="lora")
