import numpy as np
import pytest
import torch
from small_modalities import assert_restores, fitted, index_of, model_inputs

from farshore.errors import UsageError
from farshore.modalities.points.modality import Points

CLOUD = np.random.default_rng(0).exponential(size=(300, 3)) * [1, 4, 2]


def clouds(*arrays):
    return index_of(source=list(arrays))


def points(train=None, **options):
    return fitted(Points, train or clouds(CLOUD), "pointnet-small", **options)[0]


@pytest.mark.parametrize("options", [{}, {"align": True, "keep_scale": True}])
def test_any_number_of_points(options):
    index = clouds(CLOUD[:1], CLOUD[:2], CLOUD[:50], np.random.default_rng(0).random((20_000, 3)))
    modality = points(index, **options)
    x = model_inputs(modality, index)
    assert x.shape == (4, 128, 3) and [len(cloud.unique(dim=0)) for cloud in x] == [1, 2, 50, 128]
    for view in (
        modality.augment(modality.decode(index), None)[0],
        modality.perturb(x, True),
        modality.perturb(x, False),
    ):
        assert view.shape == x.shape and view.isfinite().all() and not torch.equal(view, x)


def test_order_place_size_and_neighbours_do_not_matter():
    x = model_inputs(points(), clouds(CLOUD, CLOUD[::-1], CLOUD * 7 + 5e6))
    torch.testing.assert_close(x[1:], x[:1].expand(2, -1, -1))
    assert torch.equal(model_inputs(points(), clouds(CLOUD[:9], CLOUD))[1], x[0])


def test_keep_scale_keeps_ratios_in_any_unit(tmp_path):
    index = clouds(CLOUD, 3 * CLOUD)
    modality, backbone = fitted(Points, clouds(CLOUD), "pointnet-small", keep_scale=True)
    x = model_inputs(modality, index)
    torch.testing.assert_close(x[1], 3 * x[0])
    millimetres = clouds(1000 * CLOUD)
    torch.testing.assert_close(model_inputs(points(millimetres, keep_scale=True), millimetres)[0], x[0])
    assert_restores(modality, backbone, index, tmp_path)


def test_align_undoes_any_rotation():
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(3, 3))).Q
    x = model_inputs(points(align=True), clouds(CLOUD, CLOUD @ rotation))
    torch.testing.assert_close(x[0], x[1])
    assert x[0].std(0).argmax() == 2


@pytest.mark.parametrize("up", "xyz")
def test_training_turns_clouds_about_the_up_axis(up):
    index = clouds(*[np.linspace(-1, 1, 200)[:, None] * np.eye(3)["xyz".index(up)]] * 8)
    modality = points(up=up)
    spread = modality.augment(modality.decode(index), None)[0].std(1)
    assert (spread[:, 2] > 5 * spread[:, :2].amax(1)).all()


def test_training_thins_clouds(monkeypatch):
    monkeypatch.setattr("farshore.modalities.points.modality._shake", lambda clouds, *_: clouds)
    index = clouds(*[np.random.default_rng(0).random((600, 3))] * 32)

    def distinct(**options):
        modality = points(**options)
        return sorted(len(cloud.unique(dim=0)) for cloud in modality.augment(modality.decode(index), None)[0])

    assert distinct(thin=1) == [128] * 32
    thinned = distinct(thin=0.125)
    assert 16 <= thinned[0] < 32 and thinned[-1] == 128


def test_check_names_unreadable_files(tmp_path):
    np.save(tmp_path / "good.npy", CLOUD)
    (tmp_path / "bad.npy").write_bytes(b"")
    (problem,) = points().check(clouds(str(tmp_path / "good.npy"), str(tmp_path / "bad.npy")))
    assert (problem.where, problem.fatal) == ("row1", True)


def test_a_misspelled_backbone():
    with pytest.raises(UsageError, match="Did you mean 'pointnet'"):
        fitted(Points, clouds(CLOUD), "pointnt")


def test_clouds_far_outside_the_training_scale_are_counted(tmp_path):
    train, new = clouds(CLOUD, 2 * CLOUD), clouds(CLOUD * 1000, CLOUD * 4, CLOUD / 100, CLOUD / 2)
    modality = points(train, keep_scale=True)
    modality.save(tmp_path)
    restored = Points(modality.settings)
    restored.restore(tmp_path)
    (warning,) = restored.warnings(new)
    assert warning.startswith("2 of 4 clouds are far outside")
    assert not restored.warnings(train) and not points(train).warnings(new)
