"""Finds the features that a kernel sees, for the columns that a user names."""

from collections.abc import Sequence

import numpy as np

from kernelshift.errors import InvalidInput
from kernelshift.tables import Column, Encoder
from kernelshift.tables.columns import listed, require_names

Named = Sequence[int | str]


def positions(wanted: Named | None, columns: Sequence[Column], parameter: str) -> list[int]:
    """Where the `wanted` columns are; by default, all but the identifiers.

    In a block of unnamed columns, such as a sparse file, each has its own position.
    """
    count = columns[0].width or len(columns)
    if wanted is None:
        return [i for i in range(count) if columns[0].width or columns[i].kind != "id"]
    place = {} if columns[0].width else {column.name: i for i, column in enumerate(columns)}
    names = [name for name in wanted if isinstance(name, str)]
    found = require_names(names, place, f"For `{parameter}`, the data")
    chosen = [place[found[item]] if isinstance(item, str) else item for item in wanted]
    if beyond := [position for position in chosen if position >= count]:
        raise InvalidInput(
            f"`{parameter}` names the columns {listed(beyond)}, but positions run from 0 to "
            f"{count - 1}."
        )
    return chosen


def paired_positions(
    pair: tuple[Named, Named] | None, columns: Sequence[Column]
) -> list[tuple[int, int]]:
    """Each column of a pair's first member, with the same column of its second."""
    every = positions(None if pair is None else [*pair[0], *pair[1]], columns, "pair")
    if len(every) % 2:
        raise InvalidInput(
            f"'pairwise' reads each row as two things with the same columns, but there are "
            f"{len(every)} columns. Name the columns of each in `pair`."
        )
    if len(set(every)) < len(every):
        raise InvalidInput("`pair` names a column twice.")
    return list(zip(every[: len(every) // 2], every[len(every) // 2 :], strict=True))


def label(position: int, encoder: Encoder) -> str:
    return f"x{position}" if encoder.columns[0].width else encoder.columns[position].name


def features(chosen: Sequence[int], encoder: Encoder) -> np.ndarray:
    """The features that come of these columns: none, of one that the encoder leaves out."""
    if encoder.columns[0].width:
        return np.array(chosen, np.intp)
    spans = (encoder.spans.get(encoder.columns[i].name, slice(0, 0)) for i in chosen)
    return np.array([i for span in spans for i in range(span.start, span.stop)], np.intp)


def paired_features(pairs: list[tuple[int, int]], encoder: Encoder) -> list[np.ndarray]:
    """The features that mean the same in both columns of each pair, as two rows."""
    if encoder.columns[0].width:
        return list(np.array(pairs)[:, :, None])
    matched = []
    for pair in pairs:
        first, second = (encoder.columns[position] for position in pair)
        if first.kind != second.kind:
            raise InvalidInput(
                f"'pairwise' compares the {first.kind} column {first.name!r} with the "
                f"{second.kind} column {second.name!r}. Name matching columns in `pair`."
            )
        left, right = (_features_by_meaning(position, encoder) for position in pair)
        shared = [(left[meaning], right[meaning]) for meaning in left if meaning in right]
        matched.append(np.array(shared, np.intp).reshape(-1, 2).T)
    return matched


def _features_by_meaning(position: int, encoder: Encoder) -> dict[object, int]:
    coding, own = encoder.codings[position], features([position], encoder).tolist()
    meanings = getattr(coding, "levels", None) or getattr(coding, "terms", range(len(own)))
    return dict(zip(meanings, own, strict=True))
