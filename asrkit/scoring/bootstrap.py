"""How far an error rate, or a difference between two, could move with other utterances (Bisani and Ney, 2004)."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from asrkit.scoring.error_rate import Counts

BOOTSTRAP_SAMPLES = 2000
_SAMPLES_AT_ONCE = 100  # bounds the memory of the draws


class Difference(NamedTuple):
    """In points of error rate."""

    difference: float
    interval: tuple[float, float]  # 95%
    p_value: float  # two-sided


def resampled_error_rates(decodes: Sequence[Iterable[Counts]]) -> NDArray[np.float64]:
    """(samples, decodes) in percent. The decodes have the same references, and a sample is the same for them all."""
    # Drawing how many of each distinct row is the same resampling, and quicker on a large corpus.
    kinds = Counter((*(counts.errors for counts in row), row[0].reference_tokens) for row in zip(*decodes, strict=True))
    size, rows, random = kinds.total(), np.array(list(kinds), dtype=np.float64), np.random.default_rng(0)
    shares = np.array(list(kinds.values())) / size
    totals = np.concatenate(
        [
            random.multinomial(size, shares, _SAMPLES_AT_ONCE) @ rows
            for _ in range(BOOTSTRAP_SAMPLES // _SAMPLES_AT_ONCE)
        ]
    )
    rates: NDArray[np.float64] = 100 * totals[:, :-1] / totals[:, -1:].clip(min=1)
    return rates


def interval(samples: NDArray[np.float64]) -> tuple[float, float]:
    low, high = np.percentile(samples, [2.5, 97.5])
    return float(low), float(high)


def resampled_mean(rates: NDArray[np.float64], random: np.random.Generator) -> NDArray[np.float64]:
    """(samples,) from one system's (samples, seeds). Seeds are drawn anew too, since a lucky one is no gain."""
    means: NDArray[np.float64] = np.take_along_axis(rates, random.integers(rates.shape[1], size=rates.shape), 1).mean(1)
    return means


def paired_test(observed: float, differences: NDArray[np.float64]) -> Difference:
    """The p-value is twice the share of resampled differences that lie at zero or beyond it."""
    beyond = min(np.count_nonzero(differences <= 1e-9), np.count_nonzero(differences >= -1e-9))
    return Difference(observed, interval(differences), min(1.0, 2 * int(beyond + 1) / (len(differences) + 1)))
