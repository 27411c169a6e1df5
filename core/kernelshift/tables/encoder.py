"""The encoder: it turns raw records into features, and is stored with the model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from pydantic.dataclasses import dataclass
from scipy import sparse

from kernelshift.arrays import Many, Matrix
from kernelshift.errors import BadRow, InvalidInput
from kernelshift.tables.cells import LARGEST_NUMBER, fold, number_readings
from kernelshift.tables.codings import Coding, FeatureCoding, LeftOut, Passthrough
from kernelshift.tables.codings.meaning import Meaning
from kernelshift.tables.codings.number import Number
from kernelshift.tables.columns import Column, feature_columns, listed, match_names, require_names
from kernelshift.tables.convert import as_cells, equally_long
from kernelshift.tables.encoded import Encoded, dense_matrix, sparse_matrix
from kernelshift.tables.fitting import choose_codings, spelled_like
from kernelshift.tables.frames import (
    checked_sparse,
    is_frame,
    named_columns,
    numbered_columns,
    plain_matrix,
)
from kernelshift.tables.inference import names_identifier
from kernelshift.tables.table import BLOCK_NAME, Table, concat, with_width

_MOST_NAMED_COLUMNS = 20_000
_BLOCK_ROWS = 8000  # At a power of two, the columns of a block would compete for cache lines.


@dataclass(frozen=True)
class Encoder:
    """A coding for each input column. The features follow the columns' order.

    Dense output keeps the user's units. Sparse output is used unscaled, so its numbers are
    standardised here.
    """

    columns: Many[Column]
    codings: Many[Coding]
    sparse: bool = False

    def __post_init__(self) -> None:
        if len(self.columns) != len(self.codings):
            raise ValueError("each column needs one coding")
        for column, coding in zip(self.columns, self.codings, strict=True):
            alone = len(self.columns) == 1
            expected = "block" if column.width and alone else column.kind
            if expected not in coding.kinds:
                raise ValueError(f"the coding of column {column.name!r} does not fit its kind")
        if all(isinstance(coding, LeftOut) for coding in self.codings):
            raise ValueError("no column is used")
        if len({coding.weights for coding in self.codings if isinstance(coding, Meaning)}) > 1:
            raise ValueError("the text columns have different sentence models")

    @classmethod
    def fit(
        cls,
        source: Table | Sequence[Table],
        target: Table | None = None,
        *,
        columns: Sequence[Column] | None = None,
        for_model: bool = True,
    ) -> "Encoder":
        """Learn the codings of `columns`, by default all that the tables share.

        A model is better off without columns that only tell the domains apart. A shift test is
        looking for them, and passes `for_model=False`. The target's labels are never read.
        """
        sources = [source] if isinstance(source, Table) else list(source)
        if columns is None:
            labels = [table.label for table in (*sources, target) if table is not None]
            target_columns = None if target is None else target.columns
            columns = feature_columns([table.columns for table in sources], target_columns, labels)
        columns = tuple(columns)
        if columns[0].width:
            return cls(columns, (Passthrough(columns[0].width),), sparse=True)
        sources[1:] = [spelled_like(sources[0], other, columns) for other in sources[1:]]
        if target is not None:
            target = concat([spelled_like(sources[0], target.without_labels(), columns)], columns)
        codings, is_sparse = choose_codings(concat(sources, columns), target, for_model=for_model)
        return cls(columns, codings, is_sparse)

    @staticmethod
    @lru_cache(maxsize=8)
    def numeric(n_columns: int) -> "Encoder":
        """The encoder of a plain matrix, dense or sparse, with columns x0, x1 and so on."""
        if n_columns > _MOST_NAMED_COLUMNS:
            return Encoder(
                (Column(BLOCK_NAME, "number", n_columns),), (Passthrough(n_columns),), True
            )
        return Encoder(numbered_columns(n_columns), (Number(),) * n_columns)

    @cached_property
    def _block(self) -> Passthrough | None:
        return self.codings[0] if isinstance(self.codings[0], Passthrough) else None

    @cached_property
    def _used(self) -> list[tuple[Column, FeatureCoding]]:
        pairs = zip(self.columns, self.codings, strict=True)
        return [(column, coding) for column, coding in pairs if isinstance(coding, FeatureCoding)]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The features that come of each column in use."""
        if self._block:
            return {self.columns[0].name: slice(0, self._block.width)}
        spans, start = {}, 0
        for column, coding in self._used:
            spans[column.name] = slice(start, start := start + len(coding.indicators))
        return spans

    @cached_property
    def width(self) -> int:
        return max(span.stop for span in self.spans.values())

    @cached_property
    def indicators(self) -> np.ndarray:
        """Marks the features that are bounded by design and must not be standardised."""
        if self._block:
            return np.zeros(self.width, bool)
        return np.array([flag for _, coding in self._used for flag in coding.indicators], bool)

    @cached_property
    def meaning(self) -> Meaning | None:
        """The first coding with a sentence model. Any others have the same model."""
        return next((coding for coding in self.codings if isinstance(coding, Meaning)), None)

    @cached_property
    def by_words(self) -> "Encoder":
        """This encoder without the sentence model, whose last digits depend on the processor.

        Shift tests and fingerprints go by it.
        """
        if self.meaning is None:
            return self
        codings = (each.words if isinstance(each, Meaning) else each for each in self.codings)
        return Encoder(self.columns, tuple(codings), self.sparse)

    def without_meaning(self, X: Matrix) -> Matrix:
        """The features of X that `by_words` gives. X may already be those."""
        return X if X.shape[1] == self.by_words.width else X[:, self._features_by_words]

    @cached_property
    def meaning_features(self) -> np.ndarray:
        """The positions of the other features."""
        return np.delete(np.arange(self.width), self._features_by_words)

    @cached_property
    def _features_by_words(self) -> np.ndarray:
        spans = zip(self.spans.values(), self.by_words.spans.values(), strict=True)
        return np.concatenate([own.start + np.arange(its.stop - its.start) for own, its in spans])

    @cached_property
    def cost(self) -> int:
        """The multiply-adds that take about as long as encoding one row."""
        return sum(coding.cost for _, coding in self._used)

    @cached_property
    def file_columns(self) -> tuple[Column, ...]:
        """What to read of a file: the columns in use, and identifiers if they are there."""
        return tuple(c for c in self.columns if c.name in self.spans or c.kind == "id")

    def describe(self) -> list[dict[str, Any]]:
        """What is done to each column."""
        return [
            {
                "name": column.name,
                "kind": column.kind,
                "used": column.name in self.spans,
                "treatment": coding.describe(),
            }
            for column, coding in zip(self.columns, self.codings, strict=True)
        ]

    def transform(self, data: Any) -> Matrix:
        """The features alone of `encode`."""
        return self.encode(data).X

    def encode(self, data: Any) -> Encoded:
        """Encode a table, data frame or dict of columns (by name), or a matrix or rows."""
        if isinstance(data, Table) and data.data is None:
            width = self._block.width if self._block else len(self.columns)
            return self._of_sparse(with_width(data.block, width))
        if isinstance(data, list):
            return self._of_rows(data)
        if sparse.issparse(data):
            return self._of_sparse(checked_sparse(data))
        if not is_frame(data):
            return self._of_matrix(np.asarray(data))
        return self._of_frame(data.data if isinstance(data, Table) else data)

    def _of_rows(self, rows: Sequence[Any]) -> Encoded:
        """JSON rows are lists in the order of `columns`, or objects."""
        if len(rows) == 0:
            raise InvalidInput("There are no rows.")
        if self._block:
            return self._of_block_rows(rows)
        picked = self._pick_named(rows) if isinstance(rows[0], Mapping) else self._pick(rows)
        if self._only_numbers:
            with suppress(TypeError, ValueError, OverflowError):
                X = np.array(picked, np.float64)
                if X.ndim == 2 and self._is_complete(X):
                    return self._with_flags_unset(X)
        return self._encode([list(values) for values in zip(*picked, strict=True)])

    def identifiers(self, rows: Sequence[Any]) -> dict[str, list[Any]]:
        """The identifiers of JSON rows that `encode` accepted, as they were sent.

        These are the model's own, and those keys of objects that are unused and named like one.
        """
        if not isinstance(rows[0], Mapping):
            return {name: [row[i] for row in rows] for name, i in self._identifiers.items()}
        if self._block or sum(map(len, rows)) == len(rows) * len(self._used):
            return {}
        unused = [
            name
            for name in dict.fromkeys(chain.from_iterable(rows))
            if name not in self.spans and fold(name) not in self._folded
        ]
        found = match_names(self._identifiers, unused)
        found |= {n: n for n in unused if names_identifier(n) and n not in found.values()}
        return {name: [row.get(spelling) for row in rows] for name, spelling in found.items()}

    @cached_property
    def _folded(self) -> set[str]:
        return set(map(fold, self.spans))

    @cached_property
    def _identifiers(self) -> dict[str, int]:
        return {column.name: i for i, column in enumerate(self.columns) if column.kind == "id"}

    @cached_property
    def _only_numbers(self) -> bool:
        """Whether the features of complete rows are just their values, and unset flags."""
        return not self.sparse and all(
            isinstance(coding, Number) and (coding.centre, coding.scale) == (0, 1)
            for _, coding in self._used
        )

    @cached_property
    def _numeric_codes(self) -> set[float]:
        codes = {code for column, _ in self._used for code in column.missing}
        return {value for code in codes for value in number_readings(code).values()}

    def _is_complete(self, X: np.ndarray) -> bool:
        """No value is missing or out of range. NaN fails every comparison."""
        in_range = -LARGEST_NUMBER <= X.min(initial=0) <= X.max(initial=0) <= LARGEST_NUMBER
        return in_range and not any(np.any(np.equal(X, code)) for code in self._numeric_codes)

    def _with_flags_unset(self, X: np.ndarray) -> Encoded:
        if X.shape[1] == self.width:
            return Encoded(X)
        features = np.zeros((len(X), self.width))
        features[:, ~self.indicators] = X
        return Encoded(features)

    @cached_property
    def _by_position(self) -> bool:
        return self.columns == numbered_columns(len(self.columns))

    @cached_property
    def _positions(self) -> list[int]:
        return [i for i, column in enumerate(self.columns) if column.name in self.spans]

    @cached_property
    def _used_of_list(self) -> Callable[[Any], Sequence[Any]]:
        return _getter(self._positions)

    @cached_property
    def _used_of_object(self) -> Callable[[Any], Sequence[Any]]:
        return _getter(list(self.spans))

    def _pick(self, rows: Sequence[Any]) -> Sequence[Sequence[Any]]:
        """The values in use, of rows that are lists."""
        count = len(self.columns)
        for position, row in enumerate(rows):
            if not isinstance(row, list | tuple | np.ndarray):
                raise BadRow(position, f"must be a list of {count} values.")
            if len(row) != count:
                raise BadRow(position, self._wrong_width(len(row)))
        return rows if len(self._used) == count else list(map(self._used_of_list, rows))

    def _pick_named(self, rows: Sequence[Any]) -> list[Sequence[Any]]:
        """The values in use, of rows that are objects."""
        picked, getter = [], self._used_of_object
        for position, row in enumerate(rows):
            try:
                picked.append(getter(row))
            except (KeyError, TypeError, IndexError):
                if not isinstance(row, Mapping):
                    raise BadRow(position, "is not an object, as the first row is.") from None
                found = require_names(list(self.spans), row, position)
                getter = _getter(list(found.values()))
                picked.append(getter(row))
        return picked

    def _wrong_width(self, count: int) -> str:
        if self._block:
            return f"has {count} values, but the model takes {self.width}."
        names = listed(column.name for column in self.columns)
        return f"has {count} values, but the model takes {len(self.columns)}: {names}."

    def _of_frame(self, frame: Any) -> Encoded:
        X = plain_matrix(frame, list(self.spans)) if self._only_numbers else None
        if X is not None and self._is_complete(X):
            return self._with_flags_unset(X)
        del X
        columns = named_columns(frame)
        named = {str(name): values for name, values in columns}
        if self._block or (self._by_position and not match_names(self.spans, named)):
            return self._of_matrix(np.column_stack(equally_long(columns)))
        found = require_names(list(self.spans), named, "The data")
        return self._encode(equally_long((name, named[found[name]]) for name in self.spans))

    def _of_matrix(self, X: np.ndarray) -> Encoded:
        if X.ndim != 2:
            raise InvalidInput(f"The data must be a 2-D matrix, not of shape {X.shape}.")
        if self._block:
            return self._of_sparse(checked_sparse(X))
        if X.shape[1] != len(self.columns):
            raise InvalidInput(f"Each row {self._wrong_width(X.shape[1])}")
        if len(self._used) < len(self.columns):
            X = X[:, self._positions]
        if self._only_numbers and X.dtype.kind in "biuf":
            X = np.ascontiguousarray(X, np.float64)
            if self._is_complete(X):
                return self._with_flags_unset(X)
        return self._encode(list(map(as_cells, self.spans, X.T)))

    def _of_sparse(self, X: Matrix) -> Encoded:
        if X.shape[1] != (self.width if self._block else len(self.columns)):
            raise InvalidInput(f"Each row {self._wrong_width(X.shape[1])}")
        if self._block:
            return Encoded(X)
        if not self._only_numbers or self.width != len(self._used):
            raise InvalidInput("The model takes named columns, which sparse data does not have.")
        return Encoded(X if len(self._used) == len(self.columns) else X[:, self._positions])

    def _of_block_rows(self, rows: Sequence[Any]) -> Encoded:
        """Rows are full lists, or objects such as {"17": 0.5} that give the nonzero values."""
        if not isinstance(rows[0], Mapping):
            return self._of_sparse(checked_sparse(rows))
        try:
            indices = np.array([int(index) for row in rows for index in row], np.int32)
            values = np.array([value for row in rows for value in row.values()], np.float64)
            positions = np.repeat(np.arange(len(rows)), [len(row) for row in rows])
            shape = (len(rows), max(self.width, int(indices.max(initial=0)) + 1))
            X = sparse.csr_array((values, (positions, indices)), shape=shape)
        except (AttributeError, TypeError, ValueError, OverflowError):
            raise InvalidInput(
                'This model takes sparse rows: objects from index to number, like {"17": 0.5}.'
            ) from None
        return Encoded(with_width(checked_sparse(X), self.width))

    def _encode(self, columns: Sequence[Any]) -> Encoded:
        """Features of the columns in use. Blocks of rows keep the working memory small."""
        count = len(columns[0])
        if count <= _BLOCK_ROWS:
            return self._encode_block(columns)
        if self.sparse:
            return Encoded.stacked([block for _, block in self._blocks(columns)])
        X, unread = np.empty((count, self.width)), np.zeros((count, len(columns)), np.uint8)
        for rows, block in self._blocks(columns):
            X[rows] = block.X
            if block.unread is not None:
                unread[rows] = block.unread
        return Encoded(X, unread if unread.any() else None)

    def _blocks(self, columns: Sequence[Any]) -> Iterator[tuple[slice, Encoded]]:
        for start in range(0, len(columns[0]), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            try:
                yield rows, self._encode_block([values[rows] for values in columns])
            except BadRow as error:
                error.row += start
                raise

    def _encode_block(self, columns: Sequence[Any]) -> Encoded:
        count, parts, unread = len(columns[0]), [], None
        for i, ((column, coding), values) in enumerate(zip(self._used, columns, strict=True)):
            part, cells = coding.encode(values, column)
            parts.append(part)
            if cells is not None:
                unread = np.zeros((count, len(columns)), np.uint8) if unread is None else unread
                unread[:, i] = cells
        assemble = sparse_matrix if self.sparse else dense_matrix
        return Encoded(assemble(parts, list(self.spans.values()), count), unread)


def _getter(keys: Sequence[Any]) -> Callable[[Any], Sequence[Any]]:
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)
