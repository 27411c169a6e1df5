"""Whether text columns are also read by their meaning, and how much that counts beside words."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import rankdata

from kernelshift import progress
from kernelshift.arrays import sample_indices
from kernelshift.auto.views import SMALLEST
from kernelshift.errors import InvalidInput
from kernelshift.fingerprint import fingerprints
from kernelshift.kernels import SquaredDistance
from kernelshift.learners.data import numbered
from kernelshift.learners.least_squares import damped_factor, held_out_misses
from kernelshift.parallel import map_threads
from kernelshift.params import TextMode
from kernelshift.report import Report
from kernelshift.tables import Column, Encoder, Table
from kernelshift.tables.codings.category import strings_of
from kernelshift.tables.codings.meaning import Meaning
from kernelshift.tables.codings.text import Text
from kernelshift.tables.columns import listed
from kernelshift.tables.sentences.finding import Finder
from kernelshift.tables.sentences.runtime import STAGE, NoSentenceModel
from kernelshift.tables.task import Task

MAX_TEXTS = 100_000
"""Of all text columns and both domains. Each takes milliseconds to embed, and 5 kB as features."""
WEIGHTS = (1.0, 0.5, 0.25)
"""At weight 1 a column's vectors spread as far as its words do, or as one standardised number."""
SOLVED = 0.05
"""A weight that leaves only this share of the labels' variance cannot be improved on."""
TRIAL_ROWS = 1000
PENALTIES = (0.03, 0.1, 0.3, 1.0, 3.0)


def with_meaning(
    encoder: Encoder,
    mode: TextMode,
    find: Finder,
    source: Table,
    targets: Sequence[Table],
    y: np.ndarray,
    task: Task,
) -> tuple[Encoder, Report]:
    """The encoder with `Meaning` in place of each `Text`, if `mode` and the rows allow it."""
    pairs = zip(encoder.columns, encoder.codings, strict=True)
    words = {column: coding for column, coding in pairs if isinstance(coding, Text)}
    if not words:
        return encoder, {"notes": []}
    by_words: Report = {"text": {"reading": "words"}, "notes": []}
    if mode == "words":
        return encoder, by_words
    texts = {column: _texts(source, column) for column in words}
    others = [text for table in targets for column in words for text in _texts(table, column)]
    every = [text for part in (*texts.values(), others) for text in part if text]
    try:
        if len(every) > MAX_TEXTS:
            raise NoSentenceModel(
                f"There are {len(every):,} texts, and meaning is read of at most {MAX_TEXTS:,}. "
                "Train on fewer rows, or leave a text column out."
            )
        progress.report("loading the sentence model", 0)
        name, weights = find()
        with progress.part(0, 1, STAGE):
            weights.embed(list(set(every)))
    except NoSentenceModel as error:
        if mode == "meaning":
            raise InvalidInput(f"{error} Or set `text` to `words`.") from error
        return encoder, by_words | {"notes": [f"Text is read by its words alone. {error}"]}

    codings = {}
    for column, own in texts.items():
        vectors = weights.embed(sorted(set(own) - {""})).astype(np.float64)
        # Texts that the model cannot tell apart must not have their rounding magnified.
        spread = max(float(np.sqrt(vectors.var(axis=0).sum())), 0.1)
        codings[column] = Meaning(words[column], name, weights, vectors.mean(axis=0), 1 / spread)
    chosen = _chosen_weights(encoder, codings, source, y, task)
    codings = {c: replace(each, scale=each.scale * chosen[c.name]) for c, each in codings.items()}
    report: Report = {
        "text": {"reading": "meaning", "model": name, "sha256": weights.sha256, "weights": chosen},
        "notes": [],
    }
    if idle := [column for column, weight in chosen.items() if weight == WEIGHTS[-1]]:
        report["notes"].append(
            f"The sentence model adds little to the words of {listed(idle)} on the source, so it "
            "counts little there. It may not know the language. `text=words` predicts faster."
        )
    joined = tuple(map(codings.get, encoder.columns, encoder.codings))
    return replace(encoder, codings=joined), report


def _texts(table: Table, column: Column) -> list[str]:
    strings, positions = strings_of(table.cells(column.name), column)
    return [strings[position] for position in positions]


def _chosen_weights(
    encoder: Encoder,
    codings: dict[Column, Meaning],
    source: Table,
    y: np.ndarray,
    task: Task,
) -> dict[str, float]:
    """For each column in turn, the largest weight within a standard error of the best one.

    Meaning travels between domains better than words do, so it has the benefit of the doubt.
    """
    rows = source.content_order()[sample_indices(len(y), TRIAL_ROWS, np.random.default_rng(0))]
    X = encoder.transform(source.take(rows))
    distinct = np.unique(fingerprints(X), return_index=True)[1]  # A copy would give its row away.
    X, rows = X[distinct], rows[distinct]
    if task == "regression":
        Y = np.nan_to_num(rankdata(y[rows], nan_policy="omit"), nan=len(rows) / 2)[:, None]
    else:
        classes, numbers = numbered(y[rows])
        Y = np.eye(len(classes))[numbers]
    sample, distances, chosen = source.take(rows), SquaredDistance().matrix(X), {}
    for column, coding in codings.items():
        own = SquaredDistance().matrix(coding.vectors(_texts(sample, column)))
        trials = [distances + weight**2 * own for weight in WEIGHTS]
        errors = np.array(map_threads(lambda trial: _held_out_errors(trial, Y), trials))
        excess = errors - errors[errors.mean(axis=1).argmin()]
        is_near = excess.mean(axis=1) <= excess.std(axis=1) / np.sqrt(len(Y))
        first = int(np.argmax(is_near | (errors.mean(axis=1) <= SOLVED * Y.var(axis=0).sum())))
        chosen[column.name], distances = WEIGHTS[first], trials[first]
    return chosen


def _held_out_errors(distances: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Each row's squared leave-one-out error in RBF ridge regression, under the best penalty."""
    K = np.exp(-0.5 * distances / (distances.mean() or 1), dtype=np.float32).clip(SMALLEST)
    Y = (Y - Y.mean(axis=0)).astype(np.float32)

    def errors(penalty: float) -> np.ndarray:
        return np.square(held_out_misses(damped_factor(K, penalty, 1), Y)).sum(axis=1)

    return min(map_threads(errors, PENALTIES), key=np.sum)
