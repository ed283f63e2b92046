import pytest
import torch
from tiny_vision import WORDS, save_model
from torch.nn import functional as F

from farshore.modalities.image.modality import Image
from farshore.models import class_names
from farshore.models.class_names import prompts
from farshore.settings import Settings


def test_names_are_tidied_and_digits_are_words_too():
    assert prompts("art_painting") == prompts("ArtPainting") == prompts("03_art-painting")
    assert "a photo of a art painting." in prompts("art_painting")
    assert prompts("3") == prompts("Three") and {"the number 3.", "the number three."} <= set(prompts("3"))
    assert prompts("10_km")[0] == "10 km" and prompts("-1")[0] == "-1"


@pytest.mark.parametrize("kind", ["hf-siglip", "hf-clip"])
@torch.no_grad()
def test_names_equal_the_text_tower_s_embeddings_and_are_cached(kind, tmp_path, monkeypatch):
    model = save_model(kind, tmp_path / "model")

    def embedding(sentence):
        words = [*sentence.replace(".", " .").split(), "<end>"]
        ids = [WORDS.index(word if word in WORDS else "<unk>") for word in words]
        if kind == "hf-siglip":
            ids += [0] * (64 - len(ids))
        return model(input_ids=torch.tensor([ids]), pixel_values=torch.zeros(1, 3, 32, 32)).text_embeds[0]

    names = ["Dog", "art_painting", "3"]
    expected = F.normalize(torch.stack([sum(map(embedding, prompts(name))) for name in names]))
    image = Image(Settings(backbone=tmp_path / "model", image_size=32))
    torch.testing.assert_close(image.name_features(names), expected)
    backbone = image.encoder()
    assert backbone.width == expected.shape[1]
    stored = sum(weight.numel() for weight in backbone.parameters())
    assert stored == sum(weight.numel() for name, weight in model.named_parameters() if name.startswith("vis"))
    monkeypatch.setattr(class_names, "load_pretrained", None)
    torch.testing.assert_close(image.name_features(names), expected)


def test_a_model_without_a_text_tower_has_no_names(tmp_path):
    save_model("hf-dinov2", tmp_path / "model")
    for backbone in tmp_path / "model", "convnet":
        assert Image(Settings(backbone=backbone)).name_features(["dog"]) is None
