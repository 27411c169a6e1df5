"""Cholesky factors and their uses, in place and without the interpreter lock.

`scipy.linalg` holds that lock while LAPACK runs, so threads would take turns. These functions call
the same routines through scipy's Cython interface. Matrices are float32 or float64 in C order,
which LAPACK reads as their transposes.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from kernelshift.parallel import slices


def factorise(K: np.ndarray) -> bool:
    """Overwrite K's upper triangle with U, where K = U'U. False unless K is positive definite."""
    failed = np.zeros(1, np.intc)
    _call("lapack", "potrf", K, b"L", len(K), K, len(K), failed)
    return not failed[0]


def solve(U: np.ndarray, B: np.ndarray) -> np.ndarray:
    """K^-1 B for a matrix B, from K's factor."""
    X = np.array(B.T, U.dtype, order="C")
    if X.shape[1:] != (len(U),):
        raise ValueError("The matrices do not fit each other.")
    _call("lapack", "potrs", U, b"L", len(U), len(X), U, len(U), X, len(U), 0)
    return X.T


def invert_factor(U: np.ndarray) -> np.ndarray:
    """Overwrite U with its inverse W, for which K^-1 = W W'."""
    _call("lapack", "trtri", U, b"L", b"N", len(U), U, len(U), 0)
    for row in range(1, len(U)):
        U[row, :row] = 0
    return U


def invert(U: np.ndarray) -> np.ndarray:
    """Overwrite K's factor with K^-1."""
    _call("lapack", "potri", U, b"L", len(U), U, len(U), 0)
    for rows in slices(len(U), 128):
        U[rows, : rows.start] = U[: rows.start, rows].T
        U[rows, rows] = np.triu(U[rows, rows]) + np.triu(U[rows, rows], 1).T
    return U


def times_triangular(A: np.ndarray, W: np.ndarray) -> np.ndarray:
    """Overwrite A with A W for an upper triangular W, in half the time of a plain product."""
    size, one = len(W), np.ones(1, W.dtype)
    if A.shape[1:] != (size,) or A.dtype != W.dtype:
        raise ValueError("The matrices do not fit each other.")
    _call("blas", "trmm", W, b"L", b"L", b"N", b"N", size, len(A), one, W, size, A, size)
    return A


def _call(library: str, routine: str, square: np.ndarray, *arguments: Any) -> None:
    """Call the routine for the type of `square`. Fortran takes every argument by its address."""
    arrays = [
        np.array(each, np.intc) if isinstance(each, int) else np.asarray(each) for each in arguments
    ]
    prefix = {"f": "s", "d": "d"}.get(square.dtype.char)
    if not (prefix and square.shape == (len(square),) * 2 and all(a.flags.carray for a in arrays)):
        raise ValueError("LAPACK needs a square matrix of floats, and writable arrays in C order.")
    if square.size:
        _function(library, prefix + routine, len(arrays))(*(each.ctypes.data for each in arrays))


@cache
def _function(library: str, name: str, arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
