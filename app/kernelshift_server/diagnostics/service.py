"""Shift tests and MMD matrices, the same in a request as in a job."""

from collections.abc import Sequence

import numpy as np

from kernelshift import progress
from kernelshift.arrays import sample_indices
from kernelshift.evaluate.impact import ModelImpact, model_impact
from kernelshift.model import Model
from kernelshift.shift import pairwise, pictures
from kernelshift.shift.samples import Samples
from kernelshift.shift.two_sample import Comparison, ExtremeRow
from kernelshift.tables import Encoded, Table
from kernelshift_server.diagnostics.cost import rows_to_read
from kernelshift_server.diagnostics.schemas import (
    ExtremeRowRead,
    MatrixRead,
    MatrixRequest,
    MMDRead,
    MMDRequest,
    Sample,
)
from kernelshift_server.diagnostics.sources import Loaded, ModelLoader, Source, load_sources
from kernelshift_server.platform.storage import Storage

MAX_EMBEDDED_ROWS = 500
"""The impact on a model with a sentence model is judged by so many rows."""


def run_test(
    request: MMDRequest, sources: Sequence[Source], storage: Storage, load_model: ModelLoader
) -> MMDRead:
    progress.report("loading", 0.0)
    encoder, (X, Y), (a, b) = load_sources(
        sources,
        storage,
        load_model,
        at_most=rows_to_read(sources),
        ignore=request.ignore,
        seed=request.seed,
    )
    samples = Samples(X, Y, encoder)
    # Histograms need the columns' ranking, whether or not the reply lists it.
    options = request.model_copy(update={"features": request.features or request.histograms > 0})
    comparison = Comparison(samples, options, request.seed)
    result = comparison.result()

    progress.report("explaining", 0.9)
    reply = MMDRead(
        **vars(result)
        | {
            "features": result.features if request.features else [],
            "impact": _impact(request, a, b, result.shifted),
            "over_represented": _described(result.over_represented, b),
            "under_represented": _described(result.under_represented, a),
        }
    )
    if request.projection:
        reply.projection = pictures.projection(comparison.kernels, comparison.in_x)
    if request.histograms:
        names = [column.name for column in result.features[: request.histograms]]
        reply.histograms = pictures.histograms(samples, names)
    return reply


def _impact(request: MMDRequest, a: Loaded, b: Loaded, shifted: bool) -> ModelImpact | None:
    for own, other, sample, theirs in ((a, b, request.a, request.b), (b, a, request.b, request.a)):
        # The scores of a model's source rows say nothing of a shift: it was trained on them.
        is_source = other.model and (theirs.domain or other.model.reference.domain) == "source"
        if own.model and not is_source and (rows := _scorable(own.model, other, theirs)):
            return model_impact(
                own.model,
                sample.domain,
                rows,
                shifted=shifted,
                alpha=request.alpha,
                seed=request.seed,
            )
    return None


def _scorable(model: Model, loaded: Loaded, sample: Sample) -> Encoded | None:
    """The sample's rows as the model's scorer takes them. Another version's texts are not kept."""
    if not model.encoder.meaning:
        return loaded.rows
    if loaded.raw is None:
        return model.reference.rows(sample.domain) if loaded.model is model else None
    rows = sample_indices(len(loaded.raw), MAX_EMBEDDED_ROWS, np.random.default_rng(0))
    with progress.part(0.9, 1):
        if isinstance(loaded.raw, Table):
            return model.encoder.encode(loaded.raw.take(rows))
        return model.encoder.encode([loaded.raw[row] for row in rows])


def _described(extremes: list[ExtremeRow], sample: Loaded) -> list[ExtremeRowRead] | None:
    if not extremes:
        return None
    rows = [extreme.row for extreme in extremes]
    records: Sequence[dict | None] = [None] * len(rows)
    if isinstance(sample.raw, Table):
        records = sample.raw.take(rows).records(len(rows))
    elif sample.raw is not None:
        records = [_named(sample.raw[row]) for row in rows]
    if sample.positions is not None:
        rows = sample.positions[rows].tolist()
    return [
        ExtremeRowRead(row=row, witness=extreme.witness, values=record)
        for row, extreme, record in zip(rows, extremes, records, strict=True)
    ]


def _named(row: object) -> dict:
    if isinstance(row, dict):
        return row
    return {f"x{i}": value for i, value in enumerate(row if isinstance(row, list) else [row])}


def run_matrix(
    request: MatrixRequest, sources: Sequence[Source], storage: Storage, load_model: ModelLoader
) -> MatrixRead:
    progress.report("loading", 0.0)
    encoder, matrices, _ = load_sources(
        sources,
        storage,
        load_model,
        at_most=pairwise.MAX_ROWS,
        ignore=request.ignore,
        seed=request.seed,
    )
    return MatrixRead(
        names=[source.name for source in sources],
        mmd2=pairwise.encoded_mmd_matrix(encoder, matrices, request.seed).tolist(),
        rows_used=[min(X.shape[0], pairwise.MAX_ROWS) for X in matrices],
    )
