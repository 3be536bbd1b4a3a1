"""`asrkit export`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from asrkit.cli.export_eaf import eaf
from asrkit.cli.options import DEFAULT_DEVICE, AsJson, ConfigSource, Device, Exp, Overrides
from asrkit.cli.output import emit_stage
lazy from asrkit.config import load_config
lazy from asrkit.experiment import Experiment
lazy from asrkit.stages.export import export_features

app = typer.Typer(no_args_is_help=True, help="Write an experiment's files in the forms that other programs read.")
app.command(epilog="Example: asrkit export eaf exp/mine -o checked")(eaf)


@app.command(epilog="Example: asrkit export features exp/timit -o kaldi features.kind=mfcc")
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
    """Write features as Kaldi's feats.ark, feats.scp and cmvn.scp. Settings are as for `asrkit features`."""
    settings = load_config(config or Experiment(exp).default_preset(), overrides or ())
    emit_stage(export_features(exp, settings, output, set_name, device), as_json)
