import torch

from farshore.nn.jigsaw import gray_tiles, orders, shuffle_tiles


def test_orders_are_fixed_distant_permutations_with_the_intact_one_first():
    chosen = orders(30)
    torch.manual_seed(5)
    assert torch.equal(chosen, orders.__wrapped__(30))
    assert torch.equal(chosen[0], torch.arange(9)) and (chosen.sort().values == chosen[0]).all()
    assert ((chosen[:, None] != chosen).sum(2) + 9 * torch.eye(31)).min() >= 7


def test_tiles_go_where_the_order_says_and_the_inverse_restores_them():
    x, order = torch.rand(2, 3, 14, 10), orders(30)[[4, 9]]
    shuffled = shuffle_tiles(x, order)
    row, column = divmod(int(order[1, 5]), 3)
    assert torch.equal(shuffled[1, :, 4:8, 6:9], x[1, :, 4 * row : 4 * row + 4, 3 * column : 3 * column + 3])
    assert torch.equal(shuffle_tiles(shuffled, order.argsort(1)), x)


def test_whole_tiles_lose_their_colour_with_the_given_chance():
    torch.manual_seed(0)
    x = torch.rand(100, 3, 6, 6)
    y = gray_tiles(x, 0.1)
    shares = torch.nn.functional.avg_pool2d((y[:, :1] == y[:, 1:2]).float(), 2)
    assert set(shares.unique().tolist()) == {0, 1} and 0.07 < shares.mean() < 0.13
    assert torch.equal(gray_tiles(x, 0), x)
