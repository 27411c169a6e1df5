// Another threshold or new class shares, as a new version without training.

import * as api from "../api.js";
import { path } from "../api.js";
import { bound, field, select, submit } from "../controls.js";
import { h } from "../dom.js";
import { action, part } from "../state.js";
import { card, link, problem, row } from "../ui.js";
import { decisionOf } from "./report.js";
import { refOf, versionLink } from "./verdict.js";

const RULES = [
  ["threshold", "Its probability is at least"],
  ["target_recall", "Needed to find this share of it"],
];

export const decisionView = (version) => [
  h(
    "p",
    "This version answers with: ",
    h("strong", decisionOf(version)),
    ". A change makes a new version, which is not served until you promote it. ",
    link(versionLink(version, "versions"), "Measure accuracy"),
    " to see what each threshold would give.",
  ),
  h("div.grid", version.classes.length === 2 && threshold(version), shares(version)),
];

const percentInput = (attributes) =>
  h("input", { type: "number", min: 0, max: 100, step: "any", required: true, ...attributes });

function threshold(version) {
  const { classes, rule } = version;
  const state = part(["threshold"], () => ({
    positive: classes[0] === rule?.positive ? 0 : 1,
    rule: "threshold",
    percent: "",
  }));
  const change = { positive: classes[state.positive], [state.rule]: state.percent / 100 };
  return card(
    "Another threshold",
    "A lower one finds more rows of a class, and raises more false alarms.",
    deriving(version, change, "Use this threshold", [
      field(
        "Answer",
        select(
          classes.map((name, i) => [i, String(name)]),
          bound(state, "positive"),
        ),
      ),
      field("When", select(RULES, bound(state, "rule"))),
      field("Per cent", percentInput({ min: 0.001, max: 99.999, ...bound(state, "percent") })),
    ]),
  );
}

function shares(version) {
  const typed = part(["shares"], () => version.classes.map(() => ""));
  const given = Object.fromEntries(version.classes.map((name, i) => [name, typed[i] / 100]));
  return card(
    "New class shares",
    "The per cent of rows that you expect in each class from now on.",
    deriving(
      version,
      { target_proportions: given },
      "Use these shares",
      version.classes.map((name, i) => field(String(name), percentInput(bound(typed, i)))),
    ),
  );
}

function deriving(version, change, text, fields) {
  const derive = action(["derive", change]);
  const onsubmit = derive.does(async () => {
    location.hash = versionLink(await api.post(path`models/${refOf(version)}/derive`, change));
  });
  return h(
    "form.stack",
    { onsubmit },
    h("div.grid.small.inputs", fields),
    row(submit(text, derive.isBusy)),
    problem(derive.error),
  );
}
