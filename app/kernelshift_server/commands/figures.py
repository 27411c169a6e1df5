"""Measured figures in words. Accuracy is a share, and an error is in the label's own unit."""

from typing import Any

from kernelshift_server.commands.output import amount, counted

NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R^2",
    "bias": "bias",
    "coverage": "coverage",
}
ABOUT_RANGES = "A range in brackets holds the true figure nine times in ten."


def figure(metric: str, value: float) -> str:
    if metric in ("accuracy", "balanced_accuracy", "coverage"):
        return f"{value:.1%}"
    return f"{value:.3f}" if metric in ("roc_auc", "pr_auc", "r2") else amount(value)


def with_range(metric: str, *values: float) -> str:
    """A figure, followed by the two ends of its range if it has one."""
    value, *ends = (figure(metric, each) for each in values)
    return f"{value} ({' to '.join(ends)})" if ends else value


def estimate(found: Any) -> str:
    """Of a reply's `{metric, estimate, low, high}`."""
    return with_range(found.metric, found.estimate, found.low, found.high)


def difference(gain: Any) -> str:
    if gain.metric == "mae":
        return estimate(gain)
    return f"{100 * gain.estimate:+.1f} points ({100 * gain.low:+.1f} to {100 * gain.high:+.1f})"


def judgement(gain: Any, ours: str, theirs: str) -> str:
    """The difference, ours less theirs, and who is better if its range leaves no doubt."""
    is_error = gain.metric == "mae"
    said = f"The difference{' in MAE' if is_error else ''} is {difference(gain)}"
    if gain.low <= 0 <= gain.high:
        return f"{said}, so neither is clearly better."
    return f"{said}, so {ours if (gain.low > 0) != is_error else theirs} is better."


def comparison(version: int | None, compared: Any) -> str:
    """Two versions on the same outcomes."""
    ours, theirs, metric = f"version {version}", f"version {compared.against}", compared.metric
    return (
        f"On the same {counted(compared.rows, 'outcome')}, {ours} has {NAMES[metric]} "
        f"{figure(metric, compared.ours)} and {theirs} has {figure(metric, compared.theirs)}. "
        + judgement(compared.difference, ours, theirs)
    )
