"""Training rows in the one form that every method works on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from kernelshift.arrays import Matrix, count_distinct
from kernelshift.errors import InvalidInput
from kernelshift.fingerprint import fingerprints
from kernelshift.model.head import ClassHead, Rule
from kernelshift.model.scaling import Scaling
from kernelshift.params import Params, ScalingName, Task, per_class
from kernelshift.tables import Encoded, Encoder
from kernelshift.tables.labels import target_labels

UNLABELLED = -1
_SOURCE_FIELDS = ("X", "y", "weight", "domains", "groups", "fingerprints", "positions")


@dataclass(frozen=True)
class Inputs:
    """What merging and sorting would lose. Arrays have an entry for each source row as given."""

    fingerprints: np.ndarray
    weight: np.ndarray
    merged_into: np.ndarray
    """The row of `TrainingData.X` that stands for it, unless its weight is 0."""
    unread: np.ndarray | None
    target_unread: np.ndarray | None
    """The target's unread cells, in the order of `TrainingData.X_target`."""
    own_target_rows: float
    """How many of the target's rows come before those of any earlier targets."""
    notes: list[str]
    """What became of the target's labels."""


@dataclass(frozen=True)
class TrainingData:
    """Encoded, unscaled rows.

    Source rows are distinct: repeats are merged into `weight`, and rows of weight 0 are gone. They
    are sorted by class and then by fingerprint, and the target's rows by fingerprint, so a model
    does not depend on their order.
    """

    X: Matrix
    y: np.ndarray
    """Positions in `classes`. A class may have labelled rows in the target alone.

    Rows with numeric labels are all of one class, so that folds and samples need no other code.
    """
    weight: np.ndarray
    domains: np.ndarray
    """Positions in `domain_names`."""
    groups: np.ndarray
    """Rows with the same number must share a fold."""
    fingerprints: np.ndarray
    positions: np.ndarray
    """Where each row stood in the input; for merged rows, where one of them did."""
    classes: np.ndarray
    class_weight: np.ndarray
    domain_names: list[Any]
    X_target: Matrix | None
    y_target: np.ndarray
    """Positions in `classes`, or UNLABELLED; empty without a target."""
    target_positions: np.ndarray
    """Where each target row stood in the input."""
    encoder: Encoder
    inputs: Inputs
    values: Any = None
    """The source's labels, if they are numeric."""
    target_values: Any = None
    """Then also the target's, with NaN where a row has none."""

    @classmethod
    def of(
        cls,
        encoder: Encoder,
        params: Params,
        source: Encoded,
        y: np.ndarray,
        sample_weight: Any = None,
        target: Encoded | None = None,
        y_target: np.ndarray | None = None,
        domains: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        own_target_rows: float = np.inf,
        task: Task = "classification",
    ) -> "TrainingData":
        """Build it from labels, domains and groups of any type. None or NaN is no target label."""
        X, weight = source.X, row_weights(sample_weight, len(y))
        rows = np.flatnonzero(weight)
        values = target_values = None
        if task == "regression":
            values, y = y[rows], np.zeros(len(y), np.intp)
            unknown = np.full(0 if target is None else len(target), np.nan)
            target_values = unknown if y_target is None else y_target
            y_target = np.where(np.isnan(target_values), np.nan, 0)
        classes, y, target_codes, notes = _number_labels(y[rows], y_target)
        target_positions = np.empty(0, np.intp)
        if target is not None:
            if y_target is None:
                target_codes = np.full(len(target), UNLABELLED)
            labels = target_codes if target_values is None else target_values
            target_positions = np.lexsort((labels, fingerprints(target.X)))
            target, target_codes = target[target_positions], target_codes[target_positions]
        domain_names, domains = numbered(
            np.zeros(len(rows), int) if domains is None else domains[rows]
        )
        stated = np.zeros(len(rows), int) if groups is None else numbered(groups[rows])[1]

        input_fingerprints = fingerprints(X)
        prints = input_fingerprints[rows]
        order = np.argsort(prints) if values is None else np.lexsort((values, prints))
        for key in (stated, domains, y):
            if key.any():
                order = order[np.argsort(key[order], kind="stable")]
        keys = (prints, stated, domains, y if values is None else values)
        changes = [np.diff(key[order]) != 0 for key in keys]
        is_start = np.append(True, np.any(changes, axis=0))
        starts, merged_into = np.flatnonzero(is_start), np.zeros(len(weight), np.intp)
        merged_into[rows[order]] = np.cumsum(is_start) - 1
        unread = (source.unread, None if target is None else target.unread)
        kept = order[starts]
        merged_weight = np.add.reduceat(weight[rows[order]], starts)
        return cls(
            X=X[rows[kept]],
            y=y[kept],
            weight=merged_weight,
            domains=domains[kept],
            groups=_fold_groups(prints[kept], None if groups is None else stated[kept]),
            fingerprints=prints[kept],
            positions=rows[kept],
            classes=classes,
            class_weight=_class_weight(params, classes, y[kept], merged_weight),
            domain_names=domain_names.tolist(),
            X_target=None if target is None else target.X,
            y_target=target_codes,
            target_positions=target_positions,
            encoder=encoder,
            inputs=Inputs(input_fingerprints, weight, merged_into, *unread, own_target_rows, notes),
            values=None if values is None else values[kept],
            target_values=None if target_values is None else target_values[target_positions],
        )

    @property
    def is_numeric(self) -> bool:
        return self.values is not None

    @property
    def labels(self) -> np.ndarray:
        """What a learner predicts for each source row: its value, or the number of its class."""
        return self.values if self.is_numeric else self.y

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @property
    def n_distinct(self) -> int:
        """The number of different rows, whatever their labels."""
        return count_distinct(self.fingerprints)

    @property
    def cost(self) -> np.ndarray:
        """What an error on each source row costs, before C."""
        return self.weight * self.class_weight[self.y]

    @property
    def class_shares(self) -> np.ndarray:
        """Each class's share of the source's weight."""
        return np.bincount(self.y, self.weight, self.n_classes) / self.weight.sum()

    def head(self, *, one_vs_one: bool = True) -> ClassHead:
        """A head for these classes, not yet calibrated."""
        rule = Rule("class_weight") if np.ptp(self.class_weight) else Rule()
        return ClassHead(tuple(map(_storable, self.classes.tolist())), one_vs_one, rule=rule)

    @property
    def least(self) -> float | None:
        """Zero if no numeric label is negative, as then no answer should be."""
        return None if (self.values < 0).any() or (self.target_values < 0).any() else 0.0

    def take(self, rows: np.ndarray) -> "TrainingData":
        """The data with these source rows only."""
        names = (*_SOURCE_FIELDS, "values") if self.is_numeric else _SOURCE_FIELDS
        return replace(self, **{name: getattr(self, name)[rows] for name in names})

    def without_target(self) -> "TrainingData":
        return replace(self, X_target=None, y_target=self.y_target[:0])

    def centrings(self) -> tuple[Scaling, Scaling]:
        """`scalings` for a linear kernel, whose bias absorbs an offset that would cost digits."""
        offset = None if sparse.issparse(self.X) else self.X.mean(axis=0, dtype=np.float64)
        return (Scaling(offset=offset),) * 2

    def scalings(self, name: ScalingName) -> tuple[Scaling, Scaling]:
        """The source's scaling, and that of the target and of every row to be predicted."""
        if name == "none":
            return Scaling(), Scaling()
        source = Scaling.standardising(self.X, self.weight, self.encoder.indicators)
        if self.X_target is None:
            return source, source
        if name == "source":
            return (source.tempered(self.X, self.X_target),) * 2
        return source, Scaling.standardising(self.X_target, None, self.encoder.indicators)


def _storable(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    return label if isinstance(label, bool | int | float | str) else str(label)


def row_weights(sample_weight: Any, rows: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(rows)
    weight = np.asarray(sample_weight, np.float64)
    if weight.shape != (rows,):
        raise InvalidInput(f"sample_weight has shape {weight.shape} for {rows} rows.")
    if len(bad := np.flatnonzero(~(np.isfinite(weight) & (weight >= 0)))):
        raise InvalidInput(f"The weight of row {bad[0] + 1} is negative, missing or infinite.")
    if not weight.any():
        raise InvalidInput("All weights are zero. Give some rows a weight above zero.")
    return weight


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each value's position among them."""
    if values.dtype != object:
        return np.unique(values, return_inverse=True)
    listed = values.tolist()
    try:
        distinct = sorted(set(listed))
    except TypeError:
        distinct = sorted(set(listed), key=str)
    position = {value: number for number, value in enumerate(distinct)}
    codes = np.fromiter(map(position.__getitem__, listed), np.intp, len(listed))
    is_one_type = len(set(map(type, distinct))) == 1
    if is_one_type and isinstance(distinct[0], bool | int | float | np.number):
        return np.array(distinct), codes
    return np.fromiter(distinct, object, len(distinct)), codes


def is_missing(values: np.ndarray) -> np.ndarray:
    """Marks None, NaN and pandas' NA, of which only None equals itself."""
    if values.dtype != object:
        return values != values
    missing = (value is None or not _is_true(value == value) for value in values)
    return np.fromiter(missing, bool, len(values))


def _is_true(value: Any) -> bool:
    return value is True or value is np.True_


def _number_labels(
    y: np.ndarray, y_target: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]:
    """The classes, each source and each target row's position among them, and notes."""
    classes, codes = numbered(y)
    if any(is_missing(classes)):
        raise InvalidInput("y contains NaN or None. Leave out the source rows that have no label.")
    if y.dtype.kind == "f" and (classes % 1).any() and len(classes) > len(y) / 2:
        raise InvalidInput("Unknown label type: y is continuous, and a classifier needs classes.")
    if y_target is None:
        return classes, codes, np.empty(0, np.intp), []

    labelled = np.flatnonzero(~is_missing(y_target))
    given = y_target[labelled]
    if classes.dtype.kind in "iu" and given.dtype.kind == "f" and not (given % 1).any():
        given = given.astype(np.int64)  # Whole numbers became floats to stand beside NaN.
    given, notes = target_labels(
        given, dict(zip(classes.tolist(), np.bincount(codes), strict=True))
    )
    labelled, given = labelled[~is_missing(given)], given[~is_missing(given)]
    union, positions = numbered(np.concatenate([classes.astype(object), given]))
    target_codes = np.full(len(y_target), UNLABELLED)
    target_codes[labelled] = positions[len(classes) :]
    return classes if len(union) == len(classes) else union, positions[codes], target_codes, notes


def _class_weight(
    params: Params, classes: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    if params.class_weight == "balanced":
        return balancing_weights(y, weight, len(classes))
    return per_class(params.class_weight or {}, classes.tolist(), "class_weight", default=1.0)


def balancing_weights(y: np.ndarray, weight: np.ndarray, n_classes: int) -> np.ndarray:
    """The factor for each class that gives all classes the same total weight."""
    totals = np.bincount(y, weight, n_classes)
    even = totals.sum() / np.count_nonzero(totals)
    return even / np.where(totals > 0, totals, even)


def _fold_groups(prints: np.ndarray, stated: np.ndarray | None) -> np.ndarray:
    """Join rows with equal features, and rows of one stated group."""
    equal = np.unique(prints, return_inverse=True)[1]
    if stated is None:
        return equal
    size = len(equal) + stated.max() + 1
    links = sparse.coo_array((np.ones(len(equal)), (equal, len(equal) + stated)), (size, size))
    joined = connected_components(links, directed=False)[1][equal]
    # With few distinct rows, chains of repeats would join all groups and leave nothing to split.
    return joined if np.bincount(joined).max() <= len(joined) / 2 else stated
