"""MultiFTLSVM (Gao et al., 2021): an SVM for each source, coupled to the target's."""

from dataclasses import asdict

import numpy as np

from kernelshift import progress
from kernelshift.errors import InvalidInput
from kernelshift.learners import Fit
from kernelshift.learners.data import UNLABELLED, TrainingData
from kernelshift.methods.multi_source.search import MIN_LABELLED_ROWS, search, steps_to_try
from kernelshift.methods.multi_source.transfer import CoupledSVM, Transfer
from kernelshift.params import MultiSourceParams
from kernelshift.report import Report


def fit_multi_ftl(data: TrainingData, params: MultiSourceParams, rng: np.random.Generator) -> Fit:
    svm, report = fit_multi_source(data, params, rng)
    svm.transfer.release()
    shown = {
        "kernel_": svm.transfer.kernel,
        "domains_": data.domain_names,
        "relevance_": svm.relevance,
    }
    return Fit(svm.scorer(), data.head(), svm.held_out, report, shown)


def fit_multi_source(
    data: TrainingData, params: MultiSourceParams, rng: np.random.Generator
) -> tuple[CoupledSVM, Report]:
    """The fit and its report."""
    labels = data.y_target[data.y_target != UNLABELLED]
    _check_labels(labels, params)
    steps = steps_to_try(params, labels, len(data.y))
    prepared = 0.3 if steps else 1.0
    with progress.part(0, prepared):
        transfer = Transfer(data, params, rng, many_fits=bool(steps))
        progress.report("training", 0.7)
        svm = transfer.fit(transfer.first_setting(params))
    report: Report = {"kernel": asdict(transfer.kernel)}
    if steps:
        with progress.part(prepared, 1):
            svm, report["search"] = search(svm, steps)
    sources = svm.describe_sources(data.domain_names)
    return svm, report | {
        "setting": svm.setting._asdict(),
        "sources": sources,
        "rows_kept": sum(source["rows_kept"] for source in sources),
        "effective_rows": sum(source["effective_rows"] for source in sources),
        "compressed": transfer.handover is not None,
    }


def _check_labels(labels: np.ndarray, params: MultiSourceParams) -> None:
    n_classes = len(np.unique(labels))
    if params.coupling == 0 and n_classes < 2:
        raise InvalidInput(
            "With coupling 0 the target learns from its own labels alone, and has fewer than two"
            " classes labelled. Label more target rows, or raise coupling."
        )
    if params.search and (len(labels) < MIN_LABELLED_ROWS or n_classes < 2):
        raise InvalidInput(
            f"search needs at least {MIN_LABELLED_ROWS} labelled target rows, of two classes or"
            f" more; there are {len(labels)}, of {n_classes}. Label more, or turn search off."
        )
