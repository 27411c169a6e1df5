// What more labels did for a model: the version from before them beside the one after. The
// new version's summary states the gain on the labelled rows.

import { ranges } from "../charts/ranges.js";
import { button } from "../controls.js";
import { h } from "../dom.js";
import { gapOf, metricName } from "../format.js";
import { row, table } from "../ui.js";
import { withRange } from "./evaluation.js";
import { promotion } from "./promotion.js";
import { verdictOf, versionLink } from "./verdict.js";

export function gainView(before, after) {
  const { promote, outcome } = promotion(after.model);
  const pair = [before, after]
    .filter(({ report }) => report.expected)
    .map(({ version, report }) => ({
      ...report.expected,
      name: `Version ${version}`,
      tone: version === after.version ? "info" : "neutral",
    }));
  return [
    verdictOf(after),
    pair.length > 0 && expectations(pair),
    row(
      !after.aliases.includes("production") &&
        button(`Promote version ${after.version}`, promote(after.version), { kind: "primary" }),
      h("a.button", { href: versionLink(after) }, "Read the report"),
      h("a.button", { href: versionLink(after, "label") }, "Label more rows"),
    ),
    outcome,
  ];
}

function expectations(pair) {
  const title = `Expected ${metricName(pair[0].metric)}`;
  const rows = pair.map((each) => [
    each.name,
    each.labels_used,
    withRange(each),
    gapOf(each.metric, each.high - each.low),
  ]);
  return h(
    "div.grid",
    table("Before and after", ["Version", "Labels", title, "Width of the range"], rows),
    ranges(`${title} before and after the labels`, pair),
  );
}
