"""Kernels, evaluated in cache-sized blocks on dense or sparse rows."""

from kernelshift.kernels.bandwidth import make_kernel, median_distance
from kernelshift.kernels.base import Basis, Kernel
from kernelshift.kernels.composite import AnyKernel
from kernelshift.kernels.standard import (
    RBF,
    Exponential,
    Laplace,
    Linear,
    Polynomial,
    SquaredDistance,
)

__all__ = [
    "RBF",
    "AnyKernel",
    "Basis",
    "Exponential",
    "Kernel",
    "Laplace",
    "Linear",
    "Polynomial",
    "SquaredDistance",
    "make_kernel",
    "median_distance",
]
