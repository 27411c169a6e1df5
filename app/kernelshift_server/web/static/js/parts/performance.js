// How a monitor's model does on the outcomes that have come in.

import { legend } from "../charts/frame.js";
import { ranges } from "../charts/ranges.js";
import { h } from "../dom.js";
import { count, counted, figureOf, metricName, percent, sentence } from "../format.js";
import { busy, card, notes, table } from "../ui.js";
import { compared } from "./alarms.js";
import { withRange } from "./evaluation.js";

const TONES = ["info", "target", "good", "neutral"];
const MAX_POINTS = 60;
const CAVEATS = {
  waiting: "Outcomes that match no answer yet",
  skipped: "Answers that came too fast to be logged",
  unidentified: "Answers that were not logged, for lack of an identifier",
};

const titleOf = (version) => (version == null ? "Your model" : `Version ${version}`);

export function performanceCard({ performance }) {
  const { versions, history } = performance;
  const caveats = Object.entries(CAVEATS).filter(([name]) => performance[name]);
  return card(
    "Performance",
    "Measured on the answers that have an outcome. If few have one, the figure may be biased.",
    versions.length ? byVersion(versions) : h("p.muted", "No answer has been logged yet."),
    versions
      .filter((each) => each.comparison)
      .map((each) => h("p", compared(each.version, each.comparison))),
    history.length > 1 && overTime(history.slice(-MAX_POINTS)),
    notes(caveats.map(([name, what]) => `${what}: ${count(performance[name])}.`)),
    !performance.is_current &&
      versions.length > 0 &&
      busy("Joining the latest answers and outcomes…"),
  );
}

function byVersion(versions) {
  const line = (each) => [
    titleOf(each.version),
    each.estimate == null ? null : withRange(each),
    `${count(each.rows)} of ${count(each.answers)} (${percent(each.share)})`,
    each.unlabelled &&
      `${figureOf(each.metric)(each.unlabelled.estimate)} on ${counted(each.unlabelled.rows, "answer")}`,
  ];
  const header = [
    "Version",
    sentence(metricName(versions[0].metric)),
    "Answers with an outcome",
    "Its own estimate for the rest",
  ];
  return table("Performance", header, versions.toReversed().map(line));
}

function overTime(history) {
  const versions = [...new Set(history.map(({ version }) => version))];
  const toneOf = (version) => TONES[versions.indexOf(version) % TONES.length];
  const isOneDay = new Date(history.at(-1).at) - new Date(history[0].at) < 86_400_000;
  const style = isOneDay ? { timeStyle: "short" } : { dateStyle: "medium" };
  const points = history.map((each) => ({
    ...each,
    name: new Date(each.at).toLocaleString([], style),
    tone: toneOf(each.version),
  }));
  return [
    legend(versions.map((version) => [toneOf(version), titleOf(version)])),
    ranges("Measured performance over time", points),
  ];
}
