"""How far an alignment's times lie from reference times."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise

from rapidfuzz.distance import Levenshtein

from asrkit.records import Interval, PhoneMap, Summary

TOLERANCES = (10, 20, 50)  # milliseconds

Times = Mapping[str, Sequence[Interval]]
Pair = tuple[Interval, Interval]  # the reference's, and the alignment's

_CLOSURES = frozenset("cl vcl bcl dcl gcl pcl tcl kcl".split())
_RELEASES = frozenset("b d g p t k ch jh".split())
_PAUSES = frozenset(["", "sil", "sp", "pau", "h#", "epi", "<sil>", "<eps>", "<p:>"])


def _joined(intervals: Sequence[Interval]) -> Interval:
    return Interval("", intervals[0].start, intervals[-1].end)


def _as_words(intervals: Sequence[Interval]) -> list[Interval]:
    """Without case or punctuation."""
    words = (interval for interval in intervals if interval.label not in _PAUSES)
    bare = (word._replace(label=re.sub(r"[\W_]", "", word.label.casefold())) for word in words)
    return [word for word in bare if word.label]


def _as_phones(intervals: Sequence[Interval], phone_map: PhoneMap, keeps_closures: bool) -> list[Interval]:
    """Without stress or pauses. If only one side marks closures, they are part of their stops."""
    phones: list[Interval] = []
    after_closure = False
    for interval in intervals:
        label = interval.label.lower()
        label = label.rstrip("012") or label
        if after_closure and label in _RELEASES:
            phones[-1] = Interval(label, phones[-1].start, interval.end)
        elif label in _CLOSURES:
            phones.append(interval._replace(label=label if keeps_closures or len(label) < 3 else label[0]))
        elif label not in _PAUSES:
            phones.append(interval._replace(label=phone_map.get(label) or label))
        after_closure = label in _CLOSURES and not keeps_closures
    return phones


def _same_letters(expected: Sequence[Interval], found: Sequence[Interval]) -> Iterator[tuple[Pair, int]]:
    """The smallest groups that spell the same, as `test-run` and `test run` do."""
    edges, other_edges = (
        {letters: rank for rank, letters in enumerate(accumulate((len(word.label) for word in words), initial=0))}
        for words in (expected, found)
    )
    spellings = ("".join(word.label for word in words) for words in (expected, found))
    for start, other_start, size in Levenshtein.opcodes(*spellings).as_matching_blocks():
        places = ((start + step, other_start + step) for step in range(size + 1))
        shared = [(edges[one], other_edges[other]) for one, other in places if one in edges and other in other_edges]
        for (first, other_first), (end, other_end) in pairwise(shared):
            yield (_joined(expected[first:end]), _joined(found[other_first:other_end])), end - first


def _pairs(expected: Sequence[Interval], found: Sequence[Interval], of_phones: bool) -> Iterator[tuple[Pair, int]]:
    """Each with the number of reference intervals that it covers. A phone may stand in another's place."""
    edits = Levenshtein.opcodes([item.label for item in expected], [item.label for item in found])
    first = other_first = 0  # where the edits since the last match began
    for tag, start, end, other_start, other_end in [*edits, ("equal", len(expected), 0, len(found), 0)]:
        if tag != "equal":
            continue
        one, other = expected[first:start], found[other_first:other_start]
        if of_phones and len(one) == len(other):
            yield from ((pair, 1) for pair in zip(one, other, strict=True))
        elif one and other and not of_phones:
            yield from _same_letters(one, other)
        yield from ((pair, 1) for pair in zip(expected[start:end], found[other_start:other_end], strict=True))
        first, other_first = end, other_end


def _has_closures(times: Times) -> bool:
    return any(phone.label.lower() in _CLOSURES for phones in times.values() for phone in phones)


def score_boundaries(reference: Times, alignment: Times, of_phones: bool, phone_map: PhoneMap | None = None) -> Summary:
    """Over the starts and ends of the intervals that both have. Those that only the reference has are counted.

    Empty if they have none in common.
    """
    keeps_closures = of_phones and _has_closures(reference) and _has_closures(alignment)
    errors: list[float] = []
    total = compared = 0
    for key, intervals in reference.items():
        sides = (sorted(side, key=lambda interval: interval.start) for side in (intervals, alignment.get(key, ())))
        expected, found = (
            _as_phones(side, phone_map or {}, keeps_closures) if of_phones else _as_words(side) for side in sides
        )
        total += len(expected)
        for (one, other), count in _pairs(expected, found, of_phones):
            errors += round(1e3 * abs(other.start - one.start), 6), round(1e3 * abs(other.end - one.end), 6)
            compared += count
    if not errors:
        return {}
    return {
        "mean_error_ms": round(statistics.fmean(errors), 2),
        "median_error_ms": round(statistics.median(errors), 2),
        **{
            f"within_{limit}_ms": round(100 * sum(error <= limit for error in errors) / len(errors), 2)
            for limit in TOLERANCES
        },
        "boundaries": len(errors),
        "reference_tokens": total,
        "unmatched": total - compared,
    }


def boundary_lines(summary: Summary) -> Iterator[str]:
    for tier in ("words", "phones"):
        if row := summary.get(tier):
            shares = ", ".join(f"{row[f'within_{limit}_ms']:.1f}% within {limit} ms" for limit in TOLERANCES)
            yield f"{tier}: mean error {row['mean_error_ms']:.1f} ms, median {row['median_error_ms']:.1f} ms; {shares}"
            yield (
                f"  over {row['boundaries']} starts and ends; "
                f"{row['unmatched']} of the reference's {row['reference_tokens']} {tier} have no match"
            )
    yield from summary.get("notes", ())
