"""Results on standard output, as a line or two of text or as one JSON object."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

lazy from asrkit.stages.workspace import StageResult

_ONE_OF_MANY = re.compile(r"^(1 (?:stretch|\w+))e?s\b")


def emit(data: dict[str, Any], lines: Iterable[str], as_json: bool) -> None:
    print(json.dumps(data) if as_json else "\n".join(lines), flush=True)


def describe(summary: dict[str, Any]) -> str:
    """A stage's summary in a few words."""
    phrases = {
        "shard": "shard {shard} is done, and the last to end will merge them",
        "utterances": "{utterances} utterances",
        "speakers": "{speakers} speakers",
        "seconds": "{minutes:.1f} minutes",
        "hours": "{hours:.2f} hours",
        "longest": "each {shortest:.2f} to {longest:.2f} s, median {median:.2f}",
        "dropped": "{dropped} more dropped",
        "words": "{words} words",
        "phones": "{phones} phones",
        "frames": "{frames} frames of {dimension}",
        "best_epoch": "dev {METRIC} {dev_error_rate:.2f}% at epoch {best_epoch} of {epochs}",
        "error_rate": "{METRIC} {error_rate:.2f}% [ {errors} / {reference_tokens} ]",
        "ngrams": "{all_ngrams} n-grams of order up to {order}",
        "training_perplexity": "perplexity {training_perplexity:.2f} on its own text",
        "perplexity": "{perplexity:.2f} on held-out text, leaving out the {unknown_share:.1%} that it does not know",
        "weights": "LM weight {weights[lm_weight]:g} and word bonus {weights[word_bonus]:g}",
        "missing": "{missing} words not spoken",
        "untranscribed": "{untranscribed} stretches untranscribed",
        "left_out": "{left_out} utterances left out",
    }
    values = {**summary, "minutes": summary.get("seconds", 0) / 60, "METRIC": summary.get("metric", "").upper()}
    values["all_ngrams"] = sum(summary.get("ngrams", ()))
    shown = (key for key in phrases if summary.get(key) or (key == "error_rate" and key in summary))
    return ", ".join(_ONE_OF_MANY.sub(r"\1", phrases[key].format(**values)) for key in shown)


def _stage_lines(result: StageResult) -> Iterator[str]:
    for name, summary in result.summary.get("sets", {}).items():
        yield f"{name}: {describe(summary)}"
    if description := describe(result.summary):
        yield description
    yield from result.summary.get("notes", ())
    yield f"{'Up to date:' if result.skipped else 'Wrote'} {result.output}"
    if "page" in result.summary:
        yield f"Open {result.summary['page']}"


def emit_stage(result: StageResult, as_json: bool) -> None:
    emit({"output": str(result.output), "skipped": result.skipped, **result.summary}, _stage_lines(result), as_json)


def status_lines(rows: list[dict[str, Any]]) -> Iterator[str]:
    width = max(len(row["path"]) for row in rows)
    for row in rows:
        details = "; ".join(filter(None, [describe(row["summary"]), row["reason"]]))
        yield f"{row['stage']:<8}  {row['path']:<{width}}  {row['state']:<10}  {details}".rstrip()
    yield from dict.fromkeys(note for row in rows for note in row["summary"].get("notes", ()))
