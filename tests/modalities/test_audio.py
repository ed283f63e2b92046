import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from small_modalities import assert_restores, fitted, index_of, model_inputs

import farshore
from farshore.data.keys import with_keys
from farshore.data.read import read_index, read_inputs
from farshore.errors import UsageError
from farshore.modalities.audio import mel
from farshore.modalities.audio.clips import Clip, as_wav, open_clip
from farshore.modalities.audio.modality import Audio
from farshore.modalities.audio.toy import write_whisper
from farshore.settings import Settings

FORMATS = {"wav": ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"], "flac": ["PCM_16"], "ogg": ["VORBIS"], "mp3": [None]}


def tone(rate, seconds=1.0, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


def noises(lengths, seed=0, rate=16_000):
    generator = np.random.default_rng(seed)
    return index_of(source=[Clip(generator.normal(0, 0.1, each).astype(np.float32), rate, each) for each in lengths])


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    return str(write_whisper(tmp_path_factory.mktemp("whisper")))


@pytest.mark.parametrize(("suffix", "depth"), [(suffix, depth) for suffix in FORMATS for depth in FORMATS[suffix]])
def test_any_rate_depth_and_channel_count_is_brought_to_the_runs(suffix, depth, tmp_path):
    for rate, gains in ((8000, [1]), (44_100, [0.5, 1.5])):
        soundfile.write(path := tmp_path / f"a.{suffix}", tone(rate)[:, None] * gains, rate, depth)
        wave = open_clip(path)[0].read(16_000)
        assert len(wave) == 16_000 and np.std(wave - tone(16_000)) < (0.02 if suffix in ("ogg", "mp3") else 0.005)


def test_truncated_empty_and_silent_files_are_named(tmp_path):
    (folder := tmp_path / "a" / "tone").mkdir(parents=True)
    for suffix in FORMATS:
        soundfile.write(whole := folder / f"whole.{suffix}", np.random.default_rng(0).normal(0, 0.1, 40_000), 8000)
        (folder / f"cut.{suffix}").write_bytes(whole.read_bytes()[: whole.stat().st_size * 2 // 3])
    (folder / "nothing.wav").touch()
    soundfile.write(folder / "header.wav", np.zeros(0), 8000)
    soundfile.write(folder / "quiet.wav", np.zeros(800), 8000)
    index = read_index(tmp_path, Settings(labeled=("a",)))
    found = {each.where.removeprefix("a/tone/"): each.what for each in index.problems}
    causes = {f"cut.{suffix}": "truncated" for suffix in FORMATS}
    causes |= {"nothing.wav": "empty", "header.wav": "empty", "quiet.wav": "silent"}
    assert index.modality == "audio" and found.keys() == causes.keys()
    assert all(causes[name] in found[name] for name in causes)


def test_a_table_lists_files_or_holds_them(tmp_path):
    soundfile.write(path := tmp_path / "a.wav", tone(8000), 8000)
    cells = {"path": str(path), "audio": {"bytes": path.read_bytes(), "path": None}}
    indexes = [read_index(pd.DataFrame({name: [cells[name]], "label": "a"}), Settings()) for name in cells]
    assert len({(index.modality, with_keys(index).meta["key"][0]) for index in indexes}) == 1
    (clip,) = read_inputs([((tone(8000) * 2**15).astype(np.int16), 8000)], "audio", Settings()).inputs["source"]
    np.testing.assert_allclose(clip.read(), tone(8000), atol=1e-4)


def test_a_long_recording_is_read_in_windows_and_in_bounded_memory(tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 8000, 1, "PCM_U8") as file:
        for minute in range(20):
            file.write(np.full(480_000, minute / 32))
    tracemalloc.start()
    index = read_inputs([tmp_path / "long.wav"], "audio", Settings())
    levels = [clip.read().mean() for clip in index.inputs["source"]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6, "The whole is 38 MB."
    assert index.meta["start"].tolist() == [str(30 * part) for part in range(40)]
    np.testing.assert_allclose(levels, np.arange(40) // 2 / 32, atol=0.01)
    windows = read_inputs([(tone(44_100, 2.2), 44_100)], "audio", Settings(window=16_000, stride=8000))
    assert windows.meta["start"].tolist() == ["0", "0.5", "1"] and windows.meta["group"].nunique() == 1
    with pytest.raises(UsageError, match="16000 is one second"):
        read_inputs([tmp_path / "long.wav"], "audio", Settings(window=2))


def test_whisper_at_thirty_seconds_equals_its_published_pipeline(whisper):
    import transformers

    wave = np.random.default_rng(0).normal(size=480_000) * np.linspace(0, 1, 480_000) ** 4 + tone(16_000, 30)
    wave = (0.5 * wave / np.abs(wave).max()).astype(np.float32)
    frames = transformers.WhisperFeatureExtractor()(wave, sampling_rate=16_000, return_tensors="pt").input_features
    with torch.no_grad():
        published = transformers.WhisperModel.from_pretrained(whisper).encoder(frames, output_hidden_states=True)
        first = torch.nn.functional.layer_norm(published.hidden_states[1], (16,))
        index = index_of(source=[Clip(wave, 16_000, len(wave))])
        for layer, states in ((-1, published.last_hidden_state), (1, first)):
            modality, backbone = fitted(Audio, index, whisper, layer=layer)
            torch.testing.assert_close(backbone(model_inputs(modality, index)), states.mean(1), atol=2e-5, rtol=1e-4)


def test_a_run_that_stored_every_layer_of_whisper_keeps_them(whisper, tmp_path):
    modality, backbone = fitted(Audio, noises([4000] * 2), whisper, layer=1)
    modality.schema.encoder["num_hidden_layers"] = 2
    modality.save(tmp_path)
    older = Audio(modality.settings).restore(tmp_path)
    assert [any("layers.1." in name for name in each.state_dict()) for each in (backbone, older)] == [False, True]


@pytest.mark.parametrize("name", ["whisper", "log-mel-statistics", "log-mel-cnn"])
def test_an_answer_depends_neither_on_neighbours_nor_on_padding(name, whisper, tmp_path):
    modality, backbone = fitted(Audio, noises([4000] * 2), whisper if name == "whisper" else name)
    index = noises([1, 161, *np.random.default_rng(0).integers(200, 9000, 5)], 1)
    together = backbone(model_inputs(modality, index))
    alone = torch.cat([backbone(model_inputs(modality, index.take([row]))) for row in range(len(index))])
    assert together.isfinite().all() and together.std(0).mean() > 0
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=1e-4)
    assert_restores(modality, backbone, index, tmp_path)


@pytest.mark.parametrize("rate", [8000, 32_000])
def test_a_tone_lies_in_its_mel_band(rate):
    frames = mel.LogMel(rate, 3)(torch.from_numpy(tone(rate, hertz=1000)).float()[None])[0]
    band = np.log1p(1000 / 700) / np.log1p(rate / 2 / 700) * (mel.BANDS + 1) - 1
    assert len(frames) == 34 and (frames.argmax(1) == round(band)).all()


@pytest.mark.parametrize("name", Audio.shifts)
def test_a_shift_changes_clips_and_repeats_under_a_seed(name):
    index = noises([4000, 900, 1])
    first, second = (Audio.shifts[name](index, np.random.default_rng(0)).inputs["source"] for _ in range(2))
    for old, new, again in zip(index.inputs["source"], first, second, strict=True):
        assert np.array_equal(new.read(), again.read()) and np.isfinite(new.read()).all()
        assert old.frames == 1 or (0.6 < new.seconds / old.seconds < 1.6 and not np.array_equal(old.read(), new.read()))


def test_warnings_previews_and_playable_files():
    modality, _ = fitted(Audio, index := noises([4000] * 2), "log-mel-cnn")
    assert modality.warnings(index) == []
    odd = index_of(source=[Clip(1e-3 * tone(8000, 3, 200).astype(np.float32), 8000, 24_000)])
    for part, line in zip(["quieter", "audio.rate=8000", "--window 4000"], modality.warnings(odd), strict=True):
        assert part in line
    assert np.asarray(modality.preview(odd)[0]).mean((1, 2)).argmax() > 180
    wave, rate = soundfile.read(io.BytesIO(as_wav(index.inputs["source"][0])))
    assert rate == 16_000 and np.abs(wave - index.inputs["source"][0].read()).max() < 1e-4


@pytest.mark.parametrize("name", ["whisper", "log-mel-statistics"])
def test_a_run_learns_tones_and_exports(name, whisper, toy, tmp_path):
    backbone = whisper if name == "whisper" else name
    run = farshore.train(out=tmp_path / "run", backbone=backbone, method="ridge", test="b", **toy("audio"))
    assert run.metrics["test_mean"] > 0.8
    assert run.export(tmp_path / "model.onnx")["check"]["max_difference"] < 1e-3
