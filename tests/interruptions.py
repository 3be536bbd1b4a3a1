"""Stopping training at a chosen step, as a signal would."""

import signal
from contextlib import contextmanager
from unittest import mock

from asrkit.training.loop import Trainer


@contextmanager
def interrupted(epoch, batch=0, number=signal.SIGINT):
    step = Trainer.step

    def signalled(self, *arguments):
        if (len(self.history.epochs) + 1, self.history.tally.batches) == (epoch, batch):
            signal.raise_signal(number)
        return step(self, *arguments)

    with mock.patch.object(Trainer, "step", signalled):
        yield
