"""The report's page. It holds its own pictures and sound, runs no script, and fetches nothing."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import jinja2
import soundfile
from matplotlib.figure import Figure

import asrkit
from asrkit.records import Summary
from asrkit.report.drawing import fix_layout, styled
from asrkit.report.inspection import Inspection
from asrkit.report.overview_plots import confusion_matrix, learning_curves, scores_plot
from asrkit.report.utterance_plots import error_signal_plot, outputs_plot, trellis_plot
from asrkit.scoring.comparison_tables import METHOD, table_rows, usual_settings_note
from asrkit.scoring.error_rate import Score, marked_errors

# These bound the page, whatever the size of the set.
MOST_SPEAKERS, MOST_CONFUSIONS, WORST_UTTERANCES, MOST_MARKED_TOKENS = 100, 25, 20, 400


class Featured(NamedTuple):
    """The decode that is shown in detail."""

    name: str
    score: Score
    summary: Summary
    utterances: Sequence[Inspection]


@dataclass(frozen=True)
class Findings:
    title: str
    set_name: str
    models: Sequence[Summary]
    histories: Mapping[str, Sequence[Summary]]  # each model's metrics, an epoch a row
    comparison: Summary | None
    featured: Featured | None


def _data_uri(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _sound(utterance: Inspection) -> str | None:
    if utterance.samples is None:
        return None
    flac = io.BytesIO()
    soundfile.write(flac, utterance.samples.clip(-1, 1), utterance.sample_rate, format="FLAC")
    return _data_uri("audio/flac", flac.getvalue())


def _transcript(score: Score, key: str) -> Summary:
    pairs = marked_errors(score.references[key], score.hypotheses[key])
    unshown = max(0, len(pairs) - MOST_MARKED_TOKENS)
    return {"id": key, "counts": score.utterances[key], "pairs": pairs[:MOST_MARKED_TOKENS], "unshown": unshown}


@dataclass(frozen=True)
class PageWriter:
    plot_directory: Path
    plot_format: str
    with_audio: bool

    def _picture(self, name: str, figure: Figure) -> str:
        """Write the plot's own file, and give what the page embeds."""
        path, svg = self.plot_directory / f"{name}.{self.plot_format}", io.BytesIO()
        fix_layout(figure)
        figure.savefig(svg, format="svg", metadata={"Date": None})
        if self.plot_format == "svg":
            path.write_bytes(svg.getvalue())
        else:
            figure.savefig(path)
        return _data_uri("image/svg+xml", svg.getvalue())

    def _utterance(self, number: int, utterance: Inspection, score: Score) -> Summary:
        name = f"utterance{number}"  # an id could be any text
        return {
            "transcript": _transcript(score, utterance.id),
            "sound": self.with_audio and _sound(utterance),
            "outputs": self._picture(f"{name}-outputs", outputs_plot(utterance)),
            "trellis": utterance.trellis
            and self._picture(f"{name}-trellis", trellis_plot(utterance, utterance.trellis)),
            "why_no_trellis": utterance.why_no_trellis,
            "error_signal": utterance.steps and self._picture(f"{name}-error-signal", error_signal_plot(utterance)),
            "has_snapshots": len(utterance.steps) > 1,
        }

    def _details(self, featured: Featured) -> Summary:
        score, summary = featured.score, featured.summary
        speakers = sorted(summary["speakers"].items(), key=lambda item: -(item[1]["error_rate"] or 0))
        wrong = [key for key, counts in score.utterances.items() if counts.errors]
        wrong.sort(key=lambda key: (-score.utterances[key].errors, score.utterances[key].reference_tokens))
        return {
            "name": featured.name,
            "summary": summary,
            "utterances": [self._utterance(n, item, score) for n, item in enumerate(featured.utterances, start=1)],
            "matrix": score.confusions and self._picture("confusions", confusion_matrix(score.confusions)),
            "confusions": summary["confusions"][:MOST_CONFUSIONS],
            "speakers": speakers[:MOST_SPEAKERS],
            "worst": [_transcript(score, key) for key in wrong[:WORST_UTTERANCES]],
        }

    def render(self, findings: Findings) -> str:
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("asrkit.report", "."),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        comparison, histories = findings.comparison, findings.histories
        with styled():
            return templates.get_template("page.html").render(
                findings=findings,
                version=asrkit.__version__,
                method=comparison and " ".join([METHOD, *usual_settings_note(comparison)]),
                with_audio=self.with_audio,
                table=comparison and table_rows(comparison),
                scores=comparison and self._picture("scores", scores_plot(comparison["systems"], findings.set_name)),
                curves=histories and self._picture("learning-curves", learning_curves(histories)),
                details=findings.featured and self._details(findings.featured),
            )
