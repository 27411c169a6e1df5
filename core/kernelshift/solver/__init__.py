"""The one solver: grouped SMO for box-constrained quadratic programmes."""

from kernelshift.solver.decomposition import Problem, Solution, solve
from kernelshift.solver.gram import Gram, KernelGram, MatrixGram, training_dtype
from kernelshift.solver.one_vs_one import Duals, solve_svm

__all__ = [
    "Duals",
    "Gram",
    "KernelGram",
    "MatrixGram",
    "Problem",
    "Solution",
    "solve",
    "solve_svm",
    "training_dtype",
]
