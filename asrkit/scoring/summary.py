"""A score as data and as text."""

from collections.abc import Container, Iterator, Mapping, Sequence
from statistics import fmean

from asrkit.records import Metric, PhoneMap, Summary
from asrkit.scoring.bootstrap import interval, resampled_error_rates
from asrkit.scoring.error_rate import Counts, Score, total


def _rule(metric: Metric, phone_map: PhoneMap) -> str:
    compared = {
        "wer": "Words are compared as written, case and punctuation included.",
        "cer": "Characters are compared as written, and the space between two words counts as one.",
        "per": "Phones are compared as written.",
    }[metric]
    if metric != "per":
        compared += " A curly apostrophe equals a straight one."
    elif phone_map:
        compared = (
            f"Both sides are first folded to {len(set(phone_map.values()) - {''})} phones. "
            "Silence is scored, and neighbours that become equal are not merged."
        )
    return (
        "The fewest insertions, deletions and substitutions, summed over utterances and divided by the "
        f"number of reference tokens. {compared} A missing hypothesis counts as deletions."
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
        "rule": _rule(metric, phone_map),
        "notes": list(notes),
        "speakers": {speaker: _row(by_speaker[speaker]) for speaker in sorted(by_speaker)},
        "confusions": [
            {"reference": said, "hypothesis": heard, "count": count}
            for (said, heard), count in sorted(score.confusions.items(), key=lambda item: (-item[1], item[0]))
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
