"""How far an alignment's times lie from a corpus's own."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from asrkit.formats.ctm import read_ctm


def boundary_errors(found: Path, reference: Path) -> NDArray[np.float64]:
    """Milliseconds, for every start and every end in two CTM files."""
    aligned, expected = read_ctm(found), read_ctm(reference)
    pairs = [pair for key in expected for pair in zip(aligned[key], expected[key], strict=True)]
    return 1e3 * np.abs([[ours.start - theirs.start, ours.end - theirs.end] for ours, theirs in pairs])
