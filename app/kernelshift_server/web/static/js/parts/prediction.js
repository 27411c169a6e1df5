// Trying a version on one row or on a file.

import * as api from "../api.js";
import { path } from "../api.js";
import { bars } from "../charts/bars.js";
import { bound, button, field, submit } from "../controls.js";
import { h } from "../dom.js";
import { fold, number, quoted, some, toPrecisionOf } from "../format.js";
import { storedKey } from "../key.js";
import { answer, part } from "../state.js";
import { card, loaded, notice, problem, row, save } from "../ui.js";
import { isSparse } from "./preview.js";
import { fileScorer } from "./scoring.js";
import { refOf } from "./verdict.js";

const EXAMPLES = 200;
const MAX_INPUTS = 300;
const LEVELS_NAMED = 4;
const RANKED = 10;

export const predictionView = (version) =>
  loaded(
    answer(["examples", refOf(version)], () => exampleRows(version)),
    (examples) => trial(version, examples),
  );

function trial(version, examples) {
  const unused = new Set(
    version.report.columns?.filter((column) => !column.used).map((column) => column.name),
  );
  const columns = version.columns.filter(({ name }) => !unused.has(name));
  const needsJson = isSparse(version) || columns.length > MAX_INPUTS;
  const editor = needsJson
    ? jsonEditor(columns, isSparse(version))
    : fieldEditor(columns, examples);
  const state = part(["trial", refOf(version)], () => ({
    example: 0,
    texts: editor.textsOf(examples[0] ?? {}),
    asked: null,
  }));
  const record = editor.recordOf(state.texts);

  function predict(event) {
    event.preventDefault();
    state.asked = JSON.stringify(state.texts);
  }

  function another(event) {
    state.texts = editor.textsOf(examples[++state.example % examples.length]);
    predict(event);
  }

  function offer(csv, file) {
    const name = `${file.name.replace(/(\.\w+)?(\.gz)?$/, "")}-predictions.csv`;
    return row(
      button("Download the predictions", () => save(csv, name), { kind: "primary" }),
      h("span.hint", name),
    );
  }

  const form = h(
    "form.stack",
    { onsubmit: predict },
    editor.view(state.texts),
    row(submit("Predict"), examples.length > 1 && button("Another example", another)),
  );
  const outcome =
    state.asked === JSON.stringify(state.texts)
      ? answerTo(version, record)
      : h("p.muted", "Fill in a row and press Predict.");
  return [
    h(
      "div.grid",
      card("One row", "An empty field is a missing value.", form),
      h(
        "div.stack.spread",
        card("Prediction", null, h("div.stack", { "aria-live": "polite" }, outcome)),
        card(
          "A whole file",
          "The result has a line for each row, with its identifier.",
          fileScorer(refOf(version), offer),
        ),
      ),
    ),
    card(
      "From your program",
      "The same request, from a terminal.",
      h("pre", { tabindex: 0 }, curl(version, record ?? {})),
    ),
  ];
}

/** Rows of the target and of a source, if they are still stored and the key may see them. */
async function exampleRows({ datasets }) {
  const uses = ["target", "source"].flatMap(
    (role) => datasets.find((use) => use.role === role) ?? [],
  );
  const rowsOf = ({ id }) => api.optional(api.get(path`datasets/${id}/rows`, { limit: EXAMPLES }));
  return (await Promise.all(uses.map(rowsOf))).flatMap((reply) => reply?.rows ?? []);
}

function valueIn(record, name) {
  return record[name] ?? Object.entries(record).find(([own]) => fold(own) === fold(name))?.[1];
}

// An editor turns a record into the texts of its controls and back, and shows those controls.

function fieldEditor(columns, examples) {
  function control({ name, kind }, texts, i) {
    if (kind === "text") return field(name, h("textarea", bound(texts, i)));
    if (kind === "number")
      return field(name, h("input", { type: "number", step: "any", ...bound(texts, i) }));
    if (kind !== "category") return field(name, h("input", bound(texts, i)));
    const levels = [...new Set(examples.flatMap((each) => valueIn(each, name) ?? []))].sort();
    const list = `levels-${i}`;
    return [
      field(name, h("input", { list, ...bound(texts, i) }), some(levels.map(String), LEVELS_NAMED)),
      h(
        "datalist",
        { id: list },
        levels.map((value) => h("option", { value })),
      ),
    ];
  }
  const value = (text, kind) => (text === "" ? null : kind === "number" ? Number(text) : text);
  return {
    textsOf: (record) => columns.map(({ name }) => String(valueIn(record, name) ?? "")),
    recordOf: (texts) =>
      Object.fromEntries(columns.map(({ name, kind }, i) => [name, value(texts[i], kind)])),
    view: (texts) =>
      h(
        "div.grid.small.inputs",
        columns.map((column, i) => control(column, texts, i)),
      ),
  };
}

/** For rows too wide for a form. A sparse row is an object of positions and values. */
function jsonEditor(columns, sparse) {
  const rowOf = (record) =>
    sparse
      ? (record[columns[0].name] ?? { 1: 0.5 })
      : { ...Object.fromEntries(columns.map(({ name }) => [name, null])), ...record };
  return {
    textsOf: (record) => [JSON.stringify(rowOf(record))],
    recordOf([text]) {
      try {
        return JSON.parse(text);
      } catch {
        return null;
      }
    },
    view: (texts) =>
      field("The row as JSON", h("textarea", { rows: 8, spellcheck: "false", ...bound(texts, 0) })),
  };
}

function answerTo(version, record) {
  if (!record) return problem("The row is not valid JSON.");
  const ask = (verb) =>
    answer([verb, refOf(version), record], () =>
      api.post(path`models/${refOf(version)}/${verb}`, { rows: [record] }),
    );
  const isEmpty = Object.values(record).every((value) => value === null);
  return loaded(ask("predict"), (prediction) => [
    isEmpty && notice("warn", "Every field is empty, so this answer says nothing about any row."),
    answerView(prediction),
    !isSparse(version) &&
      loaded(ask("explain"), (found) => reasons(version, found), "Finding the reasons…"),
  ]);
}

/** The score is that of the second of two classes, so for the first the signs are turned. */
function reasons({ classes }, { columns, contributions: [shares], labels }) {
  const sign = classes.length === 2 && labels[0] === classes[0] ? -1 : 1;
  const ranked = columns
    .map((name, i) => [name, sign * shares[i]])
    .filter(([, share]) => share)
    .sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
  const meaning = labels
    ? `speaks for “${labels[0]}”, and a minus against`
    : "raises the value, and a minus lowers it";
  return [
    h("div", h("h4", "Why"), h("p.hint", `Beside an ordinary row, a plus ${meaning}.`)),
    bars(ranked, { most: RANKED, format: (share) => `${share > 0 ? "+" : ""}${number(share)}` }),
  ];
}

function labelView({ classes, labels: [label], probabilities: [chances] }) {
  const ranked = classes.map((name, i) => [name, chances[i]]).sort((a, b) => b[1] - a[1]);
  return [h("p.answer", String(label)), bars(ranked, { top: 1, most: RANKED })];
}

function valueView({ values: [value], intervals: [[low, high]] }) {
  const shown = (amount) => toPrecisionOf(amount, high - low);
  return [
    h("p.answer", shown(value)),
    h("p", `Nine times in ten, the truth is between ${shown(low)} and ${shown(high)}.`),
  ];
}

const answerView = (prediction) => [
  prediction.values ? valueView(prediction) : labelView(prediction),
  prediction.unfamiliar[0] &&
    notice(
      "warn",
      "This row is unlike those that the model was trained on. Do not trust the answer.",
    ),
];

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
