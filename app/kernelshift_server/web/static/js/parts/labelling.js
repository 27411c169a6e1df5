// Labelling the target's rows that would tell the most, and training again with those labels.

import * as api from "../api.js";
import { path } from "../api.js";
import { button, select } from "../controls.js";
import { h } from "../dom.js";
import { count, counted, fold } from "../format.js";
import { action, answer, remembered, resource } from "../state.js";
import { card, loaded, notice, problem, row, save, table, vacant } from "../ui.js";
import { fileSender } from "./files.js";
import { gainView } from "./gain.js";
import { cellOf, isSparse } from "./preview.js";
import { followed, isUnfinished, jobView } from "./progress.js";
import { learnsTargetLabels } from "./training.js";
import { refOf } from "./verdict.js";

const POSITION = "(row)";
const MAX_BUTTONS = 10;
const FIRST_COLUMNS = 7;
const DECISION = ["class_weight", "positive", "threshold", "target_recall", "target_proportions"];

const idsOf = ({ datasets }, role) =>
  datasets.filter((use) => use.role === role).map(({ id }) => id);

export function labellingView(version) {
  const positions = version.report.worth_labelling;
  const [[source], [target]] = [idsOf(version, "source"), idsOf(version, "target")];
  if (!positions?.length || !target || isSparse(version))
    return vacant(
      "This version has no rows to label. That takes a job with a table as its target.",
    );
  // `target` gives way to a copy with more labels whenever a file brings some.
  const state = remembered(["labelling", refOf(version), version.created_at], () => ({
    target,
    labels: {},
    showsAll: false,
    job: null,
  }));
  const needs = answer(["rows to label", state.target], async () => {
    const [{ label }, dataset, { rows }, methods] = await Promise.all([
      api.get(path`datasets/${source}`),
      api.get(path`datasets/${state.target}`),
      api.get(path`datasets/${state.target}/rows`, { row: positions }),
      api.all("methods"),
    ]);
    return { label: dataset.label ?? label, dataset, rows, methods };
  });
  return [
    needs.error?.status === 404
      ? vacant("The datasets of this version have been deleted, so it cannot be trained again.")
      : loaded(needs, (found) => byHand(version, state, found)),
    card(
      "Labels from a file",
      "It needs the label's column, and the rows' identifier or the first column of the download. It may label any rows of the target.",
      fromFile(state, needs.value),
    ),
  ];
}

function byHand(version, state, { label, dataset, rows, methods }) {
  const positions = version.report.worth_labelling;
  const stored = rows.map((record) => (dataset.label ? record[dataset.label] : null));
  const given = positions.map((position, i) => state.labels[position] || String(stored[i] ?? ""));
  const done = given.filter(Boolean).length;
  const columns = byImportance(dataset.columns, version, label);
  const shown = state.showsAll ? columns : columns.slice(0, FIRST_COLUMNS);
  const lines = rows.map((record, i) => [
    labelControl(
      version.classes,
      `Label of row ${i + 1}`,
      given[i],
      (text) => (state.labels[positions[i]] = text),
    ),
    ...shown.map(({ name }) =>
      h(typeof record[name] === "string" ? "span.cell" : "span", cellOf(record[name]) ?? "–"),
    ),
  ]);
  function download() {
    const names = columns.map(({ name }) => name);
    const cells = rows.map((record, i) => [
      positions[i],
      ...names.map((name) => record[name]),
      given[i],
    ]);
    const inert = [[POSITION, ...names, label], ...cells].map((line) => line.map(withoutFormula));
    save(csvFile(inert), `${version.model}-to-label.csv`);
  }

  const settings = settingsLike(version, methods);
  const inputs = JSON.stringify([state.target, given]);
  const retraining = action(["retrain", inputs]);
  const retrain = retraining.does(async () => {
    const typed = Object.entries(state.labels).filter(([, text]) => text);
    const query = { on: POSITION, label, separator: ",", decimal: ".", header_row: 1 };
    const route = path`datasets/${state.target}/labels`;
    const labelled = typed.length
      ? await api.post(route, csvFile([[POSITION, label], ...typed]), query)
      : dataset;
    state.job = { id: (await api.post("jobs", { ...settings, target: labelled.id })).id, inputs };
  });
  const job = state.job?.inputs === inputs && state.job.id;
  const isRunning =
    job && isUnfinished(followed(job).value ?? { state: "queued" }) && !followed(job).error;
  const hasNewLabels = done > 0 || state.target !== idsOf(version, "target")[0];
  const gain = ({ result }) =>
    loaded(resource(path`models/${refOf(result)}`), (after) => gainView(version, after));

  return card(
    "Rows worth labelling",
    `Labels for these rows of ${dataset.name} would tell the most. ${keysHint(version.classes)}`,
    table("Rows worth labelling", [label, ...shown.map(({ name }) => name)], lines),
    columns.length > shown.length &&
      row(
        h("span.hint", `These are the ${shown.length} weightiest columns.`),
        button(`Show all ${count(columns.length)}`, () => (state.showsAll = true), {
          kind: "plain",
        }),
      ),
    row(
      button("Train again with these labels", retrain, {
        kind: "primary",
        isOff: !hasNewLabels || retraining.isBusy || isRunning,
      }),
      h("span.muted", { role: "status" }, `${done} of ${rows.length} labelled`),
      button("Download these rows", download, { kind: "plain" }),
    ),
    settings.method !== version.method &&
      h("p.hint", `The method ${version.method} does not learn from such labels, so auto will.`),
    idsOf(version, "target").length > 1 &&
      h("p.hint", "The labels of this version's earlier targets are not carried over."),
    problem(retraining.error),
    job && jobView(job, gain),
  );
}

/** Identifiers first. A column with the label's name would give the answer away. */
function byImportance(columns, { report }, label) {
  const shares = new Map(report.importance?.map(({ name, share }) => [fold(name), share]));
  const rank = ({ name, kind }) => (kind === "id" ? 2 : (shares.get(fold(name)) ?? 0));
  return columns.filter(({ name }) => fold(name) !== fold(label)).sort((a, b) => rank(b) - rank(a));
}

const hasButtons = (classes) => classes.length > 0 && classes.length <= MAX_BUTTONS;
const keysHint = (classes) =>
  hasButtons(classes) ? "Click a label, or press its number to go on to the next row." : "";

/** Classes that are digits are their own keys. */
const keysOf = (names) =>
  names.every((name) => /^\d$/.test(name)) ? names : names.map((_, i) => String((i + 1) % 10));

function labelControl(classes, title, value, set) {
  const names = classes.map(String);
  const attributes = { "aria-label": title, value, oninput: ({ target }) => set(target.value) };
  if (!names.length) return h("input.label", { type: "number", step: "any", ...attributes });
  if (!hasButtons(names)) return select([["", "Choose…"], ...names], attributes);

  const keys = keysOf(names);
  function onkeydown({ key, ctrlKey, metaKey, altKey, currentTarget }) {
    if (!keys.includes(key) || ctrlKey || metaKey || altKey) return;
    set(names[keys.indexOf(key)]);
    currentTarget.closest("tr").nextSibling?.querySelector("button").focus();
  }
  const choice = (name, i) =>
    h(
      "button.choice",
      {
        type: "button",
        "aria-pressed": String(name === value),
        onclick: () => set(name === value ? "" : name),
      },
      keys[i] !== name && h("kbd", { "aria-hidden": "true" }, keys[i]),
      name,
    );
  return h("div.row.choices", { role: "group", "aria-label": title, onkeydown }, names.map(choice));
}

function fromFile(state, found) {
  async function send(file, options) {
    if (!found) throw new Error("The rows to label have not been loaded.");
    const isDownload = (await file.slice(0, 20).text()).includes(POSITION);
    const query = { label: found.label, on: isDownload ? POSITION : null, ...options };
    const labelled = await api.post(path`datasets/${state.target}/labels`, file, query);
    state.target = labelled.id;
    return labelled;
  }
  const view = ({ matched, unmatched }, file) =>
    notice(
      unmatched ? "warn" : "good",
      `${file.name} labelled ${counted(matched, "row")}.`,
      unmatched > 0 && ` The target lacks ${count(unmatched)} of its rows.`,
    );
  return fileSender("File of labels", send, view, [
    ["Label column", "label"],
    ["Identifier column", "on"],
  ]);
}

/** The version's own job, or `auto` with the same decision if its method takes no such labels. */
function settingsLike(version, methods) {
  const { model, task, method, params, seed } = version;
  const own = methods.find(({ name }) => name === method);
  const learns = learnsTargetLabels(own, params);
  const accepted = learns ? Object.keys(own.params.properties) : DECISION;
  const kept = Object.entries(params).filter(
    ([name, value]) => value != null && accepted.includes(name),
  );
  return {
    ...version.set_aside,
    model,
    task,
    seed,
    sources: idsOf(version, "source"),
    method: learns ? method : "auto",
    params: Object.fromEntries(kept),
  };
}

/** A spreadsheet would run such a text as a formula. */
const withoutFormula = (value) =>
  typeof value === "string" &&
  /^[\s\p{C}]*[=+\-@＝＋－＠]/u.test(value) &&
  Number.isNaN(Number(value))
    ? `'${value}`
    : value;

function csvFile(lines) {
  const quoted = (value) => `"${String(value ?? "").replaceAll('"', '""')}"`;
  return new File(
    lines.map((cells) => `${cells.map(quoted).join(",")}\n`),
    "labels.csv",
  );
}
