"""A version in words: first what to expect of it, then how it came about."""

import json
from typing import TYPE_CHECKING

from kernelshift_server.commands import output
from kernelshift_server.commands.output import percent, print_table, say

if TYPE_CHECKING:
    from kernelshift_server.client.replies import Version

VERDICT_COLOURS = {"adapted": "green", "unreliable": "yellow"}


def describe_version(version: "Version") -> None:
    report = version.report
    task = ", regression" if version.task == "regression" else ""
    heading = f"{version.ref} ({version.method}{task})"
    if verdict := report.get("verdict"):
        say(f"{heading}, verdict: {verdict}", bold=True, colour=VERDICT_COLOURS.get(verdict))
    else:
        say(heading, bold=True)
    output.say_wrapped(report.get("summary", ""))
    for note in report.get("notes", ()):
        output.say_wrapped(f"Note: {note}")
    if report.get("worth_labelling") and verdict == "unreliable":
        say(f"Labels would help most here: kernelshift models to-label {version.ref}")
    if "production" in version.aliases:
        say(f"It is in production: kernelshift predict {version.model} FILE")
    else:
        say(f"It is not in production. To serve it: kernelshift models promote {version.ref}")


def describe_in_full(version: "Version") -> None:
    describe_version(version)
    facts = {
        "Description": version.description,
        "Tags": ", ".join(f"{name}={value}" for name, value in version.tags.items()),
        "Derived from": version.derived_from and f"{version.model}:{version.derived_from}",
        "Data": ", ".join(f"{use.name} ({use.role}, dataset:{use.id})" for use in version.datasets),
        "Settings": ", ".join(
            f"{name}={json.dumps(value)}"
            for name, value in version.params.items()
            if value is not None
        ),
    }
    say()
    for name, fact in facts.items():
        if fact:
            output.say_wrapped(f"{name}: {fact}")
    if columns := version.report.get("columns"):
        shares = {each["name"]: each["share"] for each in version.report.get("importance", ())}
        columns = sorted(columns, key=lambda column: -shares.get(column["name"], -1))
        rows = [
            (c["name"], c["kind"], percent(shares.get(c["name"])), c["treatment"]) for c in columns
        ]
        say()
        print_table(["column", "kind", "importance", "treatment"], rows)
