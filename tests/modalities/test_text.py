import shutil
import string
from dataclasses import asdict

import pytest
import torch
from small_modalities import assert_restores, fitted, index_of, model_inputs
from tiny_text import WORDS, save_encoder

from farshore.errors import UsageError
from farshore.modalities.text import example
from farshore.modalities.text.modality import Text
from farshore.modalities.text.readability import Readability
from farshore.settings import Settings

TRAIN = index_of(text=["good film", "bad book a b c", "", "good good book"])


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


def words(ids):
    return " ".join(WORDS[each - 1] for each in ids)


def test_ids_are_shifted_and_padded_with_zero(encoder):
    text, backbone = fitted(Text, TRAIN, encoder)
    assert [words(ids) for ids in text.decode(TRAIN)[::2]] == ["[CLS] good film [SEP]", "[CLS] [SEP]"]
    x = model_inputs(text, TRAIN)
    assert (x > 0).sum(1).tolist() == [4, 7, 2, 5] and backbone(x).isfinite().all()
    assert text.lengths(TRAIN).argsort().tolist()[:2] == [2, 0]


def test_e5_gets_its_prefix(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "e5-tiny")
    with_prefix, without = fitted(Text, TRAIN, folder)[0], fitted(Text, TRAIN, folder, prefix="")[0]
    assert words(with_prefix.decode(TRAIN)[0]) == "[CLS] query : good film [SEP]"
    assert words(without.decode(TRAIN)[0]) == "[CLS] good film [SEP]"
    assert with_prefix.fingerprint() != without.fingerprint()


@pytest.mark.parametrize(("options", "limit"), [({}, 34), ({"max_tokens": 8}, 8)])
def test_long_texts_are_cut_and_counted(encoder, options, limit):
    text, backbone = fitted(Text, TRAIN, encoder, **options)
    index = index_of(text=["good " * 10_000, "a " * (limit - 1), "a " * (limit - 2), " "])
    assert [len(ids) for ids in text.decode(index)] == [limit, limit, limit, 2]
    assert backbone(model_inputs(text, index)).isfinite().all()
    cut, empty = text.notes(index)
    assert "2 of 4" in cut and f"{limit} tokens" in cut and "1 of 4" in empty


def test_special_tokens_in_a_text_are_text(encoder):
    assert "[PAD]" not in words(fitted(Text, TRAIN, encoder)[0].decode(index_of(text=["a [PAD] b"]))[0])


@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5"])
def test_restores_without_the_models_folder(kind, tmp_path):
    folder = save_encoder(tmp_path / "model", kind, special=kind == "bert")
    text, backbone = fitted(Text, TRAIN, folder)
    shutil.rmtree(folder)
    assert_restores(text, backbone, TRAIN, tmp_path / "run")


def test_a_folder_without_a_tokenizer_is_refused(encoder, tmp_path):
    folder = shutil.copytree(encoder, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer*"))
    with pytest.raises(UsageError, match="cannot be used as a text encoder"):
        fitted(Text, TRAIN, folder)


def test_perturbed_ids_close_up(encoder):
    text, _ = fitted(Text, TRAIN, encoder)
    x = torch.arange(1, 41).repeat(4, 1)
    for row in text.perturb(x, strong=True):
        kept = row[row > 0]
        assert row[0] == 1 and 15 < len(kept) < 40 and (row[: len(kept)].diff() > 0).all()


def test_mlp_counts_the_commonest_words_and_pairs(tmp_path):
    train = index_of(text=["Not good", "not good at all", "good", "好看"])
    text, backbone = fitted(Text, train, weighting="raw", max_features=3, hidden="4,4")
    assert model_inputs(text, index_of(text=["good, NOT good", "", "new"])).tolist() == [[2, 1, 1], [0] * 3, [0] * 3]
    assert not text.pretrained() and text.tunes() == ("all",)
    assert_restores(text, backbone, train, tmp_path)
    assert model_inputs(fitted(Text, train)[0], index_of(text=["很好"])).count_nonzero() == 1


def test_mlp_needs_words():
    with pytest.raises(UsageError, match="no words"):
        fitted(Text, index_of(text=["", "?"]))


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ("words", {"ab", "किताब", "ab किताब"}),
        ("characters", {"# a", "#ab", "#b ", "# ab", "#ab ", "# ab "}),
        ("both", {"ab", "# a", "#ab", "#b ", "# ab", "#ab ", "# ab "}),
    ],
)
def test_counts_are_their_own_features_and_the_example_finds_the_same_terms(terms, expected, tmp_path):
    train = index_of(text=["Ab", "ab किताब" if terms == "words" else "ab"] * 5)
    text, backbone = fitted(Text, train, "counts", terms=terms)
    assert set(text.reader.identity()["terms"]) == expected
    assert (
        set(example.prepare(train.inputs["text"], {"terms": asdict(text.reader.terms)})["terms"].flat) - {""}
        == expected
    )
    assert not text.pretrained() and text.tunes() == ("head",)
    assert torch.equal(backbone(model_inputs(text, train)), model_inputs(text, train))
    assert_restores(text, backbone, train, tmp_path)


def test_labels_that_are_no_classes_weigh_terms_by_tfidf():
    text = Text(Settings(backbone="counts", target_type="number"))
    text.fit(index_of(["1.5", "2.5", "0.1", "7"], text=TRAIN.inputs["text"]))
    assert torch.equal(model_inputs(text, TRAIN), model_inputs(fitted(Text, TRAIN, weighting="tfidf")[0], TRAIN))


@pytest.mark.parametrize("terms", ["words", "characters"])
def test_texts_without_known_terms_are_counted(terms):
    text, _ = fitted(Text, index_of(text=["good film", "bad book", "很好看"]), "counts", terms=terms)
    index = index_of(text=["a good book", "хорошая книга", "好看", "ein gutes Buch", ""])
    assert text.readable(index).tolist() == [True, False, True, False, True]
    (warning,) = text.warnings(index)
    assert "2 of 5" in warning and "row1" in warning and not text.warnings(TRAIN)


@pytest.mark.parametrize("multilingual", [False, True])
def test_an_encoder_reads_the_languages_whose_words_it_has(multilingual):
    from tokenizers import Tokenizer, models, pre_tokenizers

    english, german, russian = "the dog is not in the house", "der hund ist nicht im haus", "если собака не дома"
    letters = sorted(set(string.ascii_letters + russian) - {" "})
    words = ["[UNK]", *letters, *(f"##{each}" for each in letters), *english.split(), *map(str, range(5000))]
    if multilingual:
        words += [*russian.split(), "nicht", "avec", "también", "który", "который", "için"]
    tokenizer = Tokenizer(models.WordPiece({word: n for n, word in enumerate(dict.fromkeys(words))}, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    texts = [english, "the Dachshund is in hypothermia 42", "", german, russian, "狗不在家里"]
    assert list(map(Readability(tokenizer), texts)) == [True, True, True, multilingual, multilingual, False]
