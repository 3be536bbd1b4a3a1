"""Resampling, and what users are told when torchaudio does not load."""

import sys
from importlib.metadata import version

import numpy as np
import pytest
import soundfile
import torch
import torchaudio

import asrkit
from asrkit.features import resampling


@pytest.mark.parametrize("rates", [(8000, 16000), (24000, 16000), (44100, 16000), (48000, 16000), (96000, 8000)])
@pytest.mark.parametrize("length", [1, 500, 20_011])
def test_the_samples_are_torchaudios(rates, length):
    samples = np.random.default_rng(0).uniform(-1, 1, length).astype(np.float32)
    expected = torchaudio.transforms.Resample(*rates, lowpass_filter_width=32)(torch.from_numpy(samples))
    np.testing.assert_allclose(resampling.resample(samples, *rates), expected, atol=1e-5, strict=True)


@pytest.mark.parametrize("failure", ["OSError", "RuntimeError", "ImportError"])
def test_a_torchaudio_that_does_not_load_is_explained(cli, trained, tmp_path, monkeypatch, failure):
    (tmp_path / "torchaudio.py").write_text(f"raise {failure}('libcudart.so.13: no such file')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torchaudio")
    resampling._resampler.cache_clear()

    soundfile.write(tmp_path / "narrow.wav", np.zeros(8000), 8000)
    with pytest.raises(asrkit.AsrkitError) as raised:
        asrkit.Recognizer(trained, device="cpu").transcribe([tmp_path / "narrow.wav"])
    for message in str(raised.value), cli("features", trained, "features.sample_rate=8000", status=1).err:
        assert message.count(f"torchaudio {version('torchaudio')} does not load beside torch {torch.__version__}") == 1
        assert "libcudart.so.13" in message
        assert "pip install --force-reinstall torch torchaudio" in message
