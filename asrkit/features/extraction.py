"""From audio files to features, on all cores."""

from collections.abc import Iterator, Sequence

from asrkit.config import FeatureConfig
from asrkit.errors import AsrkitError, raise_problems
from asrkit.features.spectral import compute_features
from asrkit.features.store import Extracted, moments_of
from asrkit.formats.audio import read_audio
from asrkit.parallel import allocated_cores, ordered_map
from asrkit.records import Utterance

_UTTERANCES_PER_TASK = 4  # a short utterance takes no longer than handing it to a thread


def _extract(utterance: Utterance, config: FeatureConfig) -> Extracted | AsrkitError:
    try:
        samples, rate = read_audio(utterance.audio, *(utterance.segment or ())[1:])
    except AsrkitError as error:
        return error
    seconds = len(samples) / rate
    if rate != config.sample_rate and len(samples):
        from asrkit.features.resampling import resample

        samples = resample(samples, rate, config.sample_rate)
    features = compute_features(samples, config)
    return Extracted(utterance.id, utterance.speaker, seconds, features, moments_of(features))


def extract_features(utterances: Sequence[Utterance], config: FeatureConfig) -> Iterator[Extracted]:
    """In the order given. Unreadable files are reported together, at the end."""
    tasks = (utterances[i : i + _UTTERANCES_PER_TASK] for i in range(0, len(utterances), _UTTERANCES_PER_TASK))
    problems = []
    for results in ordered_map(lambda task: [_extract(item, config) for item in task], tasks, allocated_cores()):
        for result in results:
            if isinstance(result, AsrkitError):
                problems.append(str(result))
            else:
                yield result
    raise_problems(dict.fromkeys(problems))
