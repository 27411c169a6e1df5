// What a measurement on labelled rows found.

import { h } from "../dom.js";
import { count, counted, figureOf, number, percent, rangeOf, whichIsBetter } from "../format.js";
import { disclosure, notes, notice, table } from "../ui.js";

const FIRST_ROWS = 20;

const OF_VALUES = [
  ["Mean absolute error", "mae", number],
  ["Root mean squared error", "rmse", number],
  ["R²", "r2", number],
  ["Bias", "bias", number],
  ["Held by the intervals", "coverage", percent],
];
const OF_CLASSES = [
  ["Accuracy", "accuracy", percent],
  ["Balanced accuracy", "balanced_accuracy", percent],
  ["ROC AUC", "roc_auc", number],
  ["Average precision", "pr_auc", number],
];
const CAVEATS = {
  trained_on: "Left out, as a version was trained on them",
  unlabelled: "Left out, as they have no label",
  unanswered: "Left out, as your model gave no answer",
  look_alikes: "Kept, though they equal a training row",
  unfamiliar: "Kept, though they are unlike the training rows",
};

const titleOf = ({ version, column }) => (column ? `“${column}”` : `Version ${version}`);
const shareOrNone = (share) => (share == null ? null : percent(share));

/** A figure with its range beside it. */
export const withRange = (figure) =>
  h(
    "span",
    h("strong", figureOf(figure.metric)(figure.estimate)),
    " ",
    h("span.hint", rangeOf(figure)),
  );

/** `id` tells several on one page apart. */
export function evaluationView(result, id) {
  const results = result.against ? [result, result.against] : [result];
  const titles = results.map(titleOf);
  const caveats = Object.entries(CAVEATS).filter(([name]) => result[name]);
  return [
    result.difference && notice("info", whichIsBetter(result.difference, ...titles)),
    results.map(unknownLabels),
    table("Accuracy", ["", ...titles], scoreRows(results), { isGrid: true, first: FIRST_ROWS }),
    h("p.hint", "Each range is right nine times in ten."),
    notes(caveats.map(([name, why]) => `${why}: ${counted(result[name], "row")}.`)),
    result.groups && groups(result.groups, titles),
    result.thresholds &&
      disclosure("What other thresholds would give", () => thresholds(result), {
        id: [id, "thresholds"],
      }),
  ];
}

function unknownLabels(result) {
  const { unknown_labels: unknown, rows, accuracy } = result;
  return (
    unknown > 0 &&
    notice(
      "warn",
      `${titleOf(result)} does not know the label of ${count(unknown)} of ${counted(rows, "row")}. They count as errors in the accuracy, but in no recall. On the other rows, it is ${percent((accuracy * rows) / (rows - unknown))}.`,
    )
  );
}

function scoreRows(results) {
  const figure = (result, name, format) =>
    result[name] == null
      ? null
      : h(
          "span",
          h("strong", format(result[name])),
          " ",
          h("span.hint", result.ranges?.[name]?.map((end) => format(end)).join(" to ")),
        );
  const recall = (label) => [
    `Recall of “${label}”`,
    ...results.map(({ by_class: all }) =>
      shareOrNone(all.find((each) => each.label === label)?.recall),
    ),
  ];
  return [
    ["Rows scored", ...results.map(({ rows }) => count(rows))],
    ...("mae" in results[0] ? OF_VALUES : OF_CLASSES)
      .filter(([, name]) => results[0][name] != null)
      .map(([title, name, format]) => [
        title,
        ...results.map((each) => figure(each, name, format)),
      ]),
    ...(results[0].classes ?? []).map(recall),
  ];
}

const groups = (found, titles) =>
  table(
    "Breakdown",
    ["Group", "Rows", ...titles],
    found.map((group) => [
      group.level ?? "(no value)",
      group.rows,
      ...[group, group.against].filter(Boolean).map(withRange),
    ]),
    { isGrid: true, first: FIRST_ROWS },
  );

const thresholds = (result) =>
  table(
    "Thresholds",
    [`“${result.positive}” from`, "Rows flagged", "Precision", "Recall"],
    result.thresholds.map(({ threshold, flagged, precision, recall }) => [
      percent(threshold),
      flagged,
      shareOrNone(precision),
      shareOrNone(recall),
    ]),
    { isGrid: true },
  );
