"""Work on several cores. Kernels release the GIL, so threads are enough for them. Nothing forks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

lazy import joblib


@cache
def allocated_cores() -> int:
    """Cores that this process may use, after affinity masks and container quotas."""
    return int(joblib.cpu_count())


def map_in_processes[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """For long work that holds the GIL. The processes take half a second to start."""
    yield from joblib.Parallel(allocated_cores(), return_as="generator")(map(joblib.delayed(work), items))


def ordered_map[Item, Result](work: Callable[[Item], Result], items: Iterable[Item], threads: int) -> Iterator[Result]:
    """Like map, with only a few items under way, so that memory does not grow with their number."""
    if threads == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
