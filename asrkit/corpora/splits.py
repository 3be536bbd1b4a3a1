"""Setting utterances aside for dev and test."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath

from asrkit.corpora.files import as_id
from asrkit.errors import AsrkitError
from asrkit.formats.lines import read_lines
from asrkit.records import Grouping, Utterance

FEWEST_GROUPS = 5  # with fewer, holding out one for dev and one for test would cost half the data
HELD_OUT_SHARES = {"test": 0.1, "dev": 0.1}
_MOST_OVER_SHARE = 2  # chance must not take half of a small corpus out of training

_GROUP_OF: dict[Grouping, Callable[[Utterance], str]] = {
    "speaker": lambda utterance: utterance.speaker,
    "recording": lambda utterance: utterance.recording,
    "utterance": lambda utterance: utterance.id,
}


def _place(group: str) -> float:
    """From 0 up to 1. It is unrelated to how the groups were named, and the same on every machine."""
    return 1 - (int.from_bytes(hashlib.sha256(group.encode()).digest()[:6]) + 1) / 2**48


def _groupings(utterances: Sequence[Utterance]) -> Iterator[Grouping]:
    """Those that give enough groups, the widest first."""
    for grouping, group_of in _GROUP_OF.items():
        if grouping != "speaker" or any(utterance.has_speaker for utterance in utterances):
            count = len(set(map(group_of, utterances)))
            if count >= FEWEST_GROUPS or count == len(utterances):
                yield grouping
    yield "utterance"


def _gather(
    utterances: Iterable[Utterance], names: Iterable[str], set_of: Callable[[Utterance], str]
) -> dict[str, list[Utterance]]:
    sets: dict[str, list[Utterance]] = {name: [] for name in ("train", *names)}
    for utterance in utterances:
        sets[set_of(utterance)].append(utterance)
    return sets


def _require_enough(utterances: Sequence[Utterance], names: Sequence[str]) -> None:
    if len(utterances) <= len(names):
        raise AsrkitError(f"{len(utterances)} utterances are too few to make train and {' and '.join(names)}")


def split(utterances: Sequence[Utterance], shares: Mapping[str, float]) -> tuple[dict[str, list[Utterance]], Grouping]:
    """Give each named set exactly its share of the groups, and train the rest. Also returns what the groups are."""
    _require_enough(utterances, list(shares))
    group_of = _GROUP_OF[grouping := next(_groupings(utterances))]
    groups = set(map(group_of, utterances))
    waiting, set_of = sorted(groups, key=_place, reverse=True), {}
    for name, share in shares.items():
        for _ in range(min(max(1, round(share * len(groups))), len(waiting) - 1)):
            set_of[waiting.pop()] = name
    return _gather(utterances, shares, lambda utterance: set_of.get(group_of(utterance), "train")), grouping


def read_listed(lists: Mapping[str, Path], utterances: Sequence[Utterance], problems: list[str]) -> dict[str, str]:
    """The set of each utterance that a list names, by its id, its recording, its audio file or its speaker."""
    named: dict[str, set[str]] = {}
    for item in utterances if lists else ():
        for name in (item.id, item.recording, item.speaker, as_id(item.audio.name), as_id(item.audio.stem)):
            named.setdefault(name, set()).add(item.id)
    set_of: dict[str, str] = {}
    for set_name, path in lists.items():
        for number, line in read_lines(path):
            as_path = "-".join(PurePath(line.replace("\\", "/")).parts)
            spellings = (line, as_path, as_path.removesuffix(PurePath(line).suffix), line.split()[0])
            keys = next((named[name] for name in map(as_id, spellings) if name in named), set())
            if not keys:
                problems.append(f"{path}, line {number}: the corpus has no utterance, recording or speaker {line}")
            if others := {set_of.setdefault(key, set_name) for key in keys} - {set_name}:
                problems.append(f"{path}, line {number}: {line} is also listed for {others.pop()}; keep it in one list")
    return set_of


def _by_chance(group: str, shares: Mapping[str, float]) -> str:
    """A set has the same stretch of places whatever the others are."""
    place = _place(group)
    for name, share in HELD_OUT_SHARES.items():
        if (place := place - share) < 0:
            return name if name in shares else "train"
    return "train"


def _assign(groups: set[str], settled: Mapping[str, str], shares: Mapping[str, float]) -> dict[str, str]:
    """A group's name alone gives its set, unless that would leave a set empty or far too large."""
    set_of = dict(settled)
    waiting = sorted(groups - set_of.keys(), key=_place)
    sizes = {name: list(set_of.values()).count(name) for name in ("train", *shares)}
    spare = len(waiting) - (not sizes["train"])
    for group in waiting:
        name = _by_chance(group, shares)
        reserved = sum(not sizes[other] for other in shares if other != name)
        if name != "train" and spare > reserved and sizes[name] < int(_MOST_OVER_SHARE * shares[name] * len(groups)):
            set_of[group], sizes[name], spare = name, sizes[name] + 1, spare - 1
    unplaced = (group for group in waiting if group not in set_of)
    for name in [name for name in shares if not sizes[name]][: max(spare, 0)]:  # of two groups, dev gets none
        set_of[next(unplaced)] = name
    return set_of | dict.fromkeys(unplaced, "train")


def _earlier_sets(
    utterances: Iterable[Utterance], grouping: Grouping, earlier: Mapping[str, str]
) -> dict[str, set[str]]:
    sets_of: dict[str, set[str]] = {}
    for item in utterances:
        if item.id in earlier:
            sets_of.setdefault(_GROUP_OF[grouping](item), set()).add(earlier[item.id])
    return sets_of


def lasting_split(
    utterances: Sequence[Utterance], grouping: Grouping | None, listed: Mapping[str, str], earlier: Mapping[str, str]
) -> tuple[dict[str, list[Utterance]], Grouping]:
    """Train, dev and test, such that adding data moves nothing. `listed` and `earlier` give sets by utterance id.

    A set with a list holds nothing else. Utterances with faults are placed too, but fill no set.
    """
    shares = {name: share for name, share in HELD_OUT_SHARES.items() if name not in listed.values()}
    earlier = {key: name for key, name in earlier.items() if name == "train" or name in shares}
    free = [item for item in utterances if item.id not in listed and not item.fault]
    if listed and not free:
        raise AsrkitError("the lists leave nothing to train on")
    _require_enough(free, [name for name in shares if name == "test" or not listed])
    for candidate in [grouping] if grouping else _groupings(free):
        sets_of = _earlier_sets(free, candidate, earlier)
        if all(len(names) == 1 for names in sets_of.values()):
            break
    group_of = _GROUP_OF[candidate]
    groups = set(map(group_of, free))
    if len(groups) == 1 and "test" in shares:
        raise AsrkitError(f"there is only one {candidate}, so train and test cannot differ in it; change --split-by")
    set_of = _assign(groups, {group: min(names) for group, names in sets_of.items() if len(names) == 1}, shares)

    def destination(item: Utterance) -> str:
        return listed.get(item.id) or set_of.get(group_of(item)) or _by_chance(group_of(item), shares)

    sets = _gather(utterances, ("dev", "test"), destination)
    return {name: members for name, members in sets.items() if not all(item.fault for item in members)}, candidate
