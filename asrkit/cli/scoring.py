"""The `score` command."""

from pathlib import Path

from click import IntRange, UsageError, command, option

from asrkit.cli import options
from asrkit.cli.options import examples, one_of
from asrkit.cli.output import emit
from asrkit.formats.transcript_files import TranscriptFormat
from asrkit.records import Metric
lazy from asrkit.formats.lines import text_encoding
lazy from asrkit.scoring.boundaries import boundary_lines
lazy from asrkit.scoring.error_rate import Conventions
lazy from asrkit.scoring.summary import summary_lines
lazy from asrkit.stages.score import score_experiment, score_files
lazy from asrkit.stages.score_times import only_aligned, score_alignment, score_timed_files
lazy from asrkit.text.inventory import read_inventory, read_noise_markers

SPEAKERS_SHOWN, CONFUSIONS_SHOWN = 30, 10  # the written summary has them all


@command(epilog=examples("score exp/timit", "score --ref text --hyp hyp.txt"))
@options.optional_exp
@options.set_name
@options.model
@option("--run", metavar="RUN", help="Such as best-path or beam16.", show_default="the last decode")
@option(
    "--alignment",
    "of_alignment",
    is_flag=True,
    help="Compare the alignment's times with the reference's, in place of words.",
)
@options.metric
@option("--sclite", is_flag=True, help="Count as `sclite -D` does, with (optional) words and { a / b } choices.")
@option("--examples", "shown", type=IntRange(min=0), default=0, metavar="N", help="Show this many transcripts.")
@options.file("--ref", help="References, in place of EXP.")
@options.file("--hyp", help="Hypotheses, with --ref.")
@option(
    "--format",
    "file_format",
    type=one_of(TranscriptFormat),
    help="`id words`, `words (id)` or plain lines, with --ref.",
    show_default="by content",
)
@options.file("--utt2spk", help="Speakers, with --ref.")
@options.file("--phone-map", help="Fold phones by this map, with --ref.")
@options.file("--units", help="The units that CER counts, with --ref.")
@options.file("--noise", help="Noise markers to ignore, with --ref.")
@options.encoding
@options.output(metavar="DIR", help="Write the details and TRN files here, with --ref.")
@options.as_json
def score(
    exp: Path | None,
    set_name: str,
    model: str | None,
    run: str | None,
    of_alignment: bool,
    metric: Metric | None,
    sclite: bool,
    shown: int,
    ref: Path | None,
    hyp: Path | None,
    file_format: TranscriptFormat | None,
    utt2spk: Path | None,
    phone_map: Path | None,
    units: Path | None,
    noise: Path | None,
    encoding: str | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Measure error rates, or an alignment's boundary errors. It also shows speakers and confusions."""
    in_exp = exp and not (ref or hyp or file_format or utt2spk or phone_map or output or units or noise or encoding)
    in_files = ref and hyp and not (exp or model or run)
    if not (in_exp or in_files):
        raise UsageError("give either EXP, or --ref and --hyp, each with its own options")
    counts_words = (
        run or shown or file_format or utt2spk or output or units or noise or sclite or metric in ("wer", "cer")
    )
    if of_alignment and counts_words:
        raise UsageError("--alignment takes only --set, --model, --metric per and --phone-map")
    is_timed = hyp and (hyp.is_dir() or hyp.suffix.lower() in (".ctm", ".textgrid", ".json"))
    if exp and (of_alignment or (not (counts_words or metric) and only_aligned(exp, set_name))):
        summary = score_alignment(exp, set_name, model)
    elif ref and hyp and (of_alignment or (is_timed and not counts_words)):
        with text_encoding(encoding):
            summary = score_timed_files(ref, hyp, metric == "per" or phone_map is not None, phone_map)
    elif exp:
        summary = score_experiment(exp, set_name, model, run, metric, shown, sclite)
    else:
        assert ref and hyp
        if phone_map and metric not in (None, "per"):
            raise UsageError("--phone-map goes with --metric per")
        if units and metric == "per":
            raise UsageError("--units goes with --metric cer")
        metric = metric or ("per" if phone_map else "cer" if units else "wer")
        with text_encoding(encoding):
            conventions = Conventions(read_inventory(units), read_noise_markers(noise), sclite)
            summary = score_files(ref, hyp, metric, file_format, utt2spk, phone_map, output, shown, conventions)
    lines = summary_lines(summary, SPEAKERS_SHOWN, CONFUSIONS_SHOWN) if "errors" in summary else boundary_lines(summary)
    emit(summary, lines, as_json)
