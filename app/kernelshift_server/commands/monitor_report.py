"""A monitor in words: its state, its alarms, how the model does, and what is being done."""

from typing import TYPE_CHECKING, Any

from kernelshift_server.commands import figures, options, output
from kernelshift_server.commands.output import counted, percent, print_table, say, say_wrapped

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Monitor

STATE_COLOURS = {"ok": "green", "alarm": "red", "blind": "yellow"}
MOST_SHOWN = 5
"""Of alarms, of retrainings and of an alarm's columns."""
FAIR_SHARE = 0.9
"""With outcomes for fewer of the answers, the figure may not stand for all of them."""
CAUSES = {"gaps": "more gaps", "unseen": "unknown values", "stuck": "stuck", "moved": "moved"}


def print_monitors(monitors: list["Monitor"]) -> None:
    rows = [(m.name, _subject(m), m.state, m.seen, "yes" if m.retrain else "no") for m in monitors]
    print_table(["monitor", "watches", "state", "rows seen", "retrains"], rows)


def describe_monitor(monitor: "Monitor") -> None:
    describe_state(monitor)
    if monitor.performance:
        _describe_performance(monitor.performance)
    _describe_retrainings(monitor)
    say()
    _describe_settings(monitor)


def describe_state(monitor: "Monitor") -> None:
    seen = f"It watches {_subject(monitor)}, and has seen {counted(monitor.seen, 'row')}."
    say(f"{monitor.name}: {monitor.state}. {seen}", bold=True, colour=STATE_COLOURS[monitor.state])
    if monitor.problem:
        say_wrapped(monitor.problem)
    if monitor.dropped:
        say(f"Not watched, as they came too fast: {counted(monitor.dropped, 'row')}.")
    _describe_alarms(monitor)


def _subject(monitor: "Monitor") -> str:
    if not monitor.model:
        return f"rows against {options.STORED}{monitor.dataset}"
    is_alias = monitor.version and ":" not in monitor.model
    return f"{monitor.model} (version {monitor.version})" if is_alias else monitor.model


def _latest(what: str, entries: list[Any]) -> list[Any]:
    """Print a section's heading, and return the entries to print under it."""
    if entries:
        say()
        cut = f" ({MOST_SHOWN} of them; --json has more)" if len(entries) > MOST_SHOWN else ""
        say(f"{what}, newest first{cut}", bold=True)
    return entries[::-1][:MOST_SHOWN]


def _describe_alarms(monitor: "Monitor") -> None:
    for alarm in _latest("Alarms" if monitor.state == "alarm" else "Past alarms", monitor.alarms):
        version = f", version {alarm.version}" if alarm.version else ""
        sentences = [_fall(alarm.performance) if alarm.performance else _shift(alarm), alarm.note]
        if alarm.job:
            sentences.append(f"It started the retraining {alarm.job}.")
        say_wrapped(f"{output.local_time(alarm.at)}{version}: {' '.join(filter(None, sentences))}")


def _fall(fall: Any) -> str:
    return (
        f"Performance fell. On {counted(fall.rows, 'outcome')}, {figures.NAMES[fall.metric]} is "
        f"{figures.estimate(fall)}, where {figures.figure(fall.metric, fall.expected)} was "
        "expected."
    )


def _shift(alarm: Any) -> str:
    if not alarm.features:
        return "The rows shifted as a whole; no single column stands out."
    named = ", ".join(f"{c.name!r} ({CAUSES[c.cause]})" for c in alarm.features[:MOST_SHOWN])
    if (more := len(alarm.features) - MOST_SHOWN) > 0:
        named += f" and {more:,} more"
    leaning = {
        True: " The model leans on what shifted.",
        False: " The model makes little use of what shifted.",
        None: "",
    }
    return f"The rows shifted in {named}.{leaning[alarm.matters]}"


def _describe_performance(performance: Any) -> None:
    say()
    if performance.versions:
        _print_versions(performance.versions)
    else:
        say("No answer has been logged yet.")
    for count, remark in (
        (performance.waiting, "Outcomes that match no logged answer"),
        (performance.skipped, "Answers that came too fast to be logged"),
        (performance.unidentified, "Answers not logged, for lack of an identifier"),
    ):
        if count:
            say(f"{remark}: {count:,}.")
    if not performance.is_current:
        say("The newest outcomes are still being joined to their answers.")


def _print_versions(versions: list[Any]) -> None:
    def row(each: Any) -> tuple[object, ...]:
        measured = None if each.estimate is None else figures.estimate(each)
        expected = each.unlabelled and figures.figure(each.metric, each.unlabelled.estimate)
        outcomes = f"{each.rows} ({percent(each.share)})"
        return each.version or "yours", each.answers, outcomes, measured, expected

    measured = f"measured {figures.NAMES[versions[-1].metric]}"
    header = ["version", "answers", "with an outcome", measured, "expected of the rest"]
    print_table(header, map(row, versions))
    if any(each.rows for each in versions):
        say(figures.ABOUT_RANGES)
    if any(each.unlabelled for each in versions):
        say("What is expected is the model's own estimate, which a shift can make wrong.")
    if any(0 < each.share < FAIR_SHARE for each in versions):
        say_wrapped(
            "Only some answers have an outcome. If those are not typical, as when only flagged "
            "rows are checked, the measured figure is biased."
        )
    for each in versions:
        if each.comparison:
            say_wrapped(figures.comparison(each.version, each.comparison))


def _describe_retrainings(monitor: "Monitor") -> None:
    model = options.model_of(monitor.model or "")
    for each in _latest("Retrainings", monitor.retrainings):
        if each.version is None:
            say_wrapped(f"Job {each.job}: {each.state or 'expired'}. {each.error or ''}")
            continue
        ref = f"{model}:{each.version}"
        verdict = f", verdict: {each.verdict}" if each.verdict else ""
        compared = "No outcomes were held out to compare it on."
        if each.comparison:
            compared = figures.comparison(each.version, each.comparison)
        say_wrapped(f"Job {each.job} made {ref}{verdict}. {compared}")
        if each is monitor.retrainings[-1] and each.version > (monitor.version or 0):
            say(f"To serve it: kernelshift models promote {ref}")
    if monitor.collected is not None:
        say()
        say(f"Collected for retraining: {monitor.collected:,} of {monitor.retrain_rows:,} rows.")


def _describe_settings(monitor: "Monitor") -> None:
    sentences = [
        f"It compares {monitor.window:,} rows at a time, with a false alarm about once in "
        f"{monitor.expected_run_length:,} rows.",
        f"It ignores {', '.join(map(repr, monitor.ignore))}." if monitor.ignore else "",
        f"It logs answers by {monitor.identifier!r}." if monitor.identifier else "It keeps no log.",
        "It retrains after an alarm." if monitor.retrain else "It does not retrain.",
    ]
    say_wrapped(" ".join(filter(None, sentences)))
