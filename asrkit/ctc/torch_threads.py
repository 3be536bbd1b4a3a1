"""Running GIL-free kernels on torch's own threads.

After each of torch's operations its OpenMP threads spin for milliseconds. A second pool would compete with them
for the cores, just when a loss is due, so the work is handed to them instead.
"""

import ctypes
from collections.abc import Callable, Sequence

import torch

from asrkit.parallel import ordered_map

_TeamFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# GOMP_parallel(function, data, threads, flags) is what GCC turns `#pragma omp parallel` into. Linux builds have it.
_openmp_parallel = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def run_all(tasks: Sequence[Callable[[], object]]) -> None:
    threads = torch.get_num_threads() if len(tasks) > 1 else 1
    if _openmp_parallel is None or threads == 1:
        list(ordered_map(lambda task: task(), tasks, threads))
        return
    waiting, failures = iter(tasks), []

    def take_tasks(_: object) -> None:
        try:
            for task in waiting:
                task()
        except BaseException as error:  # it cannot unwind through C
            failures.append(error)

    _openmp_parallel(_TeamFunction(take_tasks), None, threads, 0)
    if failures:
        raise failures[0]
    for task in waiting:  # none, unless a signal stopped a thread before its `try`
        task()
