"""Choosing the LM weight and the word bonus."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

LM_WEIGHTS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 1.4, 2.0, 3.0)
WORD_BONUSES = (-6.0, -4.0, -2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.5, 6.0)
_STRIDE = 3  # steps of the grid. Errors are too rough a surface to be climbed from one start.


class Weights(NamedTuple):
    lm_weight: float
    word_bonus: float


def tune(
    errors_of: Callable[[Weights], float], start: Weights, lm_weights: Sequence[float], word_bonuses: Sequence[float]
) -> dict[Weights, float]:
    """Survey the grid, then walk on from its best point.

    Returns all that were tried, the best first. A tie goes to the one nearer the start.
    """
    errors: dict[tuple[int, int], float] = {}
    origin = lm_weights.index(start.lm_weight), word_bonuses.index(start.word_bonus)
    grid = list(product(range(len(lm_weights)), range(len(word_bonuses))))

    def weights(point: tuple[int, int]) -> Weights:
        return Weights(lm_weights[point[0]], word_bonuses[point[1]])

    def steps(point: tuple[int, int], other: tuple[int, int]) -> int:
        return abs(point[0] - other[0]) + abs(point[1] - other[1])

    untried = [point for point in grid if (point[0] - origin[0]) % _STRIDE == (point[1] - origin[1]) % _STRIDE == 0]
    while untried:
        errors |= {point: errors_of(weights(point)) for point in untried}
        ranked = sorted(errors, key=lambda point: (errors[point], steps(point, origin)))
        untried = [point for point in grid if steps(point, ranked[0]) < _STRIDE and point not in errors]
    return {weights(point): errors[point] for point in ranked}
