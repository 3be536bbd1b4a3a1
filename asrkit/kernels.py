"""Numba kernels whose helpers lie in several files, and the hash table that they share."""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Records = NDArray[Any]  # a structured array
Record = Any  # one of its items

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-mixed bits
_HALF = np.uint64(32)


@cache
def _source_digest(package: Path) -> str:
    sources = [Path(__file__), *sorted(package.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile and cache a function that releases the GIL and allocates nothing.

    Numba's cache misses a change in a helper's file, so the cached name carries a digest of the package's source.
    Counting references to the many arrays passed between helpers would cost more than the work, so that is off.
    """
    function.__qualname__ += f"_{_source_digest(Path(inspect.getfile(function)).parent)}"
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper for kernels."""
    return cast(Function, register_jitable(forceinline=True, error_model="numpy", _nrt=False)(function))


@inlined
def mix(seed: np.uint64, value: Any) -> np.uint64:
    """Hash one more value. Hashes have 64 bits, so equal ones are taken for equal things."""
    mixed = seed * MULTIPLIER + np.uint64(value) + np.uint64(1)
    mixed = (mixed ^ (mixed >> _HALF)) * MULTIPLIER
    return mixed ^ (mixed >> _HALF)


@inlined
def slot_of(table: Records, key: np.uint64) -> int:
    """Where the key is, or else the free slot for it. A free slot has key 0, and a table is never full."""
    slot = np.int64((((key * MULTIPLIER) >> _HALF) * np.uint64(len(table))) >> _HALF)
    while table[slot].key != key and table[slot].key != 0:
        slot = slot + 1 if slot + 1 < len(table) else np.int64(0)
    return int(slot)
