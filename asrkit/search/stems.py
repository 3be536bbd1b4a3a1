"""The starts of all known words, in a hash table that stands in for a trie."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from asrkit.kernels import MULTIPLIER, Records, kernel, slot_of
from asrkit.search.beam_state import STEM


def hash_step(symbols: str) -> tuple[int, int]:
    """The shift and the addend that append the symbols to a hash. However a word is cut up, its hash is the same."""
    addend, multiplier = 0, int(MULTIPLIER)
    for symbol in symbols:
        addend = (addend * multiplier + ord(symbol) + 1) % 2**64
    return pow(multiplier, len(symbols), 2**64), addend


def code_points(texts: Sequence[str]) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """Text i is codes[bounds[i] : bounds[i + 1]]."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    return codes, np.append(0, np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts))))


@kernel
def _insert(
    stems: Records,
    codes: NDArray[np.uint32],
    bounds: NDArray[np.int64],
    endings: Records,
    log_probabilities: NDArray[np.float64],
    bonuses: NDArray[np.float64],
) -> int:
    filled = 0
    for ending in range(len(endings)):
        key, start, length = np.uint64(0), bounds[ending], bounds[ending + 1] - bounds[ending]
        for place in range(length):
            key = key * MULTIPLIER + np.uint64(codes[start + place]) + np.uint64(1)
            stem = stems[slot_of(stems, key)]
            if stem.key == 0:
                stem.key, stem.log_probability, stem.ending = key, log_probabilities[ending], -1
                filled += 1
                if 2 * filled > len(stems):
                    return -1
            else:
                stem.log_probability = np.logaddexp(stem.log_probability, log_probabilities[ending])
            stem.hotword_bonus = max(stem.hotword_bonus, bonuses[ending] * (place + 1) / length)
            if place == length - 1:
                endings[ending].next, stem.ending = stem.ending, ending
    return filled


def stem_table(
    spellings: Sequence[str], endings: Records, log_probabilities: NDArray[np.float64], bonuses: NDArray[np.float64]
) -> Records:
    """There is one spelling an ending. It also links the endings that share a spelling."""
    if not spellings:  # spares compiling the kernel
        return np.zeros(1, STEM)
    codes, bounds = code_points(spellings)
    size = len(codes) * 3 // 4 + 64  # words share most of their starts
    while _insert(stems := np.zeros(size, STEM), codes, bounds, endings, log_probabilities, bonuses) < 0:
        size *= 2
    return stems
