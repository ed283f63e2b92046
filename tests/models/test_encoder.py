import pytest
import torch
from small_modalities import assert_exports
from tiny_text import SIZES, tiny_encoder

from farshore.models.encoder import encoder_of, longest_input, split_encoder
from farshore.nn.tensors import stack

TEXTS = [torch.tensor(ids) for ids in ([0, 6, 2], [0, 7, 8, 9, 10, 11, 2], [0])]
BATCH = stack([ids + 1 for ids in TEXTS])


@pytest.mark.parametrize("kind", SIZES)
def test_blocks_equal_the_model_on_each_text_alone(kind):
    encoder = encoder_of(tiny_encoder(kind))
    expected = torch.cat([encoder(input_ids=ids[None]).last_hidden_state.mean(1) for ids in TEXTS])
    backbone = split_encoder(encoder).eval()
    torch.testing.assert_close(backbone(BATCH), expected, atol=1e-5, rtol=1e-4)
    maps = backbone.maps(BATCH)
    for block, tokens in zip(backbone.blocks, maps, strict=True):
        assert torch.equal((tokens != 0).any(2), BATCH > 0) and tokens.shape[2] == block.width
    assert torch.equal(backbone(maps[0]), backbone(BATCH))
    backbone(BATCH).square().sum().backward()
    assert all(weight.grad is not None for weight in backbone.parameters() if weight.requires_grad)


@pytest.mark.parametrize(("kind", "blocks"), [("bert", 5), ("distilbert", 4), ("roberta", 3), ("mpnet", 2)])
def test_stages_and_the_longest_input(kind, blocks):
    encoder = tiny_encoder(kind)
    longest, backbone = longest_input(encoder), split_encoder(encoder)
    assert len(backbone.blocks) == blocks
    assert backbone(torch.full((1, longest), 7)).isfinite().all()
    with pytest.raises((IndexError, RuntimeError)):
        backbone(torch.full((1, longest + 1), 7))


def test_exports_with_free_batch_and_length():
    assert_exports(split_encoder(tiny_encoder("roberta")).eval(), BATCH[:2, :4].clone(), BATCH)


@pytest.mark.parametrize("kind", ["bert", "distilbert", "roberta"])
def test_a_frozen_pass_in_bfloat16_is_near_the_one_in_32_bits(kind):
    backbone = split_encoder(tiny_encoder(kind)).eval()
    backbone.set_tune("head")
    torch.testing.assert_close(backbone.prefix(BATCH, bfloat16=True), backbone.prefix(BATCH), atol=0.02, rtol=0)
