// Whether two datasets differ, by how much, and where.

import * as api from "../api.js";
import { path } from "../api.js";
import { bars } from "../charts/bars.js";
import { legend } from "../charts/frame.js";
import { histogram } from "../charts/histogram.js";
import { scatter } from "../charts/scatter.js";
import { h } from "../dom.js";
import { count, counted, named, number, percent } from "../format.js";
import { answer } from "../state.js";
import { badge, card, disclosure, figures, finding, loaded, table } from "../ui.js";
import { jobView } from "./progress.js";

const HISTOGRAMS = 6;
const RANKED = 8;
const MAX_LEVELS = 6;
const SETTLE_MILLISECONDS = 150; // Several columns are often left out in a row.
// The least separability of each size.
const SIZES = [
  [0.9, "very large"],
  [0.7, "large"],
  [0.55, "small"],
  [0, "very small"],
];

export function shiftTest(source, target, ignore) {
  const request = { a: { dataset: source.id }, b: { dataset: target.id }, ignore };
  const test = answer(["shift", request], async (own) => {
    await api.sleep(SETTLE_MILLISECONDS);
    if (!own.isWanted) return;
    // Pictures show rows, so a key without the scope `data` gets the figures alone.
    const withPictures = api.post("mmd", { ...request, projection: true, histograms: HISTOGRAMS });
    return (await api.optional(withPictures)) ?? api.post("mmd", request);
  });
  const ofJob = ({ id }) =>
    loaded(
      answer(["shift", id], () => api.get(path`mmd/jobs/${id}`)),
      shiftView,
    );
  // A long test runs as a job.
  const view = (reply) => (reply.state ? jobView(reply.id, ofJob) : shiftView(reply));
  return loaded(test, view, "Comparing the files…");
}

function shiftView(shift) {
  const shifted = shift.features.filter((column) => column.shifted);
  const names = new Set(shifted.map((column) => column.name));
  const histograms = (shift.histograms ?? []).filter(({ name }) => !names.size || names.has(name));
  return [
    summary(shift, shifted),
    h(
      "div.grid",
      shift.projection &&
        card(
          "Both files at a glance",
          "Each mark is a row. Without a shift, the two colours mix.",
          legend(),
          scatter(shift.projection.a, shift.projection.b),
        ),
      card("How much, and where", null, sizes(shift, shifted), ranking(shift.features)),
    ),
    histograms.length > 0 &&
      card(
        names.size ? "The most shifted columns" : "The columns that differ most",
        names.size > histograms.length &&
          `These are ${histograms.length} of the ${count(names.size)} that shifted.`,
        legend(),
        h("div.grid.small.histograms", histograms.map(columnChart)),
      ),
  ];
}

function summary(shift, shifted) {
  if (!shift.shifted) {
    const exception =
      shifted.length > 0 &&
      `Taken alone, ${named(
        shifted.map(({ name }) => name),
        3,
      )} may still differ.`;
    return finding(
      "good",
      "No shift was found",
      "On the whole, the two files differ no more than two random samples of the same data would.",
      exception,
    );
  }
  const [, size] = SIZES.find(([least]) => shift.separability >= least);
  const where = shifted.length
    ? `It shows in ${count(shifted.length)} of ${counted(shift.features.length, "column")}, most of all in ${named(shifted.slice(0, 3).map(({ name }) => name))}.`
    : "No single column stands out: what changed is spread over many, or lies in how they go together.";
  const advice = size.endsWith("small")
    ? "It is real, but may not matter to a model."
    : "A model trained on the source alone may do worse on the target.";
  return finding("warn", `There is a ${size} shift`, `${where} ${advice}`);
}

const sizes = (shift, shifted) =>
  figures(
    ["Separability", shift.separability.toFixed(2), "0.5 alike, 1 fully apart"],
    ["Shifted columns", `${count(shifted.length)} of ${count(shift.features.length)}`],
    ["p-value", number(shift.p_value), `from ${counted(shift.rows_used, "row")}`],
  );

function ranking(columns) {
  const rows = () =>
    columns.map((c) => [c.name, c.mmd2, c.p_value, c.shifted ? badge("shifted", "warn") : ""]);
  const top = columns.map((column) => [column.name, Math.max(column.mmd2, 0)]);
  return [
    h("h4", "Shift by column ", h("span.hint", "MMD²")),
    bars(top, { tones: ["neutral"], most: RANKED, format: (value) => value.toFixed(3) }),
    disclosure("All columns", () =>
      table("Shift by column", ["Column", "MMD²", "p-value", "Finding"], rows(), {
        first: 2 * RANKED,
        isGrid: true,
      }),
    ),
  ];
}

function columnChart({ name, kind, labels, a, b, edges, missing }) {
  const levels = labels.map((label, i) => [label, a[i], b[i]]);
  const change = ([, source, target]) => Math.abs(source - target);
  const drawn =
    kind === "category" || kind === "text"
      ? bars(
          levels.sort((x, y) => change(y) - change(x)),
          {
            most: MAX_LEVELS,
            tones: ["source", "target"],
          },
        )
      : histogram(name, { source: a, target: b, edges, labels });
  return h(
    "figure.stack.tight",
    h("h4", name, kind === "text" && h("span.hint", " rows with the word")),
    drawn,
    missing &&
      h(
        "p.hint",
        `Missing: ${percent(missing[0])} in the source, ${percent(missing[1])} in the target.`,
      ),
  );
}
