import numpy as np
import pytest
import torch
from small_modalities import assert_exports, assert_restores, fitted, index_of, model_inputs

from farshore.errors import UsageError
from farshore.modalities.table.modality import Table

AGES = [float(age) for age in range(20, 60)]
COLOURS = ["red", "blue", "red", "green"] * 10
TRAIN = index_of(age=AGES, colour=COLOURS)


def read(train, index=None, **options):
    return model_inputs(fitted(Table, train, **options)[0], train if index is None else index)


def test_inputs_are_centred_numbers_and_one_hot_categories():
    x = read(TRAIN)
    scaled = (np.array(AGES) - 39.5) / 15
    np.testing.assert_allclose(x[:, 0], scaled / np.sqrt(1 + scaled**2 / 9), atol=1e-6)
    assert x[:2, 1:].tolist() == [[0.5, -0.25, -0.25], [-0.5, 0.75, -0.25]]


def test_missing_cells_are_average_and_far_values_are_bounded():
    x = read(TRAIN, index_of(age=[np.nan, np.inf, 100, 1e308, -1e308], colour=[None] * 5))
    assert not x[:2].any() and not x[:, 1:].any()
    assert 2 < x[2, 0] < x[3, 0] < 3.01 and x[4, 0] > -3.01


def test_an_outlier_in_training_leaves_the_others_apart():
    assert read(index_of(age=[*AGES, 1e12]))[:-1].std() > 0.5


def test_missingness_is_an_input_only_where_training_saw_enough():
    assert read(index_of(age=AGES + [np.nan] * 3)).shape[1] == 1
    assert read(index_of(age=AGES + [np.nan] * 10))[[0, -1], 1].tolist() == pytest.approx([-0.2, 0.8])


def test_order_extra_columns_and_spelling_do_not_matter():
    other = index_of(**{"extra": AGES, "Colour ": [f" {each.upper()}" for each in COLOURS], "age": AGES})
    assert torch.equal(read(TRAIN, other), read(TRAIN))


def test_a_missing_column_is_named():
    with pytest.raises(UsageError, match="'colour'"):
        read(TRAIN, index_of(age=AGES))


def test_numbers_held_as_strings_are_numbers():
    strings = index_of(age=[f"{age:g}" for age in AGES], colour=COLOURS)
    assert torch.equal(read(strings, TRAIN), read(TRAIN)) and torch.equal(read(TRAIN, strings), read(TRAIN))


def test_categories_match_when_another_file_has_them_as_numbers():
    for train in index_of(ward=["1", "2", "icu"] * 5), index_of(ward=["01", "02", "30"] * 5):
        assert read(train).shape[1] == 3
        assert torch.equal(read(train, index_of(ward=[1.0, 2.0])), read(train)[:2])


def test_notes_count_new_categories_and_stray_words():
    table, _ = fitted(Table, TRAIN)
    assert table.notes(TRAIN) == []
    odd = index_of(age=["31", "old", None], colour=["pink", "pink", None])
    (ages,), (colours,) = table.warnings(odd), table.notes(odd)
    assert "'age': 1 of 3" in ages and "old" in ages
    assert "'colour': 2 of 3" in colours and "pink" in colours


def test_categories_are_capped_and_useless_columns_dropped():
    train = index_of(colour=COLOURS, id=[f"id{age}" for age in AGES], same=[1.0] * 40, empty=[np.nan] * 40)
    assert read(train, index_of(colour=["red", "blue"]), max_categories=1).tolist() == [[0.5], [-0.5]]
    with pytest.raises(UsageError, match="No feature column"):
        read(index_of(same=[1.0] * 40))


def test_augmentation_blanks_whole_columns():
    table, _ = fitted(Table, TRAIN, blank=0.5)
    plain, x = read(TRAIN), table.augment(table.decode(TRAIN), None)[0]
    kept = (x[:, 1:] == plain[:, 1:]).all(1)
    assert 5 < kept.sum() < 35 and not x[~kept, 1:].any()


def test_restores_and_exports(tmp_path):
    table, backbone = fitted(Table, TRAIN, hidden="8,4")
    assert [block.width for block in backbone.blocks] == [8, 4]
    assert_restores(table, backbone, index_of(age=[1, np.nan], colour=["pink", "red"]), tmp_path)
    assert_exports(backbone, read(TRAIN)[:2], read(TRAIN))


def test_another_backbone_is_refused():
    with pytest.raises(UsageError, match="mlp"):
        fitted(Table, TRAIN, "resnet18")


@pytest.mark.parametrize("name", ["c{}", "Saint Anne {}"])
def test_every_category_that_five_rows_have_is_an_input(name):
    assert read(index_of(town=[name.format(n) for n in range(400)] * 5 + ["rare"] * 4)).shape[1] == 400
