"""Running one piece of work in a process of its own, for speed.py."""

import sys
import time

MOST_CALLS, SECONDS_FOR_CALLS = 200, 1.5
LONG_CALL_SECONDS = 8  # beside which a first call's own costs are small


def call_and_time(prepare, arguments):
    """`prepare` returns the work. With --repeat, the median time of the calls after the first is printed."""
    work = prepare(*(int(item) if item.isdigit() else item for item in arguments if item != "--repeat"))
    times = []

    def timed():
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
        return result

    print(str(timed())[:2000])
    if "--repeat" in arguments:
        if times[0] < LONG_CALL_SECONDS:
            times.clear()
        while sum(times) < SECONDS_FOR_CALLS and len(times) < MOST_CALLS:
            timed()
        print("seconds a call:", sorted(times)[len(times) // 2])


def call_named(functions):
    """The one that the command line names."""
    call_and_time(functions[sys.argv[1]], sys.argv[2:])
