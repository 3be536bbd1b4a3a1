"""From audio files to features, on all cores."""

from collections.abc import Iterator, Sequence

import torch

from asrkit.config import FeatureConfig
from asrkit.errors import AsrkitError, raise_problems
from asrkit.features.spectral import compute_features
from asrkit.features.store import Extracted, moments_of
from asrkit.formats.audio import read_audio
from asrkit.parallel import ordered_map
from asrkit.records import Utterance

_UTTERANCES_PER_TASK = 4  # a short utterance takes no longer than handing it to a thread


def _extract(utterance: Utterance, config: FeatureConfig) -> Extracted | AsrkitError:
    try:
        samples, rate = read_audio(utterance.audio, *(utterance.segment or ())[1:])
    except AsrkitError as error:
        return error
    with torch.inference_mode():
        features = compute_features(torch.from_numpy(samples), rate, config).numpy()
    return Extracted(utterance.id, utterance.speaker, len(samples) / rate, features, moments_of(features))


def extract_features(utterances: Sequence[Utterance], config: FeatureConfig) -> Iterator[Extracted]:
    """In the order given. Unreadable files are reported together, at the end."""
    tasks = (utterances[i : i + _UTTERANCES_PER_TASK] for i in range(0, len(utterances), _UTTERANCES_PER_TASK))
    problems = []
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # an utterance a thread is quicker than all threads on each
    try:
        for results in ordered_map(lambda task: [_extract(item, config) for item in task], tasks, threads):
            for result in results:
                if isinstance(result, AsrkitError):
                    problems.append(str(result))
                else:
                    yield result
    finally:
        torch.set_num_threads(threads)
    raise_problems(dict.fromkeys(problems))
