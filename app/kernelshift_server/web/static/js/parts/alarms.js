// A monitor's alarms, and what became of the retrainings.

import * as api from "../api.js";
import { path } from "../api.js";
import { button } from "../controls.js";
import { h } from "../dom.js";
import {
  counted,
  figureOf,
  metricName,
  rangeOf,
  sentence,
  some,
  whichIsBetter,
} from "../format.js";
import { inPlainWords } from "../messages.js";
import { action, answer } from "../state.js";
import { badge, card, finding, link, problem, row, table, when } from "../ui.js";
import { jobLink } from "./progress.js";
import { promotion } from "./promotion.js";
import { verdictBadge, versionLink } from "./verdict.js";

const REFRESH_MILLISECONDS = 2000;
const FIRST_ALARMS = 10;
const CAUSES = {
  gaps: " (values are missing)",
  unseen: " (values that the reference lacks)",
  stuck: " (stuck at one value)",
  moved: "",
};
const WITHOUT_CANDIDATE = {
  queued: "Waiting for its turn",
  running: "Training",
  failed: "Failed",
  cancelled: "Cancelled",
};

export const modelOf = (monitor) => monitor.model?.split(/[:@]/)[0];

export const alarmFinding = (alarm) =>
  finding(
    "bad",
    alarm.kind === "shift" ? "The data has shifted" : "The model does worse",
    cause(alarm),
  );

function cause({ performance: fall, features, matters }) {
  if (fall) {
    const figure = figureOf(fall.metric);
    return `${sentence(metricName(fall.metric))} is ${figure(fall.estimate)} (${rangeOf(fall)}) on ${counted(fall.rows, "outcome")}, where ${figure(fall.expected)} was expected.`;
  }
  if (!features.length) return "No single column stands out.";
  const columns = some(features.map(({ name, cause }) => `“${name}”${CAUSES[cause]}`));
  const weight =
    matters == null
      ? ""
      : matters
        ? " The model leans on what shifted."
        : " The model hardly uses what shifted.";
  return `Most of all in ${columns}.${weight}`;
}

export function alarmsCard(monitor) {
  const line = (alarm) => ({
    key: alarm.id,
    cells: [
      when(alarm.at),
      badge(alarm.kind),
      h("span.prose", cause(alarm)),
      h("span.prose", sequel(monitor, alarm)),
      alarm.seen,
    ],
  });
  const rows = monitor.alarms.toReversed().map(line);
  const header = ["When", "Kind", "What happened", "Retraining", "At row"];
  return (
    rows.length > 0 && card("Alarms", null, table("Alarms", header, rows, { first: FIRST_ALARMS }))
  );
}

function sequel(monitor, alarm) {
  if (alarm.retraining) return outcome(monitor, alarm.retraining);
  if (alarm.note) return inPlainWords(alarm.note);
  const isAwaited = monitor.retrain && monitor.state === "alarm" && alarm === monitor.alarms.at(-1);
  if (!isAwaited) return "None";
  return alarm.kind === "shift"
    ? "Collecting rows"
    : `Waiting for ${counted(monitor.retrain_rows, "outcome")}`;
}

function outcome(monitor, { job, state, error, version }) {
  if (version) {
    const href = versionLink({ model: modelOf(monitor), version }, "versions");
    return [link(href, `Version ${version}`), ` ${standing(monitor, version)}`];
  }
  if (!WITHOUT_CANDIDATE[state]) return "Ended without a candidate";
  return [link(jobLink(job), WITHOUT_CANDIDATE[state]), error && `: ${inPlainWords(error)}`];
}

const AWAITING = "awaits your decision";

function standing(monitor, version) {
  const name = modelOf(monitor);
  // The question has the latest candidate in it, so that aliases from before it are never shown.
  const query = { search: name, limit: 1000 };
  const question = ["aliases", name, monitor.retrainings.at(-1)?.version];
  const options = { isLive: true, every: () => REFRESH_MILLISECONDS };
  const models = answer(question, () => api.get("models", query), options).value?.items;
  const aliases = models?.find((model) => model.name === name)?.aliases;
  if (!aliases) return "";
  if (aliases.production === version) return "is in production";
  return aliases.candidate === version ? AWAITING : "is not in use";
}

/** The latest retraining, and the decision on its candidate. */
export function candidateCard(monitor) {
  const retraining = monitor.retrainings.at(-1);
  if (!retraining) return null;
  const { job, version, verdict, comparison } = retraining;
  const model = modelOf(monitor);
  const { promote, outcome: promoted } = promotion(model, job);
  const rejecting = action(["reject", job]);
  const reject = rejecting.does(() => api.remove(path`models/${model}/aliases/candidate`));
  return card(
    "Latest retraining",
    null,
    row(h("p", outcome(monitor, retraining)), verdictBadge({ report: { verdict } })),
    version &&
      h(
        "p",
        comparison
          ? compared(version, comparison)
          : "No outcomes were there to compare it on. Measure it on labelled rows before you promote it.",
      ),
    version &&
      standing(monitor, version) === AWAITING &&
      row(
        button(`Promote version ${version}`, promote(version), { kind: "primary" }),
        h("a.button", { href: versionLink({ model, version }, "versions") }, "Compare"),
        button("Reject", reject),
      ),
    promoted,
    problem(rejecting.error),
  );
}

export function compared(version, { against, rows, metric, ours, theirs, difference }) {
  const figure = figureOf(metric);
  const verdict = whichIsBetter(difference, `Version ${version}`, `Version ${against}`);
  return `On the same ${counted(rows, "outcome")}, version ${version} has ${figure(ours)} and version ${against} has ${figure(theirs)}. ${verdict}`;
}
