// How a version is named and judged, wherever it appears.

import { path } from "../api.js";
import { badge, finding, notes } from "../ui.js";

const VERDICTS = {
  adapted: { tone: "good", word: "adapted", title: "Adapted to the target" },
  source_only: { tone: "info", word: "source only", title: "Trained on the source alone" },
  unreliable: { tone: "warn", word: "unreliable", title: "Unreliable on the target" },
};

const known = (report) => Object.hasOwn(VERDICTS, report.verdict) && VERDICTS[report.verdict];

export const refOf = ({ model, version }) => `${model}:${version}`;
export const versionLink = ({ model, version }, tab = "report") =>
  path`#/models/${model}/${version}/${tab}`;
export const aliasBadge = (alias, text = alias) => badge(text, alias === "production" && "info");
export const verdictBadge = ({ report }) =>
  known(report) ? badge(known(report).word, known(report).tone) : null;

export function verdictOf({ report }) {
  const { tone, title } = known(report) || { tone: "info", title: "Trained" };
  return [finding(tone, title, report.summary), notes(report.notes)];
}
