"""What several names or paths start with."""

from collections.abc import Iterable, Sequence
from itertools import takewhile


def shared_start(sequences: Iterable[Sequence[str]]) -> list[str]:
    columns = zip(*sequences, strict=False)
    return [column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns)]
