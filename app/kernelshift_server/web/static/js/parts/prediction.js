// Trying a version on one row or on a file.

import * as api from "../api.js";
import { path } from "../api.js";
import { bars } from "../charts/bars.js";
import { fill, h } from "../dom.js";
import { fold, quoted, toPrecisionOf } from "../format.js";
import { storedKey } from "../key.js";
import { action, card, field, row, save } from "../ui.js";
import { fileScorer } from "./files.js";
import { isSparse } from "./picker.js";
import { refOf } from "./verdict.js";

const EXAMPLES = 20;
const MAX_INPUTS = 300;

export async function predictionView(version) {
  const examples = await exampleRows(version);
  const unused = new Set(
    version.report.columns?.filter((column) => !column.used).map((column) => column.name),
  );
  const columns = version.columns.filter(({ name }) => !unused.has(name));
  const needsJson = isSparse(version) || columns.length > MAX_INPUTS;
  const editor = needsJson ? jsonEditor(columns, isSparse(version)) : fieldEditor(columns);
  const answer = h(
    "div.stack",
    { "aria-live": "polite" },
    h("p.muted", "Fill in a row and press Predict."),
  );
  const command = h("pre", { tabindex: 0 });
  let next = 0;

  const showCommand = () => (command.textContent = curl(version, editor.read()));
  function showExample() {
    editor.write(examples[next++ % examples.length] ?? {});
    showCommand();
  }

  async function predict() {
    showCommand();
    fill(
      answer,
      answerView(await api.post(path`models/${refOf(version)}/predict`, { rows: [editor.read()] })),
    );
  }

  function another() {
    showExample();
    form.requestSubmit();
  }

  function offer(csv, file) {
    const name = `${file.name.replace(/(\.\w+)?(\.gz)?$/, "")}-predictions.csv`;
    return row(
      h("button.primary", { onclick: () => save(csv, name) }, "Download the predictions"),
      h("span.hint", name),
    );
  }

  const form = h(
    "form.stack",
    { onsubmit: action(answer, predict) },
    editor.element,
    row(
      h("button.primary", "Predict"),
      examples.length > 1 && h("button", { type: "button", onclick: another }, "Another example"),
    ),
  );
  showExample();
  const onFile = card(
    "A whole file",
    "The result has a line for each row, with its identifier.",
    fileScorer(refOf(version), offer),
  );
  return [
    h(
      "div.grid",
      card("One row", "An empty field is a missing value.", form),
      h("div.stack.spread", card("Prediction", null, answer), onFile),
    ),
    card("From your program", "The same request, from a terminal.", command),
  ];
}

/** Rows of the target or else a source, if they are still stored and the key may see them. */
async function exampleRows({ datasets }) {
  const use = datasets.find(({ role }) => role === "target") ?? datasets[0];
  const reply =
    use && (await api.optional(api.get(path`datasets/${use.id}/rows`, { limit: EXAMPLES })));
  return reply?.rows ?? [];
}

function valueIn(record, name) {
  return Object.entries(record).find(([own]) => fold(own) === fold(name))?.[1] ?? null;
}

function fieldEditor(columns) {
  const inputs = columns.map(({ kind }) =>
    h(
      kind === "text" ? "textarea" : "input",
      kind === "number" ? { type: "number", step: "any" } : {},
    ),
  );
  const value = (input) =>
    input.value === "" ? null : input.type === "number" ? input.valueAsNumber : input.value;
  return {
    element: h(
      "div.grid.small.inputs",
      columns.map(({ name }, i) => field(name, inputs[i])),
    ),
    read: () => Object.fromEntries(columns.map(({ name }, i) => [name, value(inputs[i])])),
    write: (record) =>
      columns.forEach(({ name }, i) => (inputs[i].value = valueIn(record, name) ?? "")),
  };
}

/** For rows too wide for a form. A sparse row is an object of positions and values. */
function jsonEditor(columns, sparse) {
  const area = h("textarea", { rows: 8, required: true, spellcheck: "false" });
  const rowOf = (record) =>
    sparse
      ? (record[columns[0].name] ?? { 1: 0.5 })
      : { ...Object.fromEntries(columns.map(({ name }) => [name, null])), ...record };
  return {
    element: field("The row as JSON", area),
    read: () => JSON.parse(area.value),
    write: (record) => (area.value = JSON.stringify(rowOf(record))),
  };
}

function labelView({ classes, labels: [label], probabilities: [chances] }) {
  const ranked = classes.map((name, i) => [name, chances[i]]).sort((a, b) => b[1] - a[1]);
  return [h("p.answer", String(label)), bars(ranked.slice(0, 10), { top: 1 })];
}

function valueView({ values: [value], intervals: [[low, high]] }) {
  const shown = (amount) => toPrecisionOf(amount, high - low);
  return [
    h("p.answer", shown(value)),
    h("p", `Nine times in ten, the truth is between ${shown(low)} and ${shown(high)}.`),
  ];
}

function answerView(answer) {
  const [isUnfamiliar] = answer.unfamiliar;
  return [
    ...(answer.values ? valueView(answer) : labelView(answer)),
    isUnfamiliar &&
      h(
        "p.notice.warn",
        "This row is unlike those that the model was trained on. Do not trust the answer.",
      ),
  ];
}

function curl(version, record) {
  const ref = version.aliases.includes("production") ? version.model : refOf(version);
  return [
    `curl ${quoted(new URL(`v1/models/${ref}/predict`, location.href).href)}`,
    storedKey() && '-H "Authorization: Bearer $KERNELSHIFT_API_KEY"',
    "-H 'Content-Type: application/json'",
    `-d ${quoted(JSON.stringify({ rows: [record] }))}`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}
