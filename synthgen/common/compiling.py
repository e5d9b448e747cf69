"""Decorators that compile a function with Numba, and keep the machine code on disk where that is possible."""

import contextlib
from collections.abc import Callable
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any]) -> Any:
    """With exact floating-point arithmetic."""
    return _cached(njit(function))


def kernel(function: Callable[..., Any]) -> Any:
    """For loops over pixels: it releases the GIL, may reorder arithmetic, and does not check for division by zero."""
    return _cached(njit(function, nogil=True, fastmath=True, error_model="numpy"))


def _cached(dispatcher: Any) -> Any:
    # Raised when neither the package's folder nor the user's cache can be written. Each process then compiles anew.
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
    return dispatcher
