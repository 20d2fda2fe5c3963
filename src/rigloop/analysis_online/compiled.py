"""How the imaging loops are compiled.

Kernels are plain loops over arrays that the caller made: those compile in a fraction of a second,
and, unlike BLAS, give the same bits whatever the number of threads. A kernel calls only kernels of
its own file, because numba's cache notices changes to that file alone.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so they need not count references
}


def kernel(function: F) -> F:
    """Compiled on first use and cached on disk. Sums may be reordered; NaN keeps its meaning."""
    return cast(F, numba.njit(fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """A piece of a kernel, pasted into each kernel that calls it."""
    return cast(F, numba.njit(inline="always", **_OPTIONS)(function))
