"""Error rates: unit-cost edit distance, pooled over a set, as Kaldi's compute-wer counts it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from asrkit.errors import AsrkitError, raise_problems
from asrkit.formats.lines import straight_apostrophes
from asrkit.records import Metric, PhoneMap, Transcripts
from asrkit.text.inventory import NO_INVENTORY, NO_NOISE, Inventory, NoiseMarkers
lazy from asrkit.scoring.sclite import ScliteAligner  # only this needs Numba

_Edit = tuple[str | None, str | None]  # (reference, hypothesis), with None for a gap
_LONG_TRANSCRIPT = 5000  # tokens


class Counts(NamedTuple):
    reference_tokens: int
    insertions: int
    deletions: int
    substitutions: int

    @property
    def errors(self) -> int:
        return self.insertions + self.deletions + self.substitutions

    @property
    def error_rate(self) -> float | None:
        """Percent. It is undefined without reference tokens."""
        return 100 * self.errors / self.reference_tokens if self.reference_tokens else None


def total(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


class Conventions(NamedTuple):
    inventory: Inventory = NO_INVENTORY  # CER counts its units
    noise: NoiseMarkers = NO_NOISE  # removed from both sides
    sclite: bool = False


PLAIN = Conventions()


@dataclass(frozen=True)
class Score:
    references: Transcripts  # both as they were compared: folded, or split into characters
    hypotheses: Transcripts
    utterances: dict[str, Counts]
    confusions: Counter[tuple[str, str]]  # (reference, hypothesis); "" is a deletion's or an insertion's gap
    missing: list[str]  # references with no hypothesis
    conventions: Conventions

    @property
    def counts(self) -> Counts:
        return total(self.utterances.values())


def _scored_tokens(written: Sequence[str], metric: Metric, phone_map: PhoneMap, conventions: Conventions) -> list[str]:
    words = conventions.noise.removed_from(written if isinstance(written, list) else list(written))
    if metric == "per":  # neighbours that the map makes equal stay two phones, as in Kaldi
        return [folded for phone in words if (folded := phone_map.get(phone, phone))]
    if conventions.sclite:
        return words
    if "’" in "".join(words) and not conventions.inventory.tells_apostrophes_apart:
        words = list(map(straight_apostrophes, words))
    return conventions.inventory.spell(words) if metric == "cer" else words


def _fewest_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, list[_Edit]]:
    """The number of reference tokens, and the errors."""
    if len(reference) < _LONG_TRANSCRIPT:
        edits = Levenshtein.editops(reference, hypothesis)
    else:  # small numbers are looked up without hashing, and the hint keeps the search near the diagonal
        numbers = {token: number for number, (token, _) in enumerate(Counter([*reference, *hypothesis]).most_common())}
        said, heard = ([numbers[token] for token in side] for side in (reference, hypothesis))
        opening = Levenshtein.normalized_distance(said[:_LONG_TRANSCRIPT], heard[:_LONG_TRANSCRIPT])
        edits = Levenshtein.editops(said, heard, score_hint=round(1.25 * opening * len(said)))
    listed: list[Any] = edits.as_list()  # quicker than its items, and wrongly typed
    return len(reference), [
        (None if kind == "insert" else reference[source], None if kind == "delete" else hypothesis[target])
        for kind, source, target in listed
    ]


def score_transcripts(
    references: Mapping[str, Sequence[str]],
    hypotheses: Mapping[str, Sequence[str]],
    metric: Metric,
    phone_map: PhoneMap,
    conventions: Conventions = PLAIN,
) -> Score:
    """A reference with no hypothesis counts as deletions."""
    keys, split = sorted(references), conventions.inventory.split if metric == "cer" else lambda word: [word]
    score = Score({}, {}, {}, Counter(), [key for key in keys if key not in hypotheses], conventions)
    find_edits = ScliteAligner(split).errors if conventions.sclite else _fewest_edits
    problems, confused = [], []
    for key in keys:
        reference = score.references[key] = _scored_tokens(references[key], metric, phone_map, conventions)
        hypothesis = score.hypotheses[key] = _scored_tokens(hypotheses.get(key, ()), metric, phone_map, conventions)
        try:
            tokens, edits = find_edits(reference, hypothesis)
        except ValueError as error:
            problems.append(f"utterance {key}: {error}")
            continue
        insertions = deletions = 0
        for said, heard in edits:
            insertions += said is None
            deletions += heard is None
            confused.append((said or "", heard or ""))
        score.utterances[key] = Counts(tokens, insertions, deletions, len(edits) - insertions - deletions)
    raise_problems(problems)
    score.confusions.update(confused)
    if not any(counts.reference_tokens for counts in score.utterances.values()):
        raise AsrkitError("the references hold no words, so there is no error rate")
    return score


def marked_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> list[tuple[str, str]]:
    """(reference, hypothesis) pairs by the same alignment as the counts; "" is a deletion's or an insertion's gap."""
    return [
        pair
        for span in Levenshtein.opcodes(reference, hypothesis)
        for pair in zip_longest(
            reference[span.src_start : span.src_end], hypothesis[span.dest_start : span.dest_end], fillvalue=""
        )
    ]
