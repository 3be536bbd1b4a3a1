"""How Numba's kernels are compiled and cached, and the hash table that they share."""

import hashlib
import inspect
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, Protocol, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, event
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys
from numpy.typing import NDArray

from asrkit.console import inform

Records = NDArray[Any]  # a structured array
Record = Any  # one of its items

MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, with well-mixed bits
_HALF = np.uint64(32)
_PATIENCE = 2.0  # seconds of compilation that need no explaining
# Counting references to the many arrays passed between helpers would cost more than the work.
_WITHOUT_ALLOCATION = {"error_model": "numpy", "_nrt": False}


class Decorator(Protocol):
    def __call__[Function: Callable[..., Any]](self, function: Function, /) -> Function: ...


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Explains a long wait, once. Compilations nest, and Numba runs only one at a time."""

    def __init__(self) -> None:
        self._starts: list[float] = []
        self._waited, self._has_told = 0.0, False

    def on_start(self, compilation: Any) -> None:
        if self._starts or str(compilation.data["dispatcher"].py_func.__module__).startswith("asrkit."):
            self._starts.append(time.monotonic())

    def on_end(self, _: Any) -> None:
        if not self._starts:
            return
        waited = self._waited + time.monotonic() - self._starts[0]
        self._starts.pop()
        if not self._starts:
            self._waited = waited
        if waited > _PATIENCE and not self._has_told:
            self._has_told = True
            inform("Compiling the kernels that this job needs. Later runs reuse them.")


event.register("numba:compile", _CompilationNotice())


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """Numba imports its whole compiler before it looks in the cache. Stored code needs only the runtime."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _Helper(CPUDispatcher):  # type: ignore[misc]
    """Compiled once for each set of types, and with no wrapper for Python, which runs the source instead."""

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template(tuple(map(numba.types.unliteral, arguments)), keywords)


def kernel_with(**options: Any) -> Decorator:
    """Compile and cache a function that releases the GIL. The options are Numba's."""

    def decorate(function: Any) -> Any:
        compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **options)(function)
        compiled._cache = _QuickCache(function)
        return compiled

    return decorate


def helper_with(**options: Any) -> Decorator:
    """For a function that only kernels call. It is cached as part of them."""
    bare = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return lambda function: cast(Any, _Helper(function, targetoptions=bare | options))


@cache
def _source_digest(package: Path) -> str:
    sources = [Path(__file__), *sorted(package.glob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:8]


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """One that allocates nothing, and whose `inlined` helpers may lie anywhere in its package.

    Numba's cache misses a change in a helper's file, so the cached name carries a digest of the package's source.
    """
    function.__qualname__ += f"_{_source_digest(Path(inspect.getfile(function)).parent)}"
    return kernel_with(**_WITHOUT_ALLOCATION)(function)


inlined = helper_with(forceinline=True, **_WITHOUT_ALLOCATION)


@inlined
def mix(seed: np.uint64, value: Any) -> np.uint64:
    """Hash one more value. Hashes have 64 bits, so equal ones are taken for equal things."""
    mixed = seed * MULTIPLIER + np.uint64(value) + np.uint64(1)
    mixed = (mixed ^ (mixed >> _HALF)) * MULTIPLIER
    return mixed ^ (mixed >> _HALF)


@numba.extending.intrinsic
def prefetch(_: Any, table: Any, slot: Any) -> Any:
    """Have the processor start to fetch table[slot], which is wanted soon."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        address = builder.gep(context.make_array(table)(context, builder, values[0]).data, [values[1]])
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read_data_and_keep = map(cgutils.int32_t, (0, 3, 1))
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, cgutils.voidptr_t), *to_read_data_and_keep])

    return numba.void(table, numba.intp), generate


@inlined
def first_slot(table: Records, key: np.uint64) -> np.int64:
    return np.int64((((key * MULTIPLIER) >> _HALF) * np.uint64(len(table))) >> _HALF)


@inlined
def slot_of(table: Records, key: np.uint64) -> int:
    """Where the key is, or else the free slot for it. A free slot has key 0, and a table is never full."""
    slot = first_slot(table, key)
    while table[slot].key != key and table[slot].key != 0:
        slot = slot + 1 if slot + 1 < len(table) else np.int64(0)
    return int(slot)
