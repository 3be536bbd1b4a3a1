"""Speech with exact phone times, from flite and Festival."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

RATE = 16000
FLITE_VOICES = ("slt", "awb", "rms", "kal16")
FESTIVAL_VOICES = ("kal_diphone", "ked_diphone", "cmu_us_slt_arctic_hts")


def flite(*arguments: str) -> list[str]:
    return subprocess.run(["flite", *arguments], check=True, capture_output=True, text=True).stdout.split()


def _with_flite(sentence: str, voice: str, pace: float, pitch: float, audio: Path) -> list[list[str]]:
    settings = ["--setf", f"duration_stretch={pace}", "--setf", f"f0_shift={pitch}"]
    return [entry.split(":") for entry in flite("-voice", voice, *settings, "-psdur", "-t", sentence, "-o", str(audio))]


def _with_festival(sentence: str, voice: str, pace: float, pitch: float, audio: Path) -> list[list[str]]:
    segments = audio.with_suffix(".segs")
    program = f"""(begin
        (voice_{voice})
        (Parameter.set 'Duration_Stretch {pace})
        (set! int_lr_params '((target_f0_mean {105 * pitch}) (target_f0_std 20) (model_f0_mean 170) (model_f0_std 34)))
        (set! spoken (SynthText "{sentence}"))
        (utt.wave.resample spoken {RATE})
        (utt.save.wave spoken "{audio}" 'riff)
        (utt.save.segs spoken "{segments}"))"""
    subprocess.run(["festival", "-b", program], check=True, capture_output=True)
    return [line.split()[::-2] for line in segments.read_text().splitlines()[1:]]


def synthesise(sentence: str, voice: str, pace: float, pitch: float) -> tuple[np.ndarray, list]:
    """The samples, and (start, end, phone) in samples. A pause is `pau`. Pace and pitch are factors."""
    with tempfile.TemporaryDirectory() as directory:
        audio = Path(directory, "speech.wav")
        timed = (_with_flite if voice in FLITE_VOICES else _with_festival)(sentence, voice, pace, pitch, audio)
        samples, rate = soundfile.read(audio)
    assert rate == RATE
    ends = [round(float(end) * rate) for _, end in timed]
    samples = np.pad(samples, (0, max(0, ends[-1] - len(samples))))[: ends[-1]]
    return samples, list(zip([0, *ends[:-1]], ends, [name for name, _ in timed], strict=True))
