"""Feature values against kaldi-native-fbank, a port of Kaldi's C++, and against torchaudio."""

import kaldi_native_fbank as kaldi
import numpy as np
import pytest
import soundfile
import torch
import torchaudio
from tones import speak, write_recording

import asrkit
from asrkit.config import FeatureConfig
from asrkit.features.extraction import extract_features
from asrkit.features.normalisation import NormalisedFeatures, mean_and_scale
from asrkit.features.spectral import add_deltas, compute_features
from asrkit.features.store import FeatureStore, write_store
from asrkit.records import Segment, Utterance


@pytest.fixture(scope="module")
def speech(real_data, demo_corpus):
    """Long enough to cross blocks, with a constant offset that each frame has to lose."""
    corpus = real_data("timit-sample")
    files = sorted(corpus.glob("*/si*.[wf][al][va]*") if corpus else demo_corpus.rglob("*.OPUS"))[::5][:5]
    return torch.cat([torch.from_numpy(soundfile.read(path, dtype="float32")[0]) for path in files]) + 0.001


def kaldi_features(waveform, config):
    is_mfcc = config.kind == "mfcc"
    options = kaldi.MfccOptions() if is_mfcc else kaldi.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, config.sample_rate
    options.mel_opts.num_bins, options.use_energy = config.mel_bins, config.has_energy
    extractor = (kaldi.OnlineMfcc if is_mfcc else kaldi.OnlineFbank)(options)
    extractor.accept_waveform(config.sample_rate, (waveform * 32768).tolist())
    return torch.tensor(np.array([extractor.get_frame(frame) for frame in range(extractor.num_frames_ready)]))


def test_fbank_equals_torchaudios(speech):
    expected = torchaudio.compliance.kaldi.fbank(speech[None] * 32768, num_mel_bins=80)
    actual = asrkit.fbank(speech, 16000)
    assert actual.shape == expected.shape
    assert ((actual - expected).abs() < 1e-3).float().mean() > 0.999


@pytest.mark.parametrize(
    "config",
    [
        FeatureConfig(bins=80),
        FeatureConfig(energy=True),
        FeatureConfig(bins=23, sample_rate=8000),
        FeatureConfig(sample_rate=22050),
        FeatureConfig(kind="mfcc"),
        FeatureConfig(kind="mfcc", energy=False),
    ],
)
def test_features_equal_kaldis(speech, config):
    actual, expected = (
        torch.from_numpy(compute_features([speech[:999].numpy(), speech.numpy()], config)[1]),
        kaldi_features(speech, config),
    )
    assert actual.shape == expected.shape == (len(expected), config.dimension)
    assert ((actual - expected).abs() < 2e-3).float().mean() > 0.999
    assert (actual - expected).abs().max() < 0.1


@pytest.mark.parametrize(
    ("samples", "frames"), [(0, 0), (399, 0), (400, 1), (559, 1), (560, 2), (82319, 512), (82320, 513)]
)
def test_frame_counts_and_silence(samples, frames):
    features = asrkit.fbank(torch.zeros(samples), 16000)
    torch.testing.assert_close(features, torch.full((frames, 80), np.log(2.0**-23), dtype=torch.float32))


@pytest.mark.parametrize("waveform", [torch.zeros(2, 800), torch.zeros(800, dtype=torch.int16)])
def test_fbank_refuses_what_it_would_misread(waveform):
    with pytest.raises(ValueError, match="1-D floats"):
        asrkit.fbank(waveform, 16000)


@pytest.mark.gpu
def test_fbank_stays_on_its_device(speech):
    torch.testing.assert_close(asrkit.fbank(speech.cuda(), 16000), asrkit.fbank(speech, 16000).cuda())


@pytest.mark.parametrize("frames", [1, 3, 20])
def test_deltas_are_kaldis_windows_over_clamped_frames(frames):
    static = torch.randn(frames, 2)
    first = np.array([-2, -1, 0, 1, 2]) / 10
    expected = [static.numpy()]
    for window in first, np.convolve(first, first):
        offsets = np.arange(len(window)) - len(window) // 2
        expected.append([window @ static.numpy()[(frame + offsets).clip(0, frames - 1)] for frame in range(frames)])
    np.testing.assert_allclose(add_deltas(static.numpy(), 2), np.hstack(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels"),
    [
        ("a.wav", 44100, "PCM_24", 2),
        ("a.flac", 48000, "PCM_16", 1),
        ("a.nist", 16000, "PCM_16", 1),
        ("a.wav", 8000, "FLOAT", 1),
    ],
)
def test_any_rate_and_format_gives_the_tones_the_same_energy(tmp_path, name, rate, subtype, channels):
    soundfile.write(tmp_path / name, np.tile(speak("abé", rate)[:, None], channels), rate, subtype)
    write_recording(tmp_path / "clean.wav", "abé")
    utterances = [Utterance("u", "s", tmp_path / file, []) for file in (name, "clean.wav")]
    actual, expected = (item.features for item in extract_features(utterances, FeatureConfig()))
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual[[20, 35, 50]].max(1), expected[[20, 35, 50]].max(1), atol=0.05)


def test_each_utterance_has_its_channel_and_a_narrow_band_is_named(tmp_path, capsys):
    soundfile.write(tmp_path / "call.wav", np.stack([speak("a", 8000), speak("b", 8000)], axis=1), 8000)
    for letter in "ab":
        write_recording(tmp_path / f"{letter}.wav", letter)
    sides = [Utterance(f"side{n}", "s", tmp_path / "call.wav", [], channel=n) for n in (1, 2)]
    clean = [Utterance(letter, "s", tmp_path / f"{letter}.wav", []) for letter in "ab"]
    left, right, a, b = (item.features[20].argmax() for item in extract_features(sides + clean, FeatureConfig()))
    assert left == a != b == right
    assert "2 of 4 utterances (side1, side2) were recorded at as little as 8000 Hz" in capsys.readouterr().err


@pytest.mark.parametrize("config", [FeatureConfig(), FeatureConfig(kind="mfcc", deltas=2)])
def test_silence_and_clips_shorter_than_a_frame_normalise_to_finite_values(tmp_path, config):
    utterances = []
    for samples, rate in (16000, 16000), (399, 16000), (1, 96000), (0, 44100):
        soundfile.write(path := tmp_path / f"{samples}.wav", np.zeros(samples), rate)
        utterances.append(Utterance(path.stem, path.stem, path, []))
    write_store(tmp_path, extract_features(utterances, config))
    features = NormalisedFeatures(FeatureStore(tmp_path, config.dimension), None)
    padded, lengths = features.batch([utterance.id for utterance in utterances])
    assert lengths.tolist() == [98, 0, 0, 0] and padded.abs().max() < 1


def test_the_store_returns_each_segment_and_normalises_it(tmp_path):
    write_recording(tmp_path / "a.wav", "abé ba")
    cuts = {"u1": ("x", 0.0, 0.4), "u2": ("x", 0.4, 0.41), "u3": ("x", 0.5, None), "u0": ("y", 0.2, 0.7)}
    utterances = [
        Utterance(key, who, tmp_path / "a.wav", [], Segment("a", *times)) for key, (who, *times) in cuts.items()
    ]
    write_store(tmp_path, extract_features(utterances, FeatureConfig()))
    store = FeatureStore(tmp_path, 40)
    samples = torch.from_numpy(soundfile.read(tmp_path / "a.wav", dtype="float32")[0])
    np.testing.assert_allclose(store["u0"], asrkit.fbank(samples[3200:11200], 16000, 40), atol=1e-4)
    np.testing.assert_allclose(store["u3"], asrkit.fbank(samples[8000:], 16000, 40), atol=1e-4)
    assert len(store["u2"]) == 0

    everyone = mean_and_scale(store.moments.sum(0))
    for fixed, group in (None, ["u1", "u2", "u3"]), (None, ["u0"]), (everyone, list(cuts)):
        padded, lengths = NormalisedFeatures(store, fixed).batch(group)
        frames = torch.cat([row[:length] for row, length in zip(padded, lengths, strict=True)])
        np.testing.assert_allclose(frames.mean(0), 0, atol=1e-4)
        np.testing.assert_allclose(frames.std(0, correction=0), 1, atol=1e-4)
