"""Kaldi's mel scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LOWEST_HERTZ = 20.0


def to_mel(hertz: Any) -> Any:
    return 1127 * np.log1p(hertz / 700)


def to_hertz(mel: Any) -> Any:
    return 700 * np.expm1(mel / 1127)


def mel_edges(sample_rate: int, bins: int) -> NDArray[np.float64]:
    """(bins + 2,) in mel: triangle i rises from edge i, peaks at the next and ends at the one after."""
    edges: NDArray[np.float64] = np.linspace(to_mel(LOWEST_HERTZ), to_mel(sample_rate / 2), bins + 2)
    return edges
