"""The `asrkit` command. Stages are imported lazily, so that --help never waits for torch."""

import atexit
import errno
import gc
import io
import os
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer import Option
from typer.core import TyperGroup

import asrkit
from asrkit.cli import alignment, decoding, export, prep, results, scoring, training, transcription
from asrkit.cli.options import (
    examples,
)
from asrkit.errors import AsrkitError

_PIPELINE = "transcribe prep features train lm decode align score compare report export status".split()
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_MEMORY = ("can't allocate memory", "out of memory", "bad_alloc")  # torch raises these as RuntimeError


class _InPipelineOrder(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=_PIPELINE.index)


app = typer.Typer(
    cls=_InPipelineOrder,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # loading rich would double the time of --help
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.add_typer(prep.app, name="prep")
app.add_typer(export.app, name="export")
for group in transcription, training, decoding, alignment, scoring, results:
    app.add_typer(group.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"asrkit {asrkit.__version__}")
        raise typer.Exit


@app.callback(epilog=examples("transcribe talk.mp3", "prep demo exp", "train exp -c demo", "decode exp", "score exp"))
def root(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Speech recognition with CTC. Each stage reads and writes files in one experiment directory, EXP."""


def _explanation(error: Exception) -> str | None:
    """None for a fault of asrkit's own, which keeps its traceback."""
    if isinstance(error, AsrkitError):
        return str(error)
    if isinstance(error, OSError):
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        return cause + "; make room, and run the same command again" * (error.errno in _NO_ROOM)
    if isinstance(error, MemoryError) or any(sign in str(error) for sign in _NO_MEMORY):
        return "out of memory; allow more, or use a smaller model, batch, beam or input"
    return None


def main() -> None:
    gc.set_threshold(700_000, 100)  # torch and Numba load half a million objects, and tables more, but little garbage
    if isinstance(sys.stdout, io.TextIOWrapper):  # transcripts may hold letters that the terminal's encoding lacks
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="asrkit")
    except (AsrkitError, OSError, MemoryError, RuntimeError) as error:
        if (explanation := _explanation(error)) is None:
            raise
        print(f"error: {explanation}", file=sys.stderr)
        sys.exit(1)


def _leave(status: int) -> None:
    """Python has joined its threads by now. What is skipped is only the freeing of objects."""
    atexit.unregister(_leave)
    atexit._run_exitfuncs()
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):  # results are flushed as they are printed, so a failure has been reported
            stream.flush()
    os._exit(status)


def run() -> None:
    """main() as a process of its own, which ends without taking torch and Numba apart, object by object.

    gc.freeze() would save most of that time too, but makes nanobind's modules print pages about leaks.
    """
    try:
        main()
    except SystemExit as stop:
        if isinstance(stop.code, int):
            atexit.register(_leave, stop.code)
        raise
