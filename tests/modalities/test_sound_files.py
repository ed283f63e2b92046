import io

import av
import numpy as np
import pytest
import soundfile

from farshore.data.read import read_inputs
from farshore.errors import UsageError
from farshore.modalities.audio.clips import open_clip
from farshore.settings import Settings


def tone(hertz, seconds=1.0, rate=16_000):
    return 0.4 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


def written(wave, rate=16_000, kind="WAV", subtype=None, **options):
    soundfile.write(file := io.BytesIO(), wave, rate, subtype, format=kind, **options)
    return file.getvalue()


def encoded(path, wave, codec, **options):
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate=48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux([*stream.encode(frame), *stream.encode()])
    return path.read_bytes()


def pitches(source):
    """Of each whole second, to the nearest 100 Hz. The windows must also add up to the whole."""
    windows = list(read_inputs([source], "audio", Settings(window=16_000)).inputs["source"])
    waves = [clip.read() for clip in windows]
    np.testing.assert_allclose(np.concatenate(waves), open_clip(source)[0].read()[: sum(map(len, waves))], atol=0.02)
    return [round(int(np.abs(np.fft.rfft(wave)).argmax()), -2) for wave in waves]


@pytest.mark.parametrize("opening", [0, 0.5])
def test_an_mp3_without_a_length_frame_is_read_to_its_end(opening):
    """The bit rate of its first frames suggests a length that is far too long, or far too short."""
    noise = np.random.default_rng(0).uniform(-opening, opening, 11_025)
    whole = written(np.r_[noise, tone(300, 2.75, 44_100), tone(900, 1, 44_100)], 44_100, "MP3", bitrate_mode="VARIABLE")
    with av.open(io.BytesIO(whole)) as container:
        first_sound = next(container.demux()).pos
    assert pitches(whole[first_sound:]) == [300, 300, 300, 900]


@pytest.mark.parametrize("seed", range(9))
def test_joined_files_keep_every_part(seed):
    generator = np.random.default_rng(seed)
    kind, subtype = [("MP3", None), ("MP3", None), ("OGG", "VORBIS")][seed % 3]
    tag = b"ID3\x03\0\0\0\0\x10\0" + generator.bytes(2048) if seed % 3 == 1 else b""
    expected, parts = [], []
    for hertz in generator.permutation([300, 900, 1500])[: generator.integers(2, 4)]:
        rate, channels = (
            (generator.choice([32_000, 44_100]), generator.integers(1, 3)) if kind == "MP3" else (16_000, 1)
        )
        seconds = int(generator.integers(1, 3))
        parts.append(tag + written(tone(hertz, seconds, rate)[:, None].repeat(channels, 1), int(rate), kind, subtype))
        expected += [hertz] * seconds
    assert pitches(b"".join([*parts, parts[-1]]))[: len(expected)] == expected


@pytest.mark.parametrize("subtype", ["GSM610", "G721_32", "IMA_ADPCM", "MS_ADPCM", "ULAW", "ALAW"])
def test_telephone_codecs_in_wav(subtype):
    assert pitches(written(np.r_[tone(300, rate=8000), tone(900, rate=8000)], 8000, "WAV", subtype)) == [300, 900]


@pytest.mark.parametrize("frames", [8000, 8001, 8320])
def test_gsm_ends_where_its_header_says_and_not_in_noise(frames):
    wave = open_clip(written(tone(1500, frames / 8000, 8000), 8000, "WAV", "GSM610"))[0].read()
    assert len(wave) == frames and np.abs(wave).max() < 0.7


@pytest.mark.parametrize(("whole", "sound"), [(0, 0), (36, 0), (2**32 - 1, 0), (2**32 - 1,) * 2, (8036, 8000)])
def test_a_wav_whose_sizes_were_never_finished(whole, sound):
    content = bytearray(written(wave := tone(300)))
    content[4:8], content[40:44] = whole.to_bytes(4, "little"), sound.to_bytes(4, "little")
    np.testing.assert_allclose(open_clip(bytes(content))[0].read(), wave, atol=1e-4)


def test_a_tag_after_a_wav_is_no_sound_and_a_streamed_flac_needs_no_length():
    assert open_clip(written(tone(300)) + b"ID3\x03\0\0\0\0\x40\0" + b"cover" * 1700)[0].frames == 16_000
    flac = bytearray(written(tone(300, 2), kind="FLAC"))
    flac[22:26] = bytes(4)
    assert pitches(bytes(flac)) == [300, 300]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [("a.m4a", "aac", {}), ("a.m4a", "aac", {"movflags": "faststart"}), ("a.webm", "libopus", {})],
)
def test_recordings_of_phones_and_browsers(name, codec, options, tmp_path):
    content = encoded(tmp_path / name, np.r_[tone(300, 1, 48_000), tone(900, 1, 48_000)], codec, **options)
    assert pitches(tmp_path / name) == [300, 900] and len(read_inputs([tmp_path], "audio", Settings())) == 1
    with pytest.raises(UsageError, match="truncated"):
        open_clip(content[: len(content) // 2])


@pytest.mark.parametrize("seed", range(6))
def test_channels_never_cancel(seed):
    generator = np.random.default_rng(seed)
    signs = np.r_[1, -1, generator.choice([1, -1], seed % 3)]
    channels = tone(900)[:, None] * signs + generator.normal(0.1 * (seed % 2), 0.003, (16_000, len(signs)))
    for source in (written(channels), (channels, 16_000), (channels.T, 16_000)):
        assert np.std(open_clip(source)[0].read() - tone(900)) < 0.005


def test_unrelated_channels_are_averaged():
    channels = np.c_[tone(300), tone(900)]
    np.testing.assert_allclose(open_clip(written(channels))[0].read(), channels.mean(1), atol=1e-4)


def test_any_damage_is_the_problem_of_one_file(tmp_path):
    generator = np.random.default_rng(0)
    whole = [written(tone(300, 0.3), kind=kind) for kind in ("WAV", "FLAC", "OGG", "MP3", "AIFF")]
    whole += [written(tone(300, 0.3), 8000, "WAV", "GSM610"), encoded(tmp_path / "a.m4a", tone(300), "aac")]
    sources = []
    for content in whole * 6:
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[generator.integers(0, generator.choice([60, len(content)]), 4)] = generator.integers(0, 256, 4)
        sources.append(damaged[: generator.choice([len(content), generator.integers(len(content))])].tobytes())
    (tmp_path / "b.wav").write_bytes(whole[0])
    (tmp_path / "list.mp3").write_text("ffconcat version 1.0\nfile b.wav\n")
    index = read_inputs([*sources, tmp_path / "list.mp3"], "audio", Settings())
    bad = index.meta["name"].isin([each.where for each in index.problems if each.fatal]).to_numpy()
    assert bad[-1] and 0 < bad.sum() < len(bad)
    assert all(np.isfinite(clip.read()).all() for clip in index.inputs["source"][~bad])
