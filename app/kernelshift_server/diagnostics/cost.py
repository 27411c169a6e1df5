"""Whether a diagnostic fits in a request, judged from sizes alone."""

from collections.abc import Sequence

from kernelshift.shift import pairwise
from kernelshift.shift.columns import MAX_SPARSE_OUTPUTS
from kernelshift.shift.permutations import MAX_FOLD_ROWS, MAX_IMBALANCE
from kernelshift.shift.pooled import MAX_CELLS
from kernelshift_server.diagnostics.sources import Source, row_width

REQUEST_SECONDS = 5.0
# A job's request is kept in the database. A larger one is answered at once, which it can be: the
# other sample is then cut down in proportion.
MAX_JOB_VALUES = 200_000

# Roughly, on two cores.
READ_SECONDS, RANK_SECONDS, MULTIPLY_SECONDS, PAIR_SECONDS = 2e-8, 2e-7, 1.5e-11, 3e-9
OUTPUTS = {"number": 1, "date": 1, "id": 0, "category": 8, "text": 300}
MODEL_ROWS = 2000


def rows_to_read(sources: Sequence[Source]) -> int:
    """How many rows to read of one dataset. The test would leave out any more."""
    useful = max(MAX_IMBALANCE * min(map(_rows, sources)), MAX_FOLD_ROWS)
    return min(useful, MAX_CELLS // _width(sources))


def test_is_long(sources: Sequence[Source], permutations: int) -> bool:
    at_most = rows_to_read(sources)
    rows = sum(min(_rows(source), at_most) for source in sources)
    fold, width = min(rows, MAX_FOLD_ROWS), _width(sources)
    return _is_long(
        sources,
        rows * width * RANK_SECONDS
        + rows * 512 * (PAIR_SECONDS + width * MULTIPLY_SECONDS)
        + fold * permutations * (2 * fold + 4 * width) * MULTIPLY_SECONDS,
    )


def matrix_is_long(sources: Sequence[Source]) -> bool:
    rows, width = sum(min(_rows(source), pairwise.MAX_ROWS) for source in sources), _width(sources)
    pairs = rows**2 / 2 * (PAIR_SECONDS / 3 + width * MULTIPLY_SECONDS)
    return _is_long(sources, rows * width * RANK_SECONDS + pairs)


def _is_long(sources: Sequence[Source], seconds: float) -> bool:
    sent = sum(len(rows) * row_width(rows) for s in sources if (rows := s.sample.rows))
    stored = sum(s.dataset.rows * len(s.dataset.column_list) for s in sources if s.dataset)
    return seconds + stored * READ_SECONDS > REQUEST_SECONDS and sent <= MAX_JOB_VALUES


def _rows(source: Source) -> int:
    if source.dataset:
        return source.dataset.rows
    return len(source.sample.rows) if source.sample.rows else MODEL_ROWS


def _width(sources: Sequence[Source]) -> int:
    def outputs(source: Source) -> int:
        if not source.dataset:
            return row_width(source.sample.rows) if source.sample.rows else 1
        columns = source.dataset.column_list
        widths = (column.get("width") or OUTPUTS[column["kind"]] for column in columns)
        return min(sum(widths), max(MAX_SPARSE_OUTPUTS, len(columns)))

    return max(1, *map(outputs, sources))
