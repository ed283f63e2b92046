import torch
from torch.nn import functional as F

from farshore.nn.attention import plain_attention

PARTS = torch.randn(3, 2, 4, 17, 8, generator=torch.Generator().manual_seed(0))


def test_in_bfloat16_it_is_near_the_fused_kernel_in_32_bits():
    expected = F.scaled_dot_product_attention(*PARTS).transpose(1, 2)
    torch.testing.assert_close(plain_attention(*PARTS.bfloat16()).float(), expected, atol=0.03, rtol=0)


def test_padding_is_neither_read_nor_written():
    real = torch.arange(17) < torch.tensor([[5], [17]])
    expected = F.scaled_dot_product_attention(*PARTS, real[:, None, None]).transpose(1, 2) * real[..., None, None]
    torch.testing.assert_close(plain_attention(*PARTS, [5, 17]), expected)
