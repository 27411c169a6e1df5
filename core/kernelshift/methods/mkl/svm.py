"""The SVM on K(beta) = sum_m beta_m K_m, with the MMD constraint if the task has it.

Its optimal value J(beta) is convex, and dJ/dbeta_m = -coef'K_m coef / 2, summed over the pairs.
The constraint is applied after combining: with u = K(beta) e and g = e'u, the kernel becomes
K(beta) - u u' / (g + tau), and a model's coefficients become coef = c - e u'c / (g + tau).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
from scipy import sparse

from kernelshift.learners.svm.dual import fold_scorer
from kernelshift.learners.svm.projection import NEGLIGIBLE, Directions, Projection
from kernelshift.methods.mkl.task import Combination, Task
from kernelshift.model.calibration import HeldOut
from kernelshift.report import Report
from kernelshift.solver import Duals, Gram, solve_svm


@dataclass(eq=False)
class CombinedSVM:
    """Solved on first use, from the solution `start` of a similar problem."""

    task: Task
    weights: np.ndarray
    tau: float | None = None
    """The constraint's slack. By default from its strength, at these weights."""
    start: Duals | None = None

    def at(self, weights: np.ndarray, task: Task | None = None) -> "CombinedSVM":
        """This SVM at other weights. Tau stays, or J would not be convex."""
        return CombinedSVM(task or self.task, weights, self.slack, self.duals)

    @cached_property
    def directions(self) -> Directions:
        task, count = self.task, self.task.bank.n_rows
        E = U = np.zeros((count, 0))
        if task.is_constrained and self.weights @ task.mmd2 > NEGLIGIBLE * self.weights.sum():
            assert task.contrast is not None
            E, U = task.contrast[:, None], (self.weights @ task.shifts)[:, None]
        return Directions(E, U, (E * U).sum(axis=0), np.eye(E.shape[1]), Projection.none(count))

    @property
    def slack(self) -> float:
        return self.directions.tau(self.task.params.strength) if self.tau is None else self.tau

    @cached_property
    def projection(self) -> Projection:
        return self.directions.projection(self.slack)

    def gram(self) -> Gram:
        """The constrained kernel matrix of the labelled rows."""
        gram, rows = self.task.bank.gram(self.weights), self.task.labelled
        return (gram if len(rows) == len(gram) else gram.take(rows)).minus(self.projection.P[rows])

    @cached_property
    def duals(self) -> Duals:
        gram = self.gram()
        # With this many support vectors, the starting gradient alone takes half the matrix.
        if self.start is not None and self.start.coef.nnz > len(gram) / 4:
            gram = gram.cached()
        task, params = self.task, self.task.params
        C = params.C * task.cost
        return solve_svm(gram, task.y, C, task.n_classes, tol=params.tol, start=self.start)

    @property
    def objective(self) -> float:
        """J."""
        return -self.duals.objective

    @property
    def low_rank(self) -> tuple[np.ndarray, np.ndarray]:
        """Factors whose product the constraint adds to the dual coefficients."""
        return self.projection.A, -(self.duals.coef.T @ self.projection.P[self.task.labelled]).T

    @cached_property
    def squared_norms(self) -> np.ndarray:
        """s_m = coef'K_m coef. Target rows enter through `Task.shifts` alone, which is cached."""
        task, c = self.task, self.duals.coef
        s = task.bank.squared_norms(c)
        if self.projection.P.size:
            t = -(c.T @ self.directions.U[task.labelled, 0])
            t /= self.directions.eigenvalues[0] + self.slack
            s += 2 * task.shifts[:, task.labelled] @ (c @ t) + task.mmd2 * (t @ t)
        return np.maximum(s, 0)

    def held_out(self) -> HeldOut:
        """Held-out scores, with the weights and the constraint kept as they are."""
        task, gram, C = self.task, self.gram().cached(), self.task.params.C * self.task.cost
        return task.cross_validate(
            fold_scorer(gram, task.y, C, task.n_classes, tol=task.params.tol, start=self.duals)
        )

    def combination(
        self,
        weights: np.ndarray | None = None,
        by_kernel: dict[str, np.ndarray] | None = None,
        **report: Unpack[Report],
    ) -> Combination:
        """This SVM as an algorithm's result, whose `weights` are by default those of its sum."""
        task, count = self.task, self.task.bank.n_rows
        coef = sparse.csc_array(self.duals.coef, copy=True)
        coef.resize((count, coef.shape[1]))
        classes = np.append(task.y, np.full(count - len(task.y), task.n_classes))
        terms = task.bank.terms(self.weights, coef, low_rank=self.low_rank, classes=classes)
        report["svm_objective"] = self.objective
        if task.is_constrained:
            report["constraint"] = {
                "kind": "reweighted" if task.params.target_proportions else "marginal",
                "directions": len(self.directions.eigenvalues),
                "mmd2": float(self.weights @ task.mmd2),
            }
        weights = self.weights if weights is None else weights
        return Combination(
            weights, terms, self.duals.bias, self.held_out, report, by_kernel=by_kernel or {}
        )
