"""Stopping training at a chosen step, as a signal would, and any command at a chosen change to the disk."""

import os
import signal
import sys
from contextlib import contextmanager
from unittest import mock

from asrkit.training.loop import Trainer

_watchers = []


def _audit(event, arguments):
    if _watchers and event in ("open", "os.mkdir", "os.rename", "os.remove", "os.rmdir"):
        directory, act = watcher = _watchers.pop()  # so that what it does itself is not watched
        try:
            is_change = event != "open" or arguments[2] & (os.O_WRONLY | os.O_RDWR)
            is_inside = str(arguments[0]).startswith(str(directory)) or event in ("os.remove", "os.rmdir")
            if is_change and is_inside:  # rmtree gives bare names
                act(event)
        finally:
            _watchers.append(watcher)


sys.addaudithook(_audit)  # a hook cannot be removed, so one serves all tests


@contextmanager
def before_each_change(directory, act):
    """`act` is told the kind of change. What it finds on the disk is what SIGKILL would leave at that moment."""
    _watchers.append((directory, act))
    try:
        yield
    finally:
        _watchers.pop()


@contextmanager
def interrupted(epoch, batch=0, number=signal.SIGINT):
    step = Trainer.step

    def signalled(self, *arguments):
        if (len(self.history.epochs) + 1, self.history.tally.batches) == (epoch, batch):
            signal.raise_signal(number)
        return step(self, *arguments)

    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    try:
        with mock.patch.object(Trainer, "step", signalled):
            yield
    finally:
        signal.signal(signal.SIGINT, earlier)
