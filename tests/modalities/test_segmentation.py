import numpy as np
import pytest
import torch
from PIL import Image
from tiny_vision import index_of, save_model

from farshore.errors import UsageError
from farshore.modalities.segmentation.modality import Segmentation
from farshore.models.network import Network
from farshore.nn.classifier import IGNORE, cross_entropy
from farshore.settings import Settings


def write(folder, masks, images=None, **extras):
    folder.mkdir(exist_ok=True)
    for number, mask in enumerate(masks):
        mask = np.array(mask, np.uint8)
        Image.fromarray(mask).save(folder / f"mask{number}.png")
        Image.fromarray(mask if images is None else images[number]).save(folder / f"{number}.png")
    numbers = range(len(masks))
    return index_of([folder / f"{n}.png" for n in numbers], [folder / f"mask{n}.png" for n in numbers], **extras)


def segmentation(backbone="convnet", size=16, **options):
    return Segmentation(Settings(backbone=backbone, image_size=size, options={"segmentation": options}))


def fitted(index, *arguments, **options):
    modality = segmentation(*arguments, **options)
    modality.target.names = modality.find_classes(index)
    return modality, modality.fit(index)


def restored(modality, folder):
    modality.save(folder)
    again = Segmentation(modality.settings)
    return again, again.restore(folder)


def test_255_is_ignored_beside_other_values_and_so_is_an_unknown_class(tmp_path):
    modality, _ = fitted(write(tmp_path / "a", [[[0, 255]], [[10, 2]]]))
    assert modality.target.names == ["0", "2", "10"]
    assert modality.targets(write(tmp_path / "b", [[[10, 255, 7, 0]]]))[0].tolist() == [[2, IGNORE, IGNORE, 0]]
    warning = modality.warnings(write(tmp_path / "b", [[[10, 255, 7, 0]]]))[0]
    assert "25% of the pixels have mask values that the model does not learn (7)" in warning
    assert not modality.warnings(write(tmp_path / "c", [[[10, 2, 255]]])) + modality.warnings(index_of([], []))


@pytest.mark.parametrize(("names", "classes"), [([], ["background", "foreground"]), (["ok", "crack"], ["ok", "crack"])])
def test_0_and_255_are_two_classes_and_the_run_remembers_it(tmp_path, names, classes):
    modality, _ = fitted(write(tmp_path / "a", [[[0, 255]], [[0, 0]]], classes=names))
    assert modality.target.names == classes
    again, _ = restored(modality, tmp_path / "run")
    assert again.targets(write(tmp_path / "b", [[[255, 255]]], classes=names))[0].tolist() == [[1, 1]]


def test_listed_classes_match_by_name_and_unseen_ones_are_not_scored(tmp_path):
    modality, _ = fitted(write(tmp_path / "a", [[[0, 2]]], classes=["sky", "car", "road"]))
    assert modality.target.names == ["sky", "car", "road"]
    other = write(tmp_path / "b", [[[0, 1, 2, 3]]], classes=["road", "sky", "car", "bus"])
    assert modality.targets(other)[0].tolist() == [[2, 0, IGNORE, IGNORE]]


def test_classes_can_be_joined_and_left_out(tmp_path):
    index = write(tmp_path, [[[0, 1, 2, 3]]], classes=["sky", "car", "road", "bus"])
    modality = Segmentation(Settings(rename={"bus": "car"}, classes="car,road"))
    assert modality.find_classes(index) == ["car", "road"]
    assert modality.targets(index)[0].tolist() == [[IGNORE, 0, 1, 0]]


@pytest.mark.parametrize(
    ("mask", "names", "message"),
    [
        ([[0, 0]], [], "fewer than two classes"),
        ([[0, 5]], ["a", "b"], r"mask0.png holds the value 5"),
        ([range(256)], [], "smoothed or JPEG"),
    ],
)
def test_masks_that_make_no_sense_are_refused(tmp_path, mask, names, message):
    with pytest.raises(UsageError, match=message):
        segmentation().find_classes(write(tmp_path, [mask], classes=names))


def test_coloured_masks_need_a_table_which_the_run_keeps(tmp_path):
    index = write(tmp_path / "a", [[[(255, 0, 0), (0, 0, 0), (1, 2, 3)]], [[(0, 0, 0)] * 3]])
    (problem,) = segmentation().check(index)
    assert problem.where == "0.png" and "segmentation.colours" in problem.fix
    table = tmp_path / "colours.txt"
    table.write_text("0 0 0 ground\n255,0\n")
    with pytest.raises(UsageError, match="Line 2"):
        fitted(index, colours=table)
    table.write_text("0 0 0 ground\n255, 0, 0\tred car\n")
    modality, _ = fitted(index, colours=table)
    table.unlink()
    again, _ = restored(modality, tmp_path / "run")
    assert modality.target.names == ["ground", "red car"] and not again.check(index)
    assert [mask.tolist() for mask in again.targets(index)] == [[[1, 0, IGNORE]], [[0, 0, 0]]]


def test_check_names_mis_sized_masks(tmp_path):
    write(tmp_path, [np.zeros((4, 6))] * 3, [np.zeros(size, np.uint8) for size in ((4, 6), (6, 4), (4, 6))])
    images = [tmp_path / f"{n}.png" for n in range(3)]
    problems = segmentation().check(index_of(images, [tmp_path / "mask0.png", tmp_path / "mask1.png", ""]))
    assert [(problem.where, problem.fatal) for problem in problems] == [("1.png", True)]
    assert "6 x 4 pixels, and its image 4 x 6" in problems[0].what


@pytest.mark.parametrize("options", [{"scale": 1}, {"scale": 2}, {"longest_side": 32}])
def test_crops_and_masks_stay_aligned_and_padding_is_ignored(tmp_path, options):
    squares = np.kron(np.random.default_rng(0).integers(0, 2, (4, 5)), np.full((16, 16), 200))
    index = write(tmp_path, [squares, squares[12:20, 10:22]])
    modality, _ = fitted(index, jitter=0, **options)
    torch.manual_seed(0)
    x, y = modality.augment(modality.decode(index) * 20, modality.targets(index) * 20)
    assert x.shape == (40, 3, 16, 16) and y.shape == (40, 16, 16) and y.dtype == torch.int64
    agree = ((x[:, 0] > 100 / 255) == y)[y != IGNORE].float().mean()
    assert agree == 1 if options == {"scale": 1} else agree > 0.98
    assert (y[::2] != IGNORE).all() and (y[1::2] == IGNORE).any()
    assert modality.augment(modality.decode(index), None)[1] is None


@pytest.mark.parametrize("side", [100, 700])
def test_crops_find_a_rare_class(tmp_path, side):
    mask = np.zeros((side, side))
    mask[-4:, 20:23] = 1
    index, shares = write(tmp_path, [mask]), []
    torch.manual_seed(0)
    for focus in 0, 1:
        modality, _ = fitted(index, focus=focus)
        _, y = modality.augment(modality.decode(index) * 40, modality.targets(index) * 40)
        shares.append((y == 1).flatten(1).any(1).float().mean())
    assert shares[0] < 0.1 and 0.3 < shares[1] < 0.7


@pytest.mark.parametrize("size", [(1, 1), (20, 21), (57, 130)])
def test_tiles_give_what_the_whole_image_gives(size):
    def model(x):
        assert max(x.shape[2:]) <= 20
        return torch.cat([x, x.square()], 1)

    image = torch.randint(256, (3, *size), dtype=torch.uint8)
    (logits,) = segmentation(tile=20).logits(model, [image])
    torch.testing.assert_close(logits, torch.cat([image / 255, (image / 255).square()]))
    assert segmentation(longest_side=16).logits(model, [image])[0].shape == (6, *size)


@pytest.mark.parametrize("kind", ["timm-resnet", "hf-resnet"])
@torch.no_grad()
def test_deeplab_is_the_same_resnet_on_a_finer_grid(tmp_path, kind):
    save_model(kind, tmp_path / "model")
    index, x = write(tmp_path / "a", [[[0, 1]]]), torch.rand(1, 3, 96, 64)
    dilated = fitted(index, f"deeplabv2-{tmp_path / 'model'}")[1].eval()
    plain = fitted(index, tmp_path / "model")[1].eval()
    assert dilated.dilations == (6, 12, 18, 24) and dilated(x).shape[2:] == (12, 8)
    torch.testing.assert_close(dilated(x)[:, :, ::4, ::4], plain.maps(x)[-1])
    with pytest.raises(UsageError, match="needs a plain ResNet"):
        fitted(index, "deeplabv2-convnet")


@pytest.mark.parametrize("kind", ["timm-resnet", "timm-vit", "timm-convnext", "hf-vit", "hf-dinov2"])
def test_every_family_segments_and_restores(tmp_path, kind):
    save_model(kind, tmp_path / "model")
    modality, backbone = fitted(write(tmp_path / "a", [[[0, 1]]]), tmp_path / "model", 32)
    assert all(p.requires_grad for p in backbone.readout.parameters())
    assert {p.requires_grad for p in backbone.blocks.parameters()} == {kind == "timm-resnet"}
    _, again = restored(modality, tmp_path / "run")
    again.load_state_dict(backbone.state_dict())
    image = torch.randint(256, (3, 37, 50), dtype=torch.uint8)
    (first,), (second,) = (modality.logits(each.eval(), [image]) for each in (backbone, again))
    assert first.shape == (backbone.width, 37, 50) and torch.equal(first, second)


@torch.no_grad()
def test_the_small_network_predicts_every_pixel_and_reads_a_crop_as_the_whole_image(tmp_path):
    save_model("timm-resnet", tmp_path / "model")
    index, x = write(tmp_path / "a", [[[0, 1]]]), torch.rand(1, 3, 160, 160)
    backbone = fitted(index, tmp_path / "model", full_resolution=True, standardize=True)[1].eval()
    assert backbone(x[:, :, :37, :50]).shape == (1, backbone.width, 37, 50)
    first = backbone.blocks[0]
    torch.testing.assert_close(first(0.4 * x + 0.3), first(x), atol=0.01, rtol=0)
    x[:, :, 140:] = 0
    torch.testing.assert_close(first(x[:, :, :128])[:, :, :64], first(x)[:, :, :64])
    save_model("timm-vit", tmp_path / "vit")
    with pytest.raises(UsageError, match="needs a convolutional network"):
        fitted(index, tmp_path / "vit", full_resolution=True)


@pytest.mark.parametrize("name", Segmentation.shifts)
def test_shifts_change_an_image_and_leave_its_pixels_in_place(tmp_path, name):
    mask = np.zeros((24, 24))
    mask[:, 9:14] = 1
    index, modality = write(tmp_path, [mask], [(80 + 100 * mask).astype(np.uint8)]), segmentation()
    (before,), (after,) = map(modality.decode, (index, modality.shifts[name](index, np.random.default_rng(0))))
    assert (before.float() - after).abs().mean() > 2
    assert sorted(after.float().mean((0, 1)).topk(5).indices.tolist()) == list(range(9, 14))


def test_twenty_images_teach_a_thin_class_of_one_pixel_in_a_thousand(tmp_path):
    random = np.random.default_rng(0)
    masks = np.zeros((24, 128, 128), np.uint8)
    for mask, (top, left) in zip(masks, random.integers(0, 120, (24, 2)), strict=True):
        mask[top : top + 6, left : left + 3] = 255
    images = (random.integers(60, 140, masks.shape) + masks // 3).astype(np.uint8)
    index = write(tmp_path, masks, images)
    torch.manual_seed(0)
    modality, backbone = fitted(index.take(slice(20)))
    net, samples, targets = Network(backbone, 2), modality.decode(index), modality.targets(index)
    optimizer = torch.optim.AdamW(net.parameters(), modality.defaults().lr)
    for _ in range(60):
        rows = torch.randint(20, (8,))
        x, y = modality.augment([samples[row] for row in rows], [targets[row] for row in rows])
        optimizer.zero_grad()
        cross_entropy(net(x), y).backward()
        optimizer.step()
    with torch.no_grad():
        found = torch.stack(modality.logits(net.eval(), samples[20:])).argmax(1) == 1
    truth = torch.stack(targets[20:]) == 1
    assert (found & truth).sum() / (found | truth).sum() > 0.6
