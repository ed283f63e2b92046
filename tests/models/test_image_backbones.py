import copy
import math
import shutil

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from tiny_vision import KINDS, normalized, save_model
from torch import nn

from farshore.errors import UsageError
from farshore.modalities.image.modality import Image
from farshore.models.small_maps import speed_up
from farshore.models.stages import split
from farshore.models.vision import Normalize, foreground
from farshore.settings import Settings


def image_type(backbone, size=32, module=None):
    return Image(Settings(backbone=backbone, image_size=size), module)


def slow_foreground_mean(patches):
    side = round(len(patches) ** 0.5)
    grid = patches.view(side, side, -1)
    edge = [grid[r, c] for r in range(side) for c in range(side) if min(r, c) == 0 or max(r, c) == side - 1]
    weights = []
    for patch in patches:
        nearest = sorted(float(torch.cosine_similarity(patch, other, 0)) for other in edge)[-math.ceil(len(edge) / 6) :]
        weights.append((1 - sum(nearest) / len(nearest)) ** 2 + 1e-4)
    return sum(weight * patch for weight, patch in zip(weights, patches, strict=True)) / sum(weights)


def own_features(kind, model, x):
    x = normalized(x)
    if kind in ("timm-vit", "hf-vit", "hf-dinov2"):
        tokens = model.forward_features(x) if kind == "timm-vit" else model(x).last_hidden_state
        means = nn.functional.normalize(torch.stack([slow_foreground_mean(each[1:]) for each in tokens]))
        return torch.cat([tokens[:, 0], means * tokens[:, :1].norm(dim=2)], 1)
    if kind in ("hf-siglip", "hf-clip"):
        return getattr(model, "visual_projection", nn.Identity())(model.vision_model(x).pooler_output)
    if kind == "hf-mae":
        model.config.mask_ratio = 0.0
        return model(x).last_hidden_state[:, 0]
    if kind.startswith("hf"):
        return model(x).pooler_output.flatten(1)
    return model.forward_head(model.forward_features(x), pre_logits=True)


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_a_backbone_gives_the_library_s_features_and_restores_without_its_folder(kind, tmp_path):
    model = save_model(kind, tmp_path / "model")
    size = 56 if kind == "timm-swin" else 32
    image = image_type(tmp_path / "model", size)
    backbone = image.encoder()
    assert all(layer.training for layer in backbone.modules())
    assert len(backbone.blocks) == {"timm-swin": 1, "hf-dinov3-convnext": 4, "timm-convnext": 4}.get(kind, 5)

    x = torch.rand(3, 3, size, size)
    features = backbone.eval()(x)
    assert features.shape == (3, backbone.width)
    torch.testing.assert_close(features, own_features(kind, model, x))
    maps = backbone.maps(x)
    for block, output in zip(backbone.blocks, maps, strict=True):
        assert output.shape[2 if block.layout == "tokens" else 1] == block.width
    if kind.endswith(("resnet", "vit", "dinov2")):
        torch.testing.assert_close(backbone.readout.positions(maps[-1]).mean((2, 3)), features)

    image.save(tmp_path / "preprocess")
    shutil.rmtree(tmp_path / "model")
    restored = image_type(tmp_path / "model", size).restore(tmp_path / "preprocess")
    restored.load_state_dict(backbone.state_dict())
    assert torch.equal(restored.eval()(x), features)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.endswith(("resnet", "clip", "siglip"))])
@pytest.mark.parametrize("size", [8, 43])
def test_any_image_size_works(kind, size, tmp_path):
    save_model(kind, tmp_path / "model")
    backbone = image_type(tmp_path / "model", size).encoder()
    assert backbone(torch.rand(2, 3, size, size)).shape == (2, backbone.width)


@pytest.mark.parametrize(
    ("name", "message"),
    [("resnet18.a1_in1", "Did you mean 'resnet18.a1_in1k'"), ("convnett", "'convnet'"), ("./absent", "does not exist")],
)
def test_a_wrong_name_is_explained(name, message):
    with pytest.raises(UsageError, match=message):
        image_type(name).encoder()


def test_a_timm_name_without_a_tag_takes_timm_s_default(monkeypatch):
    def refuse(name):
        raise UsageError(name)

    monkeypatch.setattr("farshore.models.pretrained.locate", refuse)
    for name, hub_id in ("resnet18", "timm/resnet18.a1_in1k"), ("resnet18.tv_in1k", "timm/resnet18.tv_in1k"):
        with pytest.raises(UsageError, match=f"^{hub_id}$"):
            image_type(name).encoder()


@pytest.mark.parametrize("kind", ["timm-resnet", "hf-vit"])
def test_damaged_weights_are_named(kind, tmp_path):
    save_model(kind, tmp_path / "model")
    weights = tmp_path / "model" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:100])
    with pytest.raises(UsageError, match=r"Cannot build the backbone in .*model"):
        image_type(tmp_path / "model").encoder()


@pytest.mark.parametrize(("kind", "scale"), [("timm-resnet", 0.2), ("timm-convnext", 0.02), ("hf-dinov2", 0.02)])
def test_layernorm_families_get_a_low_learning_rate(kind, scale, tmp_path):
    save_model(kind, tmp_path / "model")
    assert Image(Settings(backbone=tmp_path / "model", tune="all")).defaults().backbone_lr_scale == scale


class Skipping(nn.Module):
    """Its children run in turn, but do not give its output."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.c = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 2, 2), nn.Conv2d(4, 4, 1)

    def forward(self, x):
        x = self.b(self.a(x))
        return x + self.c(x)


@torch.no_grad()
def test_a_module_of_plain_layers_is_split_copied_and_saved(tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 6, 3, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    image, x = image_type("custom", module=module), torch.rand(2, 3, 32, 32)
    backbone = image.encoder()
    assert [block.width for block in backbone.blocks] == [4, 6]
    assert not {*backbone.parameters()} & {*module.parameters()}
    image.save(tmp_path)
    restored = image_type("custom").restore(tmp_path)
    restored.load_state_dict(backbone.state_dict())
    assert torch.equal(restored(x), module(x))


@torch.no_grad()
def test_a_module_with_its_own_code_stays_whole_and_is_needed_again(tmp_path):
    module, x = Skipping(), torch.rand(2, 3, 32, 32)
    image = image_type("custom", module=module)
    backbone = image.encoder()
    image.save(tmp_path)
    with pytest.raises(UsageError, match=r"farshore.load\(run, backbone=module\)"):
        image_type("custom").restore(tmp_path)
    restored = image_type("custom", module=Skipping()).restore(tmp_path)
    restored.load_state_dict(backbone.state_dict())
    assert torch.equal(restored(x), module(x).mean((2, 3)))


def test_a_module_that_takes_no_images_is_refused():
    with pytest.raises(UsageError, match="cannot take RGB images"):
        image_type("custom", module=nn.Linear(5, 5)).encoder()


@pytest.mark.parametrize("place", [(1, 1), (4, 6), (0, 3)])
def test_pooling_favours_what_is_unlike_the_background_wherever_it_lies(place):
    torch.manual_seed(0)
    grid = torch.randn(32) + 0.1 * torch.randn(8, 8, 32)
    grid[place] = torch.randn(32)
    weights = foreground(grid.view(1, 64, 32)).view(8, 8)
    assert weights[place] > 0.9 * weights.sum()
    torch.testing.assert_close(foreground(torch.ones(1, 64, 32)), torch.ones(1, 64))


@pytest.mark.parametrize("size", [(1, 1), (2, 2), (5, 4), (20, 20)])
@pytest.mark.parametrize("options", [{}, {"stride": 2}, {"stride": (1, 2), "bias": False}, {"groups": 2}])
def test_small_maps_get_pytorch_s_outputs_and_gradients(size, options):
    torch.manual_seed(0)
    plain = nn.Conv2d(4, 6, 3, padding=1, **options)
    quick = copy.deepcopy(plain)
    speed_up(quick)
    x = torch.randn(3, 4, *size, requires_grad=True)
    found = [(y := layer(x), *torch.autograd.grad(y.sin().sum(), [x, *layer.parameters()])) for layer in (plain, quick)]
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_large_kernels_shrink_without_changing_what_a_resnet_computes():
    torch.manual_seed(0)
    model, x = timm.create_model("resnet10t", num_classes=0), torch.rand(8, 3, 32, 32)
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.normal_(std=0.5)[0] = 1e-6
            elif isinstance(layer, nn.BatchNorm2d):
                layer.momentum = 1
                layer.weight.fill_(1)
        model(x)
        expected = model.eval()(x)
        backbone = split(model, Normalize(), 32, 32).eval()
        torch.testing.assert_close(backbone(x), expected, atol=1e-3, rtol=1e-3)
    for layer in backbone.modules():
        if isinstance(layer, nn.Conv2d):
            assert layer.weight.square().sum((1, 2, 3)).mean().item() == pytest.approx(2, rel=0.01)


@pytest.mark.parametrize("kind", ["hf-dinov2", "hf-vit"])
def test_weights_that_do_not_load_are_an_error(kind, tmp_path):
    save_model(kind, tmp_path / "model")
    path = tmp_path / "model" / "model.safetensors"
    save_file({f"_orig_mod.{name}": value.clone() for name, value in load_file(path).items()}, path)
    with pytest.raises(UsageError, match=r"lack embed.*_orig_mod"):
        image_type(tmp_path / "model").encoder()


@pytest.mark.parametrize("kind", ["hf-siglip", "hf-clip", "hf-dinov2"])
@torch.no_grad()
def test_positions_are_interpolated_as_the_library_does_for_any_shape(kind, tmp_path):
    model, x = save_model(kind, tmp_path / "model"), torch.rand(2, 3, 24, 48)
    keywords = {} if kind == "hf-dinov2" else {"interpolate_pos_encoding": True}
    tokens = getattr(model, "vision_model", model)(normalized(x), output_hidden_states=True, **keywords).hidden_states
    torch.testing.assert_close(image_type(tmp_path / "model").encoder().maps(x)[1], tokens[1], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("kind", "size"), [("hf-siglip", 32), ("timm-clip", 32), ("hf-dinov2", 224)])
def test_clip_and_siglip_default_to_their_own_size(kind, size, tmp_path):
    save_model(kind, tmp_path / "model")
    assert image_type(tmp_path / "model", size=None).size == size


@pytest.mark.parametrize("kind", ["timm-resnet", "hf-dinov2"])
def test_the_first_stages_give_the_mean_of_their_map_and_restore(kind, tmp_path):
    save_model(kind, tmp_path / "model")
    settings = Settings(backbone=str(tmp_path / "model"), image_size=32, options={"image": {"stages": 1}})
    whole, cut = image_type(settings.backbone).encoder().eval(), Image(settings)
    x, backbone = torch.rand(2, 3, 32, 32), cut.encoder().eval()
    torch.testing.assert_close(backbone(x), whole.maps(x)[1].mean((2, 3) if kind == "timm-resnet" else 1))
    cut.save(tmp_path)
    assert Image(settings).restore(tmp_path).state_dict().keys() == backbone.state_dict().keys()
