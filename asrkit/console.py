"""Progress and warnings. They go to standard error, which leaves standard output for results."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich import progress as bars
lazy from rich.console import Console

_SILENCED = threading.Event()


def silence() -> None:
    """For a process that would only repeat another's messages. Errors are still shown."""
    _SILENCED.set()


def is_silenced() -> bool:
    return _SILENCED.is_set()


def inform(message: str) -> None:
    if not is_silenced():
        print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    inform(f"warning: {message}")


@contextmanager
def progress(description: str, total: float, done: float = 0) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, and give the function that advances it."""
    if is_silenced() or not sys.stderr.isatty():
        yield lambda amount: None
        return
    columns = [bars.TextColumn("{task.description}", markup=False), *bars.Progress.get_default_columns()[1:]]
    with bars.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total, completed=int(done))
        yield lambda amount: bar.advance(task, amount)
