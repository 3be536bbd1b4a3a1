"""The toy task of Mesnard and Auvolat (2015): labels that spell patterns of symbols, with repeats and omissions."""

from random import Random
from typing import NamedTuple

PATTERNS = {"a": "01234", "b": "01210", "c": "43234", "d": "43210"}
LABEL_COUNTS = range(5, 20)
WRITTEN, REPEATED = 0.7, 0.2  # the chance of a symbol's first copy, and of each further one
SETS = {"train": (10_000, 123), "dev": (1_000, 456)}  # the poster's sizes and seeds


class ToySequence(NamedTuple):
    labels: list[str]
    symbols: list[str]


def _draw(random: Random) -> ToySequence:
    # Python 2 chose an item by scaling one random(). Doing the same gives the poster's own sequences.
    sequence, names = ToySequence([], []), list(PATTERNS)
    for _ in range(LABEL_COUNTS[int(random.random() * len(LABEL_COUNTS))]):
        sequence.labels.append(names[int(random.random() * len(names))])
        for symbol in PATTERNS[sequence.labels[-1]]:
            copies = int(random.random() < WRITTEN)
            while random.random() < REPEATED:
                copies += 1
            sequence.symbols.extend(symbol * copies)
    return sequence


def toy_set(name: str) -> dict[str, ToySequence]:
    size, seed = SETS[name]
    random = Random(seed)
    return {f"toy-{name}{number:05}": _draw(random) for number in range(size)}
