"""What a held-out set shares with train, which flatters its score, and what train lacks, which no model can get."""

import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import chain

from asrkit.console import warn
from asrkit.errors import name_some
from asrkit.formats.tables import read_table
from asrkit.records import Summary, Utterance
from asrkit.stages.workspace import Workspace

AUDIO_SIGNATURES = "reco2signature"  # equal for equal samples, whatever their file
_HELD_OUT = re.compile("test|dev|eval|valid", re.IGNORECASE)
_PUNCTUATION = re.compile('[.,;:!?"“”„«»¿¡…]')


def is_held_out(set_name: str) -> bool:
    return bool(_HELD_OUT.search(set_name))


def _shown(unit: str) -> str:
    """A lone mark or an invisible letter is hard to find by its looks."""
    return f"{unit} (U+{ord(unit):04X})" if len(unit) == 1 and not unit.isascii() else unit


class _Contents:
    def __init__(self, workspace: Workspace, name: str, utterances: Sequence[Utterance]) -> None:
        path = workspace.data(name) / AUDIO_SIGNATURES
        signatures = read_table(path) if path.exists() else {}
        spoken = {item.id: workspace.noise.removed_from(item.words) for item in utterances}
        self.speakers = {item.speaker: item.speaker for item in utterances if item.has_speaker}
        self.sentences = {
            key: _PUNCTUATION.sub("", " ".join(words).casefold()) for key, words in spoken.items() if words
        }
        self.audio = {
            item.id: (signatures[item.recording], round(item.segment.start, 1) if item.segment else 0.0)
            for item in utterances
            if item.recording in signatures
        }
        self.units = {
            unit for word in set(chain.from_iterable(spoken.values())) for unit in workspace.inventory.split(word)
        }
        self.phones = {phone for item in utterances for phone in item.phones or ()}


def _in_both(held_out: Mapping[str, Hashable], training: Mapping[str, Hashable]) -> list[str]:
    known = set(training.values())
    return [key for key, value in held_out.items() if value in known]


def _compare(name: str, held_out: _Contents, training: _Contents) -> Summary:
    found = {
        "shared_speakers": _in_both(held_out.speakers, training.speakers),
        "shared_sentences": _in_both(held_out.sentences, training.sentences),
        "shared_audio": _in_both(held_out.audio, training.audio),
        "unseen_units": sorted(held_out.units - training.units),
        "unseen_phones": sorted(held_out.phones - training.phones) if training.phones else [],
    }
    messages = {
        "shared_speakers": f"speakers of {name} are also in train, so new voices will score worse",
        "shared_sentences": f"utterances of {name} have a sentence that is also in train",
        "shared_audio": f"utterances of {name} have audio identical to some in train, which flatters the score",
        "unseen_units": f"units occur in {name} but never in train, so no model can learn them",
        "unseen_phones": f"phones occur in {name} but never in train, so no model can learn them",
    }
    for key, names in found.items():
        if names:
            shown = list(map(_shown, names)) if key.startswith("unseen") else names
            warn(f"{len(names)} {messages[key]}: {name_some(shown)}")
    return {key: names for key, names in found.items() if names}


def compare_with_train(workspace: Workspace, written: Mapping[str, Sequence[Utterance]]) -> dict[str, Summary]:
    """For the held-out sets just written, or all of them if train was. Also names what the inventory lacks."""

    def contents(name: str) -> _Contents:
        found = _Contents(workspace, name, written[name] if name in written else workspace.utterances(name))
        if workspace.unit_inventory and (outside := sorted(found.units - set(workspace.unit_inventory))):
            warn(f"{len(outside)} characters of {name} are in no unit of --units: {name_some([*map(_shown, outside)])}")
        return found

    present = [name for name in workspace.sets() if not workspace.holds_symbols(name)]
    names = [name for name in present if is_held_out(name) and ("train" in written or name in written)]
    if not (names and "train" in present):
        for name in written if workspace.unit_inventory else ():
            contents(name)
        return {}
    training = contents("train")
    return {name: _compare(name, contents(name), training) for name in names}
