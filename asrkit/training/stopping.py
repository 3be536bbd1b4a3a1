"""Ctrl-C and SIGTERM, put off until training has reached a state that it can save."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(BaseException):
    """Training has saved its state, as a signal asked."""


@contextmanager
def signals_put_off() -> Iterator[list[int]]:
    """Gives the list of those that have come. A second Ctrl-C takes effect at once."""
    received: list[int] = []

    def note(number: int, _: object) -> None:
        if received and number == signal.SIGINT:
            raise KeyboardInterrupt
        received.append(number)

    may_catch = threading.current_thread() is threading.main_thread()
    caught = [number for number in _SIGNALS if may_catch and signal.getsignal(number) != signal.SIG_IGN]
    earlier = {number: signal.signal(number, note) for number in caught}
    try:
        yield received
    except Stopped:
        raise SystemExit(128 + (received or _SIGNALS)[0]) from None  # none, if it came to another process
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
