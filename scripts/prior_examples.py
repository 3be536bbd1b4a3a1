"""Making five synthetic speakers stand for many real ones, in real rooms and on the telephone."""

import numpy as np
from prior_labels import NASALS, SAMPLES_A_MILLISECOND, SONORANTS, Labelled

from asrkit.alignment.prior import FIRST_CLASS, GLOTTAL, PARTS, RATE, SILENCE, VOWELS, input_features

FRAMES, HOP = 256, 160
SAMPLES, MARGIN = FRAMES * HOP, RATE // 2
HERTZ = np.fft.rfftfreq(SAMPLES, 1 / RATE)


def with_glottal_onsets(speech: Labelled, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """People often start a vowel with a catch or a creak, and synthesisers never do."""
    samples, classes = speech.samples.copy(), speech.classes.copy()
    for before, name, start, end in zip(speech.names, speech.names[1:], speech.ends, speech.ends[1:], strict=False):
        if name in VOWELS and end - start > 60 and random.random() < (0.4 if before in VOWELS | {"pau"} else 0.05):
            length = int(min(random.uniform(25, 90), 0.6 * (end - start)))
            times = np.arange(length * SAMPLES_A_MILLISECOND)
            pulses = random.uniform(0, 300) + np.append(0, random.uniform(150, 500, 9).cumsum())
            gains = random.uniform(0, 0.8, len(pulses)) @ np.exp(-np.abs(times - pulses[:, None]) / 40)
            gains += np.exp(random.uniform(-4.5, -1.2)) + np.exp(-times / 80) + np.exp(-times[::-1] / 80)
            samples[start * SAMPLES_A_MILLISECOND :][: len(times)] *= np.minimum(1, gains)
            rest = end - start - length
            classes[start:end] = [GLOTTAL] * length + list(FIRST_CLASS[name] + np.arange(rest) * PARTS // rest)
    return samples, classes


def fade_into_pauses(speech: Labelled, samples: np.ndarray, classes: np.ndarray, random: np.random.Generator) -> None:
    """A voice dies away before a pause, and the word is over once it is 15 dB down."""
    for name, after, start, end, pause_end in zip(
        speech.names, speech.names[1:], [0, *speech.ends], speech.ends, speech.ends[1:], strict=False
    ):
        if after == "pau" and name in SONORANTS | NASALS and end - start > 30 and random.random() < 0.6:
            first, decibels = end - int((end - start) * random.uniform(0.4, 1)), random.uniform(10, 35)
            times = np.arange(first * SAMPLES_A_MILLISECOND, pause_end * SAMPLES_A_MILLISECOND).clip(
                max=len(samples) - 1
            )
            samples[times] *= 10 ** (-np.interp(times / SAMPLES_A_MILLISECOND, [first, end], [0, decibels]) / 20)
            over = first + int((end - first) * min(1, 15 / decibels))
            classes[start:over], classes[over:end] = (
                classes[np.linspace(start, end - 1, over - start).astype(int)],
                SILENCE,
            )


def colouring(random: np.random.Generator, spread: float) -> np.ndarray:
    knots = np.linspace(np.log(300), np.log(8300), 8)
    return np.exp(np.interp(np.log(HERTZ + 300), knots, random.normal(0, spread, len(knots))))


def room(random: np.random.Generator) -> np.ndarray:
    echoes = random.standard_normal(MARGIN) * np.exp(-6.9 * np.arange(MARGIN) / RATE / random.uniform(0.1, 0.6))
    echoes *= 10 ** (-random.uniform(3, 25) / 20) / np.sqrt(np.square(echoes).sum())
    return 1 + np.fft.rfft(echoes, SAMPLES)


def noise(classes: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Steady, with breaths and clicks in the pauses."""
    level = np.full(FRAMES, 10 ** (-random.uniform(12, 50) / 20))
    quiet = np.flatnonzero(np.convolve(classes != SILENCE, np.ones(9), "same") == 0)
    for centre in random.choice(quiet, random.integers(4)) if len(quiet) else ():
        width = np.exp(random.uniform(-1, 2.5))
        level += np.exp(-(((np.arange(FRAMES) - centre) / width) ** 2)) * 10 ** (-random.uniform(18, 40) / 20)
    white = random.standard_normal(SAMPLES + 2, np.float32).view(np.complex64)
    samples = np.fft.irfft(white * colouring(random, 0.8) * (HERTZ + 50) ** -random.random())
    return samples / samples.std() * np.repeat(level, HOP)


def band_limited(samples: np.ndarray, random: np.random.Generator) -> np.ndarray:
    if (kind := random.random()) > 0.4:
        return samples
    high = random.uniform(3300, 4000) if kind < 0.32 else random.uniform(4500, 7500)
    low = random.uniform(100, 350) if kind < 0.22 else -100
    return np.fft.irfft(np.fft.rfft(samples) * ((high - HERTZ) / 100).clip(0, 1) * ((HERTZ - low) / 60).clip(0, 1))


def example(speech: Labelled, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Features, and for each frame its class and whether a phone starts there."""
    samples, classes = with_glottal_onsets(speech, random)
    fade_into_pauses(speech, samples, classes, random)
    segments = speech.segments * (classes != SILENCE)
    speeds = (0.82, 1.12) if "slt" in speech.voice else (0.88, 1.3)  # which also changes the size of the vocal tract
    length = int(SAMPLES * np.exp(random.uniform(*np.log(speeds)))) // 512 * 512
    first = random.integers(max(1, len(samples) + 2 * MARGIN - length))

    def at(rows: np.ndarray, times: np.ndarray) -> np.ndarray:
        milliseconds = (times * length / SAMPLES + first - MARGIN) // SAMPLES_A_MILLISECOND
        return rows.take(milliseconds.astype(int), mode="clip")

    # A frame that a boundary crosses takes either side's class, as often as it is that side's.
    classes = at(classes, (np.arange(FRAMES) + random.random(FRAMES)) * HOP)
    starts = np.diff(at(segments, (np.arange(FRAMES + 1) - 0.5) * HOP)) != 0

    spectrum = np.fft.rfft(np.pad(samples / speech.samples.std(), (MARGIN, length))[first : first + length])
    spectrum = np.pad(spectrum, (0, SAMPLES))[: len(HERTZ)] * colouring(random, 0.7)
    samples = np.fft.irfft(spectrum * room(random) if random.random() < 0.5 else spectrum)
    swells = np.exp(np.interp(np.arange(SAMPLES), np.linspace(0, SAMPLES, 14), random.normal(0, 0.4, 14)))
    samples = band_limited(samples / max(samples.std(), 0.1) * swells + noise(classes, random), random)

    features = input_features((0.05 * samples).astype(np.float32)) + random.normal(0, 0.08)
    for width in random.integers(6, size=2):
        masked = features[:, random.integers(features.shape[1] - width) :][:, :width]
        masked[:] = masked.mean(axis=0)
    features += random.standard_normal(features.shape, np.float32) * random.uniform(0, 0.2)
    return features, classes.astype(np.int64), starts.astype(np.float32)
