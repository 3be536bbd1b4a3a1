"""Setting utterances aside for dev and test."""

import hashlib
from collections.abc import Callable, Mapping, Sequence

from asrkit.errors import AsrkitError
from asrkit.records import Utterance

FEWEST_GROUPS = 5  # with fewer, holding out one for dev and one for test would cost half the data

_GROUPINGS: dict[str, Callable[[Utterance], str]] = {
    "speaker": lambda utterance: utterance.speaker,
    "recording": lambda utterance: utterance.recording,
    "utterance": lambda utterance: utterance.id,
}


def split(utterances: Sequence[Utterance], shares: Mapping[str, float]) -> tuple[dict[str, list[Utterance]], str]:
    """Give each named set its share of the groups, and train the rest. Also returns what the groups are."""
    if len(utterances) <= len(shares):
        raise AsrkitError(f"{len(utterances)} utterances are too few to make train and {' and '.join(shares)}")
    knows_speakers = any(utterance.speaker not in (utterance.id, utterance.recording) for utterance in utterances)
    for grouping, group_of in _GROUPINGS.items():
        groups = set(map(group_of, utterances))
        if grouping == "speaker" and not knows_speakers:
            continue
        if len(groups) >= FEWEST_GROUPS or len(groups) == len(utterances):
            break
    # Hash order is unrelated to how the groups were named, and the same on every machine.
    waiting = sorted(groups, key=lambda group: hashlib.sha256(group.encode()).digest())
    set_of = {}
    for name, share in shares.items():
        for _ in range(min(max(1, round(share * len(groups))), len(waiting) - 1)):
            set_of[waiting.pop()] = name
    sets: dict[str, list[Utterance]] = {name: [] for name in ("train", *shares)}
    for utterance in utterances:
        sets[set_of.get(group_of(utterance), "train")].append(utterance)
    return sets, grouping
