// Two versions side by side, and their accuracy on labelled rows.

import * as api from "../api.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { brief, count, fold, listed, number, percent } from "../format.js";
import { card, field, latestInto, select, table } from "../ui.js";
import { Picker } from "./picker.js";
import { datasetNames } from "./report.js";
import { refOf, verdictBadge } from "./verdict.js";

const MAX_CLASSES = 20;

export function comparison(versions, shown) {
  const others = versions.filter((version) => version !== shown);
  const rival = others.find((version) => version.aliases.includes("production")) ?? others[0];
  const choices = versions.map(({ version }) => [version, `Version ${version}`]);
  const lists = [rival, shown]
    .filter(Boolean)
    .map(({ version }) => select(choices, version, { onchange: update }));
  const [settings, scores] = [h("div"), h("div.stack")];
  const showScores = latestInto(scores);
  const picker = new Picker({ role: "Labelled", asksLabel: true, onChange: update });

  function update() {
    const pair = lists.map((list) => versions[list.selectedIndex]);
    const header = ["", ...pair.map(({ version }) => `Version ${version}`)];
    const sideBySide = (label, rows) => table(label, header, rows, { isGrid: true });
    fill(settings, sideBySide("Settings", settingRows(pair)));

    const { dataset } = picker;
    const guess = dataset && !dataset.label && !picker.hasOwnLabel && extraColumn(dataset, shown);
    if (guess) return picker.change({ label: guess });
    showScores(async () => {
      if (!dataset?.label) return null;
      // One request, so that both are scored on the same rows.
      const [first, against] = pair.map(refOf);
      const result = await api.post(path`models/${first}/evaluate`, {
        dataset: dataset.id,
        against,
      });
      const results = against ? [result, result.against] : [result];
      return sideBySide("Accuracy", scoreRows(results));
    });
  }

  update();
  return h(
    "div.grid",
    rival &&
      card(
        "Compare",
        "What differs between two versions.",
        h("div.grid.small", field("This version", lists[0]), field("Against", lists[1])),
        settings,
      ),
    card(
      "Measure accuracy",
      "Only labelled rows from the target can tell how good a version is there.",
      picker.element,
      scores,
    ),
  );
}

/** The one column that the version does not know is likely the label. */
function extraColumn(dataset, version) {
  const known = new Set(version.columns.map((column) => fold(column.name)));
  const extra = dataset.columns.filter(
    (column) => column.kind !== "id" && !known.has(fold(column.name)),
  );
  return extra.length === 1 && extra[0].name;
}

function settingRows(pair) {
  const line = (title, read) => [title, ...pair.map(read)];
  const names = [...new Set(pair.flatMap(({ params }) => Object.keys(params)))];
  const params = names.map((name) => line(name, ({ params }) => brief(params[name])));
  return [
    line("Verdict", verdictBadge),
    line("Method", ({ method }) => method),
    line("Source", (version) => listed(datasetNames(version, "source")) || null),
    line("Target", (version) => listed(datasetNames(version, "target")) || null),
    line("Changed by adapting", ({ report }) =>
      report.changed == null ? null : percent(report.changed),
    ),
    line("Columns", ({ columns }) => count(columns.length)),
    line("Predicts", ({ classes }) =>
      classes.length ? `${count(classes.length)} classes` : "A value",
    ),
    ...params.filter(([, first, second]) => first !== second),
  ];
}

function scoreRows(results) {
  const line = (title, read, format) => [
    title,
    ...results.map(read).map((value) => (value == null ? null : format(value))),
  ];
  const recall = (label) =>
    line(
      `Recall of “${label}”`,
      (result) => result.by_class.find((c) => c.label === label)?.recall,
      percent,
    );
  const leftOut = results.some((result) => result.trained_on);
  const strong = (format) => (value) => h("strong", format(value));
  const figures =
    "mae" in results[0]
      ? [
          line("Mean absolute error", (result) => result.mae, strong(number)),
          line("Root mean squared error", (result) => result.rmse, number),
          line("R²", (result) => result.r2, number),
          line("Held by the intervals", (result) => result.coverage, percent),
        ]
      : [
          line("Accuracy", (result) => result.accuracy, strong(percent)),
          line("Balanced accuracy", (result) => result.balanced_accuracy, percent),
          ...results[0].classes.slice(0, MAX_CLASSES).map(recall),
        ];
  return [
    ...figures,
    line("Rows scored", (result) => result.rows, count),
    ...(leftOut ? [line("Left out, as trained on", (result) => result.trained_on, count)] : []),
  ];
}
