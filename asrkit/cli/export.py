"""`asrkit export`."""

from pathlib import Path

from click import group, option

from asrkit.cli import options
from asrkit.cli.options import examples
from asrkit.cli.output import emit, emit_stage
lazy from asrkit.config import load_config
lazy from asrkit.experiment import Experiment
lazy from asrkit.stages.export import export_features
lazy from asrkit.stages.export_eaf import export_eaf


@group(epilog=examples("export eaf exp/mine -o checked", "export features exp/timit -o kaldi"))
def export() -> None:
    """Write an experiment's files for ELAN or Kaldi."""


@export.command(epilog=examples("export eaf exp/mine -o checked"))
@options.exp
@options.output(required=True, metavar="DIR", help="Write DIR/RECORDING.eaf.")
@options.set_name
@options.model
@option("--alignment", is_flag=True, help="The set's last alignment, in place of a decode.")
@options.overwrite_files
@options.as_json
def eaf(
    exp: Path, output: Path, set_name: str, model: str | None, alignment: bool, overwrite: bool, as_json: bool
) -> None:
    """A decode or an alignment as ELAN files. There is one a recording, with tiers for each speaker."""
    summary = export_eaf(exp, output, set_name, model, alignment, overwrite)
    emit(summary, [f"Wrote {summary['recordings']} ELAN files in {summary['output']}"], as_json)


@export.command(epilog=examples("export features exp/timit -o kaldi features.kind=mfcc"))
@options.exp
@options.overrides
@options.output(required=True, metavar="DIR", help="Each set goes in DIR/SET, or with --set in DIR itself.")
@options.config
@options.any_set
@options.device
@options.as_json
def features(
    exp: Path,
    overrides: tuple[str, ...],
    output: Path,
    config: str | None,
    set_name: str | None,
    device: str,
    as_json: bool,
) -> None:
    """Features as Kaldi's feats.ark, feats.scp and cmvn.scp. Settings are as for `asrkit features`."""
    settings = load_config(config or Experiment(exp).default_preset(), overrides)
    emit_stage(export_features(exp, settings, output, set_name, device), as_json)
