"""A score as data and as text."""

from collections.abc import Container, Iterator, Mapping, Sequence
from operator import itemgetter
lazy from statistics import fmean

from asrkit.errors import name_some
from asrkit.records import Metric, PhoneMap, Summary
from asrkit.scoring.bootstrap import interval, resampled_error_rates
from asrkit.scoring.error_rate import Conventions, Counts, Score, total


def _comparison_rule(metric: Metric, phone_map: PhoneMap, conventions: Conventions) -> str:
    if metric == "per" and phone_map:
        return (
            f"Both sides are first folded to {len(set(phone_map.values()) - {''})} phones. "
            "Silence is scored, and neighbours that become equal are not merged."
        )
    units = len(conventions.inventory.units)
    characters = f"The inventory's {units} units, and any other characters," if units else "Characters"
    tokens = {"wer": "Words", "cer": characters, "per": "Phones"}[metric]
    if conventions.sclite:
        return f"{tokens} are compared with A to Z in one case." + " Spaces are not counted." * (metric == "cer")
    details = {
        "wer": ", case and punctuation included",
        "cer": ", and the space between two words counts as one",
        "per": "",
    }
    is_folded = metric != "per" and not conventions.inventory.tells_apostrophes_apart
    return (
        f"{tokens} are compared as written{details[metric]}." + " A curly apostrophe equals a straight one." * is_folded
    )


def _rule(metric: Metric, phone_map: PhoneMap, conventions: Conventions) -> str:
    errors = "The fewest insertions, deletions and substitutions"
    if conventions.sclite:
        errors = "The errors of `sclite -D`, with its costs, optional (words) and { choices / of words }"
    markers = conventions.noise.markers
    return " ".join(
        [
            f"{errors}, summed over utterances and divided by the number of reference tokens.",
            _comparison_rule(metric, phone_map, conventions),
            *[f"Noise markers are removed from both sides: {name_some(markers)}."] * bool(markers),
            "A missing hypothesis counts as deletions.",
        ]
    )


def _row(utterances: Sequence[Counts]) -> Summary:
    counts = total(utterances)
    wrong = sum(utterance.errors > 0 for utterance in utterances)
    rates = {"error_rate": counts.error_rate, "errors": counts.errors}
    return {**rates, **counts._asdict(), "utterances": len(utterances), "utterances_with_errors": wrong}


def per_sequence_metrics(utterances: Sequence[Counts]) -> Summary:
    """The toy task's metrics. They average over sequences, where an error rate pools their tokens."""
    return {
        "sequence_error_rate": fmean(counts.errors > 0 for counts in utterances),
        "mean_edit_distance": fmean(counts.errors for counts in utterances),
        "errors_per_character": fmean(counts.errors / max(1, counts.reference_tokens) for counts in utterances),
    }


def _commonest_first(confusions: Mapping[tuple[str, str], int]) -> list[tuple[tuple[str, str], int]]:
    """Ties are in the order of their words. Two sorts on plain keys take a third of the time of one on tuples."""
    by_words = sorted(confusions.items(), key=lambda item: "\0".join(item[0]))
    return sorted(by_words, key=itemgetter(1), reverse=True)


def summarise(
    score: Score, metric: Metric, phone_map: PhoneMap, speakers: Mapping[str, str], notes: Sequence[str]
) -> Summary:
    by_speaker: dict[str, list[Counts]] = {}
    for key, counts in score.utterances.items():
        if key in speakers:
            by_speaker.setdefault(speakers[key], []).append(counts)
    return {
        "metric": metric,
        **_row(list(score.utterances.values())),
        "interval": interval(resampled_error_rates([score.utterances.values()])),
        "missing": score.missing,
        "rule": _rule(metric, phone_map, score.conventions),
        "notes": list(notes),
        "speakers": {speaker: _row(by_speaker[speaker]) for speaker in sorted(by_speaker)},
        "confusions": [
            {"reference": said, "hypothesis": heard, "count": count}
            for (said, heard), count in _commonest_first(score.confusions)
        ],
    }


def aligned_columns(rows: Sequence[Sequence[object]], text_columns: Container[int]) -> Iterator[str]:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(
            f"{cell!s:{'<' if index in text_columns else '>'}{widths[index]}}" for index, cell in enumerate(row)
        ).rstrip()


def _speaker_table(speakers: Mapping[str, Summary], metric: str) -> Iterator[str]:
    counted = ("utterances", "reference_tokens", "insertions", "deletions", "substitutions")
    rows = [
        [name, *(row[key] for key in counted), "-" if row["error_rate"] is None else f"{row['error_rate']:.2f}"]
        for name, row in speakers.items()
    ]
    return aligned_columns([["speaker", "utts", "tokens", "ins", "del", "sub", f"%{metric}"], *rows], text_columns={0})


def summary_lines(
    summary: Summary, most_speakers: int | None = None, most_confusions: int | None = None
) -> Iterator[str]:
    """The details, then Kaldi's summary lines with whatever qualifies them."""
    metric, speakers = summary["metric"].upper(), summary["speakers"]
    if speakers:
        yield from _speaker_table(dict(list(speakers.items())[:most_speakers]), metric)
        if most_speakers is not None and len(speakers) > most_speakers:
            yield f"and {len(speakers) - most_speakers} more speakers"
        yield ""
    if confusions := summary["confusions"][:most_confusions]:
        rows = [
            [row["reference"] or "(inserted)", row["hypothesis"] or "(deleted)", row["count"]] for row in confusions
        ]
        yield from aligned_columns([["reference", "hypothesis", "count"], *rows], text_columns={0, 1})
        yield ""
    for example in summary.get("examples", ()):
        yield from (example["id"], f"  REF {example['reference']}", f"  HYP {example['hypothesis']}", "")
    wrong, utterances = summary["utterances_with_errors"], summary["utterances"]
    yield f"Rule: {summary['rule']}"
    counts = "{errors} / {reference_tokens}, {insertions} ins, {deletions} del, {substitutions} sub".format(**summary)
    yield f"%{metric} {summary['error_rate']:.2f} [ {counts} ]"
    yield f"%SER {100 * wrong / utterances:.2f} [ {wrong} / {utterances} ]"
    yield f"Scored {utterances} sentences, {len(summary['missing'])} not present in hyp."
    yield "95% interval: {:.2f} to {:.2f}, by bootstrap over utterances.".format(*summary["interval"])
    if "mean_edit_distance" in summary:
        yield (
            "Sequence error rate {sequence_error_rate:.3f}, mean edit distance {mean_edit_distance:.3f}, "
            "errors per character {errors_per_character:.4f}."
        ).format(**summary)
    yield from summary["notes"]
