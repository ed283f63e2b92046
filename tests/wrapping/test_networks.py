"""Wrapped models of images, texts, recordings, sound, clouds, sparse features and masks give their own answers."""

import shutil

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_svmlight_file
from sklearn.linear_model import LogisticRegression
from tiny_runs import _backbone, data
from torch import nn

import farshore
from farshore.data.read import read_index
from farshore.settings import Settings


def labels_of(modality):
    index = read_index(data(modality), Settings(labeled="a"))
    return sorted(set(index.meta["label"]) - {""})


@pytest.fixture
def wrap(tmp_path):
    def wrapped(model, modality, **settings):
        settings = {"labeled": "a", "test": (), "report": False} | settings
        return farshore.wrap(model, data(modality), out=tmp_path / "run", **settings)

    return wrapped


@pytest.fixture(scope="module")
def images():
    files = sorted(data("image").glob("t/*/*.png"))[:5]
    return files, [Image.open(file).convert("RGB") for file in files]


def assert_answers(run, inputs, logits):
    np.testing.assert_allclose(run.predict(inputs).probabilities, logits.detach().softmax(1), atol=1e-5)


def test_a_timm_folder_is_stored_with_its_head_and_preprocessing(wrap, tmp_path, images):
    names = labels_of("image")[::-1]
    model = timm.create_model("test_resnet", num_classes=len(names), pretrained_cfg_overlay={"input_size": (3, 32, 32)})
    timm.models.save_for_hf(model.eval(), tmp_path / "model", {"label_names": names}, safe_serialization=True)
    run = wrap(tmp_path / "model", "image", backbone="own")
    shutil.rmtree(tmp_path / "model")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    assert_answers(run := farshore.load(run.path), images[0], model(torch.stack(list(map(transform, images[1])))))
    assert run.classes == names and run.metrics["wrapped"]["features"] == "own"


def test_a_text_classifier_of_transformers(wrap, tmp_path):
    names, texts = labels_of("text"), ["w1 w2 w3 " * 400, "", "w4"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(_backbone("bert"))
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        _backbone("bert"), id2label=dict(enumerate(name.upper() for name in names))
    )
    for part in model, tokenizer:
        part.save_pretrained(tmp_path / "model")
    longest = model.config.max_position_embeddings
    logits = [
        model(**tokenizer(text, truncation=True, max_length=longest, return_tensors="pt")).logits for text in texts
    ]
    assert_answers(farshore.load(wrap(tmp_path / "model", "text").path), texts, torch.cat(logits))
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "model"))
    assert_answers(wrap(pipeline, "text", backbone="counts", overwrite=True), texts[1:], torch.cat(logits[1:]))
    with pytest.raises(farshore.UsageError, match="no classification head"):
        farshore.wrap(_backbone("bert"), data("text"), out=tmp_path / "other")


def test_a_module_gets_scaled_pixels_and_is_left_as_it_was(wrap, images):
    names = labels_of("image")
    model = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 16), nn.BatchNorm1d(16), nn.Linear(16, len(names)))
    run = wrap(
        model, "image", classes=names, image_size=8, backbone="own", set={"wrap.mean": 0.5, "wrap.std": "0.1,0.2,0.4"}
    )
    assert model.training and not model[2].num_batches_tracked
    pixels = torch.tensor(np.stack([image.resize((8, 8), Image.BILINEAR) for image in images[1]])) / 255
    logits = model.eval()(((pixels - 0.5) / torch.tensor([0.1, 0.2, 0.4])).permute(0, 3, 1, 2))
    assert_answers(farshore.load(run.path, model=model), images[0], logits)


def test_a_scaling_of_pixels_that_is_clearly_better_is_taken(tmp_path, said):
    for number in range(40):
        (folder := tmp_path / "data" / "home" / ("dark", "light")[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4), (number + 150 * (number % 2),) * 3).save(folder / f"{number}.png")

    class Sign(nn.Module):
        def forward(self, x):
            return torch.stack([torch.zeros(len(x)), x.mean((1, 2, 3))], 1)

    run = farshore.wrap(Sign(), tmp_path / "data", out=tmp_path / "run", backbone="convnet", report=False)
    assert run.metrics["validation"] == 1 and any("how its pixels are scaled" in line for line in said)


@pytest.mark.parametrize("modality", ["series", "audio", "points"])
def test_a_function_gets_arrays(wrap, modality):
    names, given = labels_of(modality), []

    def model(samples):
        given.extend(samples)
        return [np.roll(np.arange(len(names)) * np.abs(each).mean(), len(each)) - 1 for each in samples]

    light = {"backbone": "log-mel-statistics"} if modality == "audio" else {}
    run = wrap(model, modality, classes=names, **light)
    files = [file for file in sorted(data(modality).glob("t/*/*")) if file.is_file()][:3]
    run = farshore.load(run.path, model=model)
    found = run.predict(files, unfamiliar=True)
    assert given[-1].ndim == 1 + (modality != "audio")
    np.testing.assert_allclose(found.probabilities, torch.tensor(np.array(model(given[-3:]))).softmax(1), atol=1e-6)


def test_sparse_features_count_as_in_scikit_learn(tmp_path):
    generator = np.random.default_rng(0)
    lines = [f"{row % 2} 1:{row % 2 + generator.random():.3f} {2 + row % 3}:1\n" for row in range(30)]
    (file := tmp_path / "home.svmlight").write_text("".join(lines))
    model = LogisticRegression().fit(*(read := load_svmlight_file(file)))
    found = farshore.wrap(model, file, out=tmp_path / "run", report=False).predict(file)
    np.testing.assert_allclose(found.probabilities, model.predict_proba(read[0]), atol=1e-6)


def test_a_model_for_masks_is_matched_to_the_classes_by_name(wrap, tmp_path):
    names = wrap(lambda images: np.zeros((1, 8, 8), int), "segmentation", backbone="convnet").classes
    sizes = {"num_encoder_blocks": 1, "hidden_sizes": [8], "decoder_hidden_size": 8, "initializer_range": 0.5}
    torch.manual_seed(0)
    config = transformers.SegformerConfig(id2label=dict(enumerate(names[::-1])), **sizes)
    model = transformers.SegformerForSemanticSegmentation(config).eval()
    processor = transformers.SegformerImageProcessor(size={"height": 32, "width": 32})
    for part in model, processor:
        part.save_pretrained(tmp_path / "model")
    file = next(file for file in sorted(data("segmentation").rglob("*.png")) if "images" in file.parts)
    outputs = model(**processor(images=[image := Image.open(file).convert("RGB")], return_tensors="pt"))
    (expected,) = processor.post_process_semantic_segmentation(outputs, [image.size[::-1]])
    (mask,) = (
        farshore.load(wrap(tmp_path / "model", "segmentation", backbone="convnet", overwrite=True).path)
        .predict(file)
        .masks
    )
    assert len(expected.unique()) > 1
    np.testing.assert_array_equal(mask, len(names) - 1 - expected)


def test_masks(wrap):
    def model(images):
        return np.stack([np.asarray(image)[..., 0] > 100 for image in images])

    file = next(file for file in sorted(data("segmentation").rglob("*.png")) if "images" in file.parts)
    (mask,) = wrap(model, "segmentation", backbone="convnet").predict(file).masks
    np.testing.assert_array_equal(mask, model([Image.open(file).convert("RGB")])[0])
