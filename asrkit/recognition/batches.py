"""Running a network on a stream of waveforms: like lengths together, and a batch for each core."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch

from asrkit.features.store import Matrix
from asrkit.models.interface import Samples
from asrkit.parallel import ordered_map

type _Numbered[Tag] = tuple[int, Tag, Samples]

_BATCHES_SORTED = 4  # for each worker; only this much audio is held, besides the batches under way
_MOST_HELD = 4096  # waveforms, however short


def _pools[Tag](items: Iterable[tuple[Tag, Samples]], samples_held: int) -> Iterator[list[_Numbered[Tag]]]:
    pool, size = [], 0
    for number, (tag, samples) in enumerate(items):
        pool.append((number, tag, samples))
        if (size := size + len(samples)) >= samples_held or len(pool) == _MOST_HELD:
            yield pool
            pool, size = [], 0
    if pool:
        yield pool


def _even_batches[Tag](pool: list[_Numbered[Tag]], budget: int, workers: int) -> list[list[_Numbered[Tag]]]:
    """Of about equal work, the largest first, and as many as keep every worker busy to the end."""
    pool = sorted(pool, key=lambda item: -len(item[2]))
    sizes = np.array([len(samples) + 1 for _, _, samples in pool])
    count = math.ceil(sizes.sum() / budget / workers) * workers
    places = (sizes.cumsum() - sizes / 2) * count // sizes.sum()
    batches = sorted((np.flatnonzero(places == place) for place in np.unique(places)), key=lambda at: -sizes[at].sum())
    return [[pool[index] for index in batch] for batch in batches]


def side_by_side[Batch, Result](
    work: Callable[[Batch], Result], tasks: Iterable[tuple[Batch, int]], workers: int
) -> Iterator[Result]:
    """The results in order. Each batch comes with the number of threads that torch may use on it."""

    def with_own_threads(task: tuple[Batch, int]) -> Result:
        batch, own_threads = task
        if torch.get_num_threads() != own_threads:  # OpenMP keeps this for each thread
            torch.set_num_threads(own_threads)
        return work(batch)

    threads = torch.get_num_threads()
    try:
        yield from ordered_map(with_own_threads, tasks, workers)
    finally:
        torch.set_num_threads(threads)  # torch gives the last value that any thread set to new threads


def run_in_batches[Tag](
    run: Callable[[Sequence[Samples]], list[Matrix]],
    items: Iterable[tuple[Tag, Samples]],
    batch_samples: int,
    device: torch.device,
) -> Iterator[tuple[Tag, Matrix]]:
    """Each item's output, in their order. Cores that share one batch wait for each other after every operation,
    so they do that only when there are too few batches to go round."""
    threads = torch.get_num_threads()
    workers = threads if device.type == "cpu" else 2  # one feeds the GPU while the other's results come back

    def tasks() -> Iterator[tuple[list[_Numbered[Tag]], int]]:
        for pool in _pools(items, _BATCHES_SORTED * workers * batch_samples):
            batches = _even_batches(pool, batch_samples, workers)
            with_audio = sum(any(len(samples) for _, _, samples in batch) for batch in batches)
            yield from ((batch, max(1, threads // max(1, with_audio))) for batch in batches)

    def work(batch: list[_Numbered[Tag]]) -> dict[int, tuple[Tag, Matrix]]:
        outputs = run([samples for _, _, samples in batch])
        return {number: (tag, output) for (number, tag, _), output in zip(batch, outputs, strict=True)}

    done: dict[int, tuple[Tag, Matrix]] = {}
    due = 0
    for results in side_by_side(work, tasks(), workers):
        done |= results
        while due in done:
            yield done.pop(due)
            due += 1
