"""Which tiers hold the transcript, and who speaks in them."""

import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate, islice

from asrkit.corpora.files import as_id
from asrkit.formats.tiers import Annotation, Tier

_MOST_TIERS_LISTED, _SAMPLE_LENGTH = 60, 50
# Words in a tier's name that say what it holds, and not who speaks.
_CONTENT_WORD = re.compile(
    r"(?<![^\W\d_])(?:trans[ck]ri\w*?|translations?|trans|trs|texte?s?|texto|te?xt|tx|utterances?|utts?|sentences?"
    r"|phrases?|ipus?|turns?|segments?|words?|wrd|phones?|phon[eo][mtl]\w*?|ipa|orth?o?|orthogra\w*?|speech|default"
    r"|tier|main|labels?|annotations?|silences|ref|unknown)(?![^\W\d_])",
    re.IGNORECASE,
)
_SEPARATORS = " -_.:()[]"


def numbered_names(tiers: Sequence[Tier]) -> Iterator[str]:
    """Praat lets tiers share a name. Those are told apart as NAME#1 and NAME#2."""
    total, seen = Counter(tier.name for tier in tiers), Counter[str]()
    for tier in tiers:
        seen[tier.name] += 1
        yield f"{tier.name}#{seen[tier.name]}" if total[tier.name] > 1 else tier.name


def matching(tiers: Sequence[Tier], patterns: Iterable[str]) -> dict[str, Tier]:
    """By their numbered names. A pattern may also be a name that holds brackets."""
    wanted = [unicodedata.normalize("NFC", pattern).strip() for pattern in patterns]
    found = {}
    for name, tier in zip(numbered_names(tiers), tiers, strict=True):
        forms = {unicodedata.normalize("NFC", form).strip() for form in (name, tier.name)}
        if not tier.has_points and any(p == form or fnmatchcase(form, p) for p in wanted for form in forms):
            found[name] = tier
    return found


def has_text(tier: Tier) -> bool:
    return any(annotation.text for annotation in tier.annotations)


def are_one_kind(tiers: Iterable[Tier]) -> bool:
    """Whether their names differ only in the speaker, as tx@Ana and tx@Ben do."""
    return len({tier.name.partition("@")[0].replace(tier.participant, "").casefold() for tier in tiers}) == 1


def tier_listing(files: Iterable[Sequence[Tier]]) -> str:
    """A line for each name, with its counts and a sample."""
    texts: dict[tuple[str, bool], list[str]] = {}
    in_files = Counter[tuple[str, bool]]()
    for tiers in files:
        for name, tier in zip(numbered_names(tiers), tiers, strict=True):
            texts.setdefault((name, tier.has_points), []).extend(item.text for item in tier.annotations if item.text)
            in_files[name, tier.has_points] += 1
    lines = [
        f"{name!r}: {len(found)} {'points, which cannot be utterances,' if has_points else 'annotations'} "
        f"in {in_files[name, has_points]} files" + (f", such as {found[0][:_SAMPLE_LENGTH]!r}" if found else "")
        for (name, has_points), found in islice(texts.items(), _MOST_TIERS_LISTED)
    ]
    more = [f"and {len(texts) - len(lines)} more"] * (len(texts) > len(lines))
    return "".join(f"\n    {line}" for line in lines + more)


def tier_speaker(tier: Tier, unnamed: str) -> str:
    """Its participant; or what follows @ in its name; or its name without such words as "transcription"."""
    if tier.participant.casefold() not in ("", "unknown"):  # ELAN's importers write the latter
        return as_id(tier.participant)
    _, marked, name = tier.name.rpartition("@")
    if not marked or name == "unknown":
        name = _CONTENT_WORD.sub("", tier.name).strip(_SEPARATORS) * (not marked)
        if name.isdecimal():  # transcription1 and transcription2 are two people, but not the same two in every file
            return f"{unnamed}_{name}"
    return as_id(name) or unnamed


class SpeakerTurns:
    """The annotations of a tier whose labels are speakers."""

    def __init__(self, tiers: Iterable[Tier]) -> None:
        turns = (turn for tier in tiers for turn in tier.annotations if turn.text and turn.start < turn.end)
        self._turns = sorted(turns, key=lambda turn: turn.start)
        self._latest_end = list(accumulate((turn.end for turn in self._turns), max))

    def speaker(self, annotation: Annotation) -> str | None:
        """The one who has most of the annotation's labelled time, if any has."""
        seconds: dict[str, float] = {}
        for index in range(bisect_right(self._latest_end, annotation.start), len(self._turns)):
            if not (turn := self._turns[index]).start < annotation.end:
                break
            shared = max(0.0, min(turn.end, annotation.end) - max(turn.start, annotation.start))
            seconds[as_id(turn.text)] = seconds.get(as_id(turn.text), 0.0) + round(shared, 6)
        half = sum(seconds.values()) / 2
        return next((speaker for speaker, share in seconds.items() if share > half), None)
