"""`asrkit export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from asrkit.cli.options import (
    DEFAULT_DEVICE,
    DEFAULT_SET,
    AsJson,
    ConfigSource,
    Device,
    Exp,
    Model,
    Overrides,
    SetName,
    examples,
)
from asrkit.cli.output import emit, emit_stage
lazy from asrkit.config import load_config
lazy from asrkit.experiment import Experiment
lazy from asrkit.stages.export import export_features
lazy from asrkit.stages.export_eaf import export_eaf

app = typer.Typer(
    no_args_is_help=True,
    help="Write an experiment's files for ELAN or Kaldi.",
    epilog=examples("export eaf exp/mine -o checked", "export features exp/timit -o kaldi"),
)


@app.command(epilog=examples("export eaf exp/mine -o checked"))
def eaf(
    exp: Exp,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Write DIR/RECORDING.eaf.")],
    set_name: SetName = DEFAULT_SET,
    model: Model = None,
    alignment: Annotated[bool, Option("--alignment", help="The set's last alignment, in place of a decode.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files in DIR, and keep no copies.")] = False,
    as_json: AsJson = False,
) -> None:
    """A decode or an alignment as ELAN files. There is one a recording, with tiers for each speaker."""
    summary = export_eaf(exp, output, set_name, model, alignment, overwrite)
    emit(summary, [f"Wrote {summary['recordings']} ELAN files in {summary['output']}"], as_json)


@app.command(epilog=examples("export features exp/timit -o kaldi features.kind=mfcc"))
def features(
    exp: Exp,
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="Each set goes in DIR/SET, or with --set in DIR itself.")
    ],
    overrides: Overrides = None,
    config: ConfigSource = None,
    set_name: Annotated[str | None, Option("--set", metavar="NAME", help="Only this set.", show_default="all")] = None,
    device: Device = DEFAULT_DEVICE,
    as_json: AsJson = False,
) -> None:
    """Features as Kaldi's feats.ark, feats.scp and cmvn.scp. Settings are as for `asrkit features`."""
    settings = load_config(config or Experiment(exp).default_preset(), overrides or ())
    emit_stage(export_features(exp, settings, output, set_name, device), as_json)
