"""The report's sentences."""

from kernelshift.auto.policy import MIN_TARGET_ROWS, Decision, Finding

NO_TARGET = "There is no target, so the model is trained on the source alone."
SOURCE_ALONE = "The model is trained on the source alone."
GET_LABELS = "Label 20 or so target rows, and train again with auto."
UNLEARNABLE = (
    "On source rows that it was not trained on, the model is hardly better than chance, or there "
    "are too few rows to show that it is. Do not rely on it. Check the label column, or add "
    "columns or rows that tell the classes apart."
)
CHECK_LABELS = "Do not rely on the model there. Check the labels, or label more rows and use auto."
TRY_AUTO = "The method auto does better on this source."

FINDINGS: dict[Finding, str] = {
    "few_rows": f"The target has under {MIN_TARGET_ROWS} rows, too few to show a shift.",
    "no_shift": "No shift was found in the columns that the model uses, or in the class shares.",
    "little_change": "The target differs from the source, but not so as to call for other labels.",
    "rare_class": "The target differs from the source, but one class is too rare to be followed"
    " there without labels.",
    "rescaled": "The columns have other offsets and scales in the target, and no more than that.",
    "new_shares": "The class shares differ, and no other shift was found.",
    "moved": "The classes have moved, and the target's own structure shows where to.",
    "moved_with_overlap": "The target differs from the source. The classes overlap, so unlabelled"
    " rows cannot show exactly where the boundary belongs.",
    "moved_with_shares": "The classes have moved, and the stated class shares show how far.",
    "labels": "The labelled target rows showed which candidates to trust.",
    "fails_on_labels": "No candidate tells the classes of the labelled target rows apart clearly"
    " better than chance.",
    "unlearnable": UNLEARNABLE,
    "too_far": "The target is far from the source, and nothing in it shows where the classes are.",
    "disagreement": "The classes have moved, and equally plausible ways to adapt disagree.",
}
_ACTIONS: dict[Finding, str] = {
    "new_shares": "The source's model was corrected for the new shares.",
    "rescaled": "The model standardises the columns by the target's own statistics.",
    "moved": "The model was trained on both domains, with target labels voted by the candidates.",
    "moved_with_overlap": "The model takes a short step, sized to cost little if the source's"
    " boundary was right.",
    "moved_with_shares": "The model was trained on both domains, to match those shares.",
    "labels": "The model was trained on both domains, those rows included.",
}
_PARTS = {
    "source_only": "an SVM on the source alone",
    "new_shares": "the source's SVM, corrected for the target's class shares",
    "multi_ftl_svm": "an SVM for each source, coupled to one for the target",
    "with_labels": "the source with the labelled target rows added",
    "self_trained": "then self-trained on the target",
    "raw": "columns as given",
    "standardised": "columns standardised by the source",
    "per_domain": "columns standardised in each domain",
    "root_unit": "square roots in rows of length 1",
    "root_unit_per_domain": "square roots in rows of length 1, standardised in each domain",
    "root_unit_per_domain_unit": "square roots, standardised in each domain, in rows of length 1",
    "unconstrained": "self-trained on the target",
    "reweighted": "means matched allowing for class shares, then by class, then self-trained",
    "marginal": "means matched, then by class, then self-trained",
}


def fails(accuracy: float, rows: int) -> str:
    return (
        f"The model gets {accuracy:.0%} of {rows:,} labelled target rows right, and does not tell "
        f"their classes apart clearly better than chance. {CHECK_LABELS}"
    )


def summary(decision: Decision, changed: float) -> str:
    found = FINDINGS[decision.finding]
    if decision.finding == "unlearnable":
        return found
    if (accuracy := decision.labelled_accuracy) is not None:
        found += f" Each judged without its own label, {accuracy:.0%} of them came out right."
    if decision.finding == "fails_on_labels":
        return f"{found} {CHECK_LABELS}"
    if decision.verdict == "source_only":
        return f"{found} {SOURCE_ALONE}"
    if decision.verdict == "unreliable":
        return f"{found} {SOURCE_ALONE} Do not rely on it for the target. {GET_LABELS}"
    done = f"{_ACTIONS[decision.finding]} This changed {changed:.0%} of the target's predictions."
    if decision.finding == "labels":
        return f"{found} {done}"
    return f"{found} {done} Its accuracy on the target is unknown until some rows are labelled."


def candidate(name: str) -> str:
    words = "; ".join(_PARTS[part] for part in name.split("/"))
    return f"{words[0].upper()}{words[1:]}."
