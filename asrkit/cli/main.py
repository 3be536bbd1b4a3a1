"""The `asrkit` command. Stages are imported lazily, so that --help never waits for torch."""

import atexit
import errno
import gc
import io
import os
import sys
from contextlib import suppress
from typing import Any
lazy import signal

import click

import asrkit
from asrkit.cli import completion
from asrkit.cli.alignment import align
from asrkit.cli.decoding import decode, lm
from asrkit.cli.export import export
from asrkit.cli.options import examples
from asrkit.cli.prep import prep
from asrkit.cli.results import compare, report, status
from asrkit.cli.scoring import score
from asrkit.cli.training import features, train
from asrkit.cli.transcription import transcribe
from asrkit.errors import AsrkitError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_MEMORY = ("can't allocate memory", "out of memory", "bad_alloc")  # torch raises these as RuntimeError


class _Pipeline(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of use, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would exit with 1, as for bad input
            ctx.exit(128 + signal.SIGINT)


@click.group(
    cls=_Pipeline,
    commands=[transcribe, prep, features, train, lm, decode, align, score, compare, report, export, status],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
    epilog=examples("transcribe talk.mp3", "prep demo exp", "train exp -c demo", "decode exp", "score exp"),
)
@click.version_option(asrkit.__version__, message="%(prog)s %(version)s")
@completion.install
@completion.show
def app() -> None:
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
