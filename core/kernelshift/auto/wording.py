"""The report's sentences."""

from kernelshift.auto.goal import RARE_SHARE, Goal
from kernelshift.auto.policy import MIN_TARGET_ROWS, Decision, Finding
from kernelshift.report import MOST_NAMED, Report
from kernelshift.tables.columns import counted, listed

NO_TARGET = "There is no target, so the model is trained on the source alone."
SOURCE_ALONE = "The model is trained on the source alone."
GET_LABELS = "Label 20 or so target rows, and train again with auto."
UNLEARNABLE = (
    "On source rows that it was not trained on, the model is hardly better than chance, or there "
    "are too few rows to show that it is. Do not rely on it. Check the label column, or add "
    "columns or rows that tell the classes apart."
)
CHECK_LABELS = "Do not rely on the model there. Check the labels, or label more rows and use auto."
SWITCHED = (
    f"One class is under {RARE_SHARE:.0%} of the source, so the model aims at balanced accuracy: "
    "it finds more of that class, for more false alarms. For the fewest errors, set metric to "
    "accuracy."
)
TRY_AUTO = "The method auto does better on this source."

FINDINGS: dict[Finding, str] = {
    "few_rows": f"The target has under {MIN_TARGET_ROWS} rows, too few to show a shift.",
    "no_shift": "No shift was found in the columns that the model uses, or in the class shares.",
    "no_clear_gain": "The target differs from the source, but its unlabelled rows do not show that"
    " adapting would help.",
    "rescaled": "The columns have other offsets and scales in the target, and no more than that.",
    "strayed": "The target differs from the source, mainly in a few columns.",
    "new_shares": "The class shares differ, and no other shift was found.",
    "moved": "The classes have moved, and the target's own structure shows where to.",
    "moved_with_shares": "The classes have moved, and the stated class shares show how far.",
    "labels": "Some target rows have labels.",
    "fails_on_labels": "No model that was tried tells the classes of the labelled target rows apart"
    " clearly better than chance.",
    "unlearnable": UNLEARNABLE,
    "too_far": "The target is far from the source, and nothing in it shows where the classes are.",
    "disagreement": "The classes have moved, and equally plausible ways to follow them disagree.",
}
_ACTIONS: dict[Finding, str] = {
    "new_shares": "The source's model was corrected for the new shares.",
    "rescaled": "The model standardises the columns by the target's own statistics.",
    "moved": "The model was trained on both domains, with the target's labels inferred from it.",
    "moved_with_shares": "The source's model was corrected to match those shares.",
    "labels": "The model learned from the source and from those rows.",
}
_PARTS = {
    "source_only": "the model of the source alone",
    "new_shares": "the source's model, corrected for the target's class shares",
    "multi_ftl_svm": "an SVM for each source, coupled to one for the target",
    "with_labels": "the source with the labelled target rows added",
    "corrected": "corrected by its errors on the labelled target rows",
    "without_strayed": "the source's model without the columns that left its range",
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


def summary(decision: Decision, said: Report) -> str:
    found = FINDINGS[decision.finding]
    if decision.finding == "unlearnable":
        return found
    if decision.finding == "fails_on_labels":
        return f"{found} {CHECK_LABELS}"
    done = _ACTIONS.get(decision.finding, SOURCE_ALONE)
    if "without_strayed" in decision.weights and decision.followed:
        names = listed(said["strayed_columns"], MOST_NAMED)
        done = f"The model does without {names}, whose values there the source hardly has."
    if decision.verdict == "source_only":
        return f"{found} {done}"
    if decision.verdict == "unreliable":
        return f"{found} {done} Do not rely on it for the target. {GET_LABELS}"
    return f"{found} {done} This changed {said['changed']:.0%} of the target's predictions."


def outlook(said: Report, goal: Goal) -> list[str]:
    """Sentences on the accuracy to expect, and on a metric that the user did not choose."""
    words, source_only = [], said["source_only"]
    if "labelled_target_accuracy" in said:
        rows = counted(said["sample"]["labelled_target_rows"], "labelled target row")
        words.append(
            f"On {rows}, held back in turn, it got {said['labelled_target_accuracy']:.0%} right, "
            f"and the model of the source alone {source_only['labelled_target_accuracy']:.0%}."
        )
    if said["verdict"] != "unreliable" and (expected := said.get("expected")):
        words.append(
            f"Expect about {expected['estimate']:.0%} of its answers on the target to be right, "
            f"most likely between {expected['low']:.0%} and {expected['high']:.0%}."
        )
    elif said["verdict"] != "unreliable":
        metric = "balanced accuracy" if goal.is_switched else "accuracy"
        figure = source_only[f"source_{metric.replace(' ', '_')}"]
        words.append(f"On source rows that it had not seen, its {metric} was {figure:.0%}.")
    return [*words, SWITCHED] if goal.is_switched else words


def candidate(name: str) -> str:
    parts = (_PARTS.get(part, f"{part.replace('_', ' ')} alone") for part in name.split("/"))
    words = "; ".join(parts)
    return f"{words[0].upper()}{words[1:]}."


_OF_VALUES: dict[str, str] = {
    **{name: FINDINGS[name] for name in ("few_rows", "labels")},
    "no_shift": "No shift was found in the columns that the model uses.",
    "no_clear_gain": "The target differs from the source, so the intervals are wider there.",
    "checked_by_labels": "The target's labels check the model and set its intervals.",
    "too_far": "The target is far from the source, so the values there are extrapolated.",
    "disagreement": "The model differs widely from a source-only one, and only labels can show "
    "which is right.",
    "fails_on_labels": "On the labelled target rows, the model is not clearly better than a "
    "constant.",
    "unlearnable": UNLEARNABLE.replace("tell the classes apart", "bear on it"),
}


def is_of_target_alone(said: Report) -> bool:
    """Whether a regression has set the source aside, and learned from the target's labels."""
    return any(each["name"] == "target" and each["chosen"] for each in said.get("candidates", ()))


def of_values(said: Report) -> str:
    """The summary of a regression."""
    finding, source_only = said.get("finding", ""), said["source_only"]
    words = [_OF_VALUES.get(finding, NO_TARGET)]
    if "correction" in said:
        words.append(_ACTIONS["labels"])
    elif is_of_target_alone(said):
        words.append("The source misleads there, so the model learned from those rows alone.")
    elif said["verdict"] == "source_only" and finding:
        words.append(SOURCE_ALONE)
    if "labelled_target_mae" in said:
        own, before = (amount(each["labelled_target_mae"]) for each in (said, source_only))
        words.append(
            f"On labelled target rows that it had not seen, it was off by {own} on average"
            + ("." if own == before else f", and a model of the source alone by {before}.")
        )
    if finding == "fails_on_labels":
        words.append(CHECK_LABELS)
    elif said["verdict"] == "unreliable":
        words += [] if finding == "unlearnable" else ["Do not rely on it there.", GET_LABELS]
    elif expected := said.get("expected"):
        estimate, low, high = (amount(expected[name]) for name in ("estimate", "low", "high"))
        words.append(
            f"Expect its values on the target to be off by about {estimate} on average, most "
            f"likely between {low} and {high}."
        )
    else:
        mae = amount(source_only["source_mae"])
        words.append(f"On source rows that it had not seen, it was off by {mae} on average.")
    return " ".join(words)


def amount(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.3g}"
