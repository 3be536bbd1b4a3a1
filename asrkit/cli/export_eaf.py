"""The `export eaf` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from asrkit.cli.options import DEFAULT_SET, AsJson, Exp, Model, SetName
from asrkit.cli.output import emit
lazy from asrkit.stages.export_eaf import export_eaf


def eaf(
    exp: Exp,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Write DIR/RECORDING.eaf.")],
    set_name: SetName = DEFAULT_SET,
    model: Model = None,
    alignment: Annotated[bool, Option("--alignment", help="The set's last alignment, in place of a decode.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace files in DIR, and keep no copies.")] = False,
    as_json: AsJson = False,
) -> None:
    """A decode or an alignment as ELAN files: one a recording, with tiers for each speaker."""
    summary = export_eaf(exp, output, set_name, model, alignment, overwrite)
    emit(summary, [f"Wrote {summary['recordings']} ELAN files in {summary['output']}"], as_json)
