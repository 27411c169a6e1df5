"""Free text as TF-IDF of words and word pairs.

Stored models depend on exactly these terms: a change needs a new coding, beside this one.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, pairwise

import numpy as np

from kernelshift.tables.cells import fold
from kernelshift.tables.parts import Entries

MOST_TERMS = 50_000

# Chinese, Japanese and Thai have no spaces, so each character is a word. The Indic blocks are
# named because \w lacks their vowel signs.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}\U0001f300-\U0001faff]|(?:[^\W{_UNSPACED}]|[\u0900-\u0dff])+")
_ASCII_WORD = re.compile(r"\w+", re.ASCII)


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
