"""Compiling kernels on the first run, and loading them on later ones."""

import os
import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from asrkit import kernels
from asrkit.features.extraction import column_moments

kernels._PATIENCE = 0
for dtype in np.float32, np.float64:
    print(column_moments(np.array([[1], [2]], dtype)).ravel().tolist())
print("numba.np.arraymath" in sys.modules)
"""


def test_compilation_is_explained_once_and_later_runs_do_not_load_the_compiler(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", PROGRAM], env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert first.stdout.splitlines() == ["[2.0, 3.0, 5.0]", "[2.0, 3.0, 5.0]", "True"]
    assert second.stdout.splitlines() == ["[2.0, 3.0, 5.0]", "[2.0, 3.0, 5.0]", "False"]
    assert first.stderr.count("Later runs reuse them") == 1
    assert not second.stderr
