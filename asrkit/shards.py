"""Dividing a stage's work among the jobs of a cluster's array."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

GROUP_SECONDS = 600


@dataclass(frozen=True)
class Shard:
    number: int  # from 1
    total: int

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"

    def share[Item](self, groups: Sequence[Sequence[Item]], seconds: Callable[[Item], float]) -> list[Sequence[Item]]:
        """Its run of the groups. The shards' runs last about as long, and follow one another."""
        return even_runs(groups, [sum(map(seconds, group)) for group in groups], self.total)[self.number - 1]


WHOLE = Shard(1, 1)


def even_runs[Item](items: Sequence[Item], sizes: Sequence[float], count: int) -> list[list[Item]]:
    """Each item goes to the run in which its middle falls, so some may be empty."""
    runs: list[list[Item]] = [[] for _ in range(count)]
    total, done = sum(sizes) or 1.0, 0.0
    for item, size in zip(items, sizes, strict=True):
        runs[min(count - 1, int((done + size / 2) * count / total))].append(item)
        done += size
    return runs


def in_groups[Item](items: Sequence[Item], seconds: Callable[[Item], float]) -> list[list[Item]]:
    """For work in which neighbours affect each other, if only by rounding. One job and many use the same groups."""
    sizes = list(map(seconds, items))
    return even_runs(items, sizes, max(1, round(sum(sizes) / GROUP_SECONDS)))
