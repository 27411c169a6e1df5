"""The coding of free text, as TF-IDF of words and word pairs.

Stored models depend on exactly these terms: a change needs a new coding, beside this one.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from pydantic.dataclasses import dataclass

from kernelshift.arrays import Array, Many
from kernelshift.tables.cells import fold
from kernelshift.tables.codings.category import strings_of, unread_cells
from kernelshift.tables.columns import Column
from kernelshift.tables.encoded import Coded, Entries

MOST_TERMS = 50_000

# Chinese, Japanese and Thai have no spaces, so each character is a word. The Indic blocks are
# named because \w lacks their vowel signs.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}\U0001f300-\U0001faff]|(?:[^\W{_UNSPACED}]|[\u0900-\u0dff])+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)


@dataclass(frozen=True)
class Text:
    terms: Annotated[Many[str], Field(min_length=1)]
    idf: Array
    type: Literal["text"] = "text"
    kinds: ClassVar = ("text",)
    cost: ClassVar = 100_000

    def __post_init__(self) -> None:
        if self.idf.shape != (len(self.terms),) or not (self.idf > 0).all():
            raise ValueError("a text column needs one positive weight for each term")

    @property
    def indicators(self) -> Sequence[bool]:
        return (True,) * len(self.terms)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {term: position for position, term in enumerate(self.terms)}

    def encode(self, values: Any, column: Column) -> Coded:
        strings, positions = strings_of(values, column)
        entries = tf_idf(strings, self._positions, self.idf)
        if len(strings) != len(positions):
            entries = entries.take(positions)
        return entries, unread_cells(strings, positions, entries)

    def describe(self) -> str:
        return f"TF-IDF of {len(self.terms):,} words and word pairs from both domains"


def terms_of(text: str) -> list[str]:
    words = _ASCII_WORD.findall(text.lower()) if text.isascii() else _WORD.findall(fold(text))
    return words + list(map(" ".join, pairwise(words)))


def fit_vocabulary(texts: Sequence[str]) -> tuple[tuple[str, ...], np.ndarray]:
    """The commonest terms of at least two texts, and their idf = 1 + ln((1 + n) / (1 + df))."""
    counts = Counter(chain.from_iterable(set(terms_of(text)) for text in texts))
    shared = [term for term, count in counts.items() if count > 1]
    terms = sorted(sorted(shared, key=lambda term: (-counts[term], term))[:MOST_TERMS])
    frequencies = np.array([counts[term] for term in terms], dtype=np.float64)
    return tuple(terms), 1 + np.log((1 + len(texts)) / (1 + frequencies))


def tf_idf(texts: Iterable[str], positions: Mapping[str, int], idf: np.ndarray) -> Entries:
    """Rows of (1 + ln(count)) * idf, of length 1; all zero where no term is known."""
    found: list[int] = []
    for row, text in enumerate(texts):
        first = row * len(idf)
        found += [first + i for i in map(positions.get, terms_of(text)) if i is not None]
    places, counts = np.unique(np.array(found, np.int64), return_counts=True)
    rows, terms = np.divmod(places, len(idf))
    weights = (1 + np.log(counts)) * idf[terms]
    return Entries(rows, terms, weights / np.sqrt(np.bincount(rows, weights**2))[rows])
