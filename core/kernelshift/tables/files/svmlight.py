"""svmlight and LIBSVM files: a label, then `index:value` pairs. Index k is always column k."""

import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse

from kernelshift.arrays import Matrix
from kernelshift.errors import InvalidInput
from kernelshift.tables.cells import LARGEST_NUMBER
from kernelshift.tables.convert import Cells
from kernelshift.tables.files.lines import chunk_sizes, chunks_of
from kernelshift.tables.files.source import File


def sparse_blocks(file: File) -> Iterator[tuple[Matrix, Cells]]:
    """Rows and their labels."""
    first_line, rows = 1, 0
    for chunk in chunks_of(file, chunk_sizes()):
        lines = chunk.splitlines()
        try:
            matrix, labels = _parse(lines)
        except (ValueError, OverflowError) as error:
            raise InvalidInput(
                f"Line {first_line + _first_bad_line(lines)} is not svmlight "
                f"(a numeric label, then rising `index:value` pairs): {error}"
            ) from None
        first_line += len(lines)
        file.limits.check(sparse_columns=matrix.shape[1])
        if len(labels):
            rows += len(labels)
            yield matrix, pa.array(labels)
    if rows == 0:
        raise InvalidInput("The file is empty.")


def _parse(lines: list[bytes]) -> tuple[Matrix, np.ndarray]:
    from sklearn.datasets import load_svmlight_file  # Slow to import, and only needed here.

    matrix, labels = load_svmlight_file(io.BytesIO(b"\n".join(lines)), zero_based=True)
    if not (np.abs(matrix.data) <= LARGEST_NUMBER).all():
        raise ValueError("a value is NaN, infinite or too large.")
    parts = (matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32))
    return sparse.csr_array(parts, shape=matrix.shape), labels


def _first_bad_line(lines: list[bytes]) -> int:
    """The first line that does not parse, found by bisection, as the errors name no line."""
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        try:
            _parse(lines[low:middle])
            low = middle
        except (ValueError, OverflowError):
            high = middle
    return low
