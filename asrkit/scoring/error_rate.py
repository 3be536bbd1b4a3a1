"""Error rates: unit-cost edit distance, pooled over a set, as Kaldi's compute-wer counts it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein

from asrkit.errors import AsrkitError
from asrkit.formats.lines import split_characters, straight_apostrophes
from asrkit.records import Metric, PhoneMap, Transcripts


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


@dataclass(frozen=True)
class Score:
    references: Transcripts  # both as they were compared: folded, or split into characters
    hypotheses: Transcripts
    utterances: dict[str, Counts]
    confusions: Counter[tuple[str, str]]  # (reference, hypothesis); "" is a deletion's or an insertion's gap
    missing: list[str]  # references with no hypothesis

    @property
    def counts(self) -> Counts:
        return total(self.utterances.values())


def scored_tokens(words: Sequence[str], metric: Metric, phone_map: PhoneMap) -> list[str]:
    if metric == "per":  # neighbours that the map makes equal stay two phones, as in Kaldi
        return [folded for phone in words if (folded := phone_map.get(phone, phone))]
    written = " ".join(words)
    text = straight_apostrophes(written)
    if metric == "cer":
        return split_characters(text)
    return list(words) if text == written else text.split()


def score_transcripts(
    references: Mapping[str, Sequence[str]],
    hypotheses: Mapping[str, Sequence[str]],
    metric: Metric,
    phone_map: PhoneMap,
) -> Score:
    """A reference with no hypothesis counts as deletions."""
    score = Score({}, {}, {}, Counter(), [key for key in sorted(references) if key not in hypotheses])
    for key in sorted(references):
        reference = score.references[key] = scored_tokens(references[key], metric, phone_map)
        hypothesis = score.hypotheses[key] = scored_tokens(hypotheses.get(key, ()), metric, phone_map)
        edits = dict.fromkeys(("insert", "delete", "replace"), 0)
        for edit in Levenshtein.editops(reference, hypothesis):
            edits[edit.tag] += 1
            said = "" if edit.tag == "insert" else reference[edit.src_pos]
            heard = "" if edit.tag == "delete" else hypothesis[edit.dest_pos]
            score.confusions[said, heard] += 1
        score.utterances[key] = Counts(len(reference), *edits.values())
    if not any(score.references.values()):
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
