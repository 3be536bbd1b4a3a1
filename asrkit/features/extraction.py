"""From audio files to features, on all cores."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

import numpy as np
from numpy.typing import NDArray

from asrkit.config import FeatureConfig
from asrkit.console import warn
from asrkit.errors import AsrkitError, name_some, raise_problems
from asrkit.features.framing import FRAMES_PER_SECOND
from asrkit.features.spectral import compute_features
from asrkit.features.store import Extracted, Matrix
from asrkit.features.torchaudio_loading import TorchaudioError
from asrkit.formats.audio import read_audio
from asrkit.kernels import kernel_with
from asrkit.parallel import allocated_cores, ordered_map
from asrkit.records import Segment, Utterance
lazy from asrkit.features.resampling import resample

# A task is many utterances, since a short one takes no longer than handing it to a thread. It computes
# whenever it holds this many samples, so that it never holds the audio of several long recordings.
_UTTERANCES_PER_TASK, _SAMPLES_AT_ONCE = 24, 500_000
_NARROW = 0.95  # of the features' rate; audio above this lacks less than a mel bin


@kernel_with()
def _add_columns(features: Matrix, sums: NDArray[np.float64], squares: NDArray[np.float64]) -> None:
    for frame in range(len(features)):
        for column in range(features.shape[1]):
            value = np.float64(features[frame, column])
            sums[column] += value
            squares[column] += value * value


def column_moments(features: Matrix) -> NDArray[np.float64]:
    moments = np.zeros((3, features.shape[1]))
    moments[0] = len(features)
    _add_columns(features, moments[1], moments[2])
    return moments


def _moments_of(features: Matrix, config: FeatureConfig) -> NDArray[np.float64]:
    """A waveform's columns are all samples of one signal, so they share their statistics."""
    moments = column_moments(features)
    if config.kind == "waveform":
        moments[:] = moments.mean(axis=1, keepdims=True)
    return moments


def one_hot_features(symbols: Mapping[str, Sequence[int]], config: FeatureConfig) -> Iterator[Extracted]:
    """The toy task's input. Each symbol is a frame, and all share one speaker."""
    rows = np.eye(config.dimension, dtype=np.float32)
    for key, sequence in symbols.items():
        features = rows[list(sequence)]
        yield Extracted(key, "", len(sequence) / FRAMES_PER_SECOND, features, column_moments(features))


def read_utterance(
    utterance: Utterance, sample_rate: int, upsampled: dict[str, int] | None = None
) -> tuple[NDArray[np.float32], float]:
    """The samples at the given rate, and the seconds that they last. `upsampled` notes a lower rate of its own."""
    _, start, end = utterance.segment or Segment("", 0.0, None)
    samples, rate = read_audio(utterance.audio, start, end, utterance.channel)
    seconds = len(samples) / rate
    if rate != sample_rate and len(samples):
        samples = resample(samples, rate, sample_rate)
    if upsampled is not None and rate < _NARROW * sample_rate:
        upsampled[utterance.id] = rate
    return samples, seconds


def _extract(
    utterances: Sequence[Utterance], config: FeatureConfig, problems: list[str], upsampled: dict[str, int]
) -> list[Extracted]:
    extracted: list[Extracted] = []
    waiting: list[tuple[Utterance, NDArray[np.float32], float]] = []
    for utterance in utterances:
        try:
            waiting.append((utterance, *read_utterance(utterance, config.sample_rate, upsampled)))
        except TorchaudioError:
            raise
        except AsrkitError as error:
            problems.append(str(error))
        waveforms = [samples for _, samples, _ in waiting]
        if waiting and (utterance is utterances[-1] or sum(map(len, waveforms)) >= _SAMPLES_AT_ONCE):
            for (item, _, seconds), features in zip(waiting, compute_features(waveforms, config), strict=True):
                extracted.append(Extracted(item.id, item.speaker, seconds, features, _moments_of(features, config)))
            waiting = []
    return extracted


def extract_features(utterances: Sequence[Utterance], config: FeatureConfig) -> Iterator[Extracted]:
    """In the order given. Unreadable files are reported together, at the end."""
    tasks = batched(utterances, _UTTERANCES_PER_TASK, strict=False)
    problems: list[str] = []
    upsampled: dict[str, int] = {}
    for extracted in ordered_map(lambda task: _extract(task, config, problems, upsampled), tasks, allocated_cores()):
        yield from extracted
    raise_problems(sorted(set(problems)))
    if upsampled:
        lowest = min(upsampled.values())
        named = f" ({name_some(sorted(upsampled))})" * (len(upsampled) < len(utterances))
        warn(
            f"{len(upsampled)} of {len(utterances)} utterances{named} were recorded at as little as {lowest} Hz, so "
            f"features for {config.sample_rate} Hz have nothing above {lowest // 2} Hz. A model must have been trained "
            f"on such audio to recognise it well; features.sample_rate={lowest} makes all recordings alike"
        )
