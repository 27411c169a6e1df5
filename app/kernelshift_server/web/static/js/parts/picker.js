// One dataset: upload it or choose a stored one, preview it, and say which column is the label.

import * as api from "../api.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { counted, fold, listed } from "../format.js";
import { busy, field, notes, problem, select, table } from "../ui.js";
import { dropZone, readingForm } from "./files.js";

const PREVIEW_ROWS = 5;
const PREVIEW_COLUMNS = 40;
const CLASSES_NAMED = 6;
const SETTLE_MILLISECONDS = 350; // Arrow keys change a closed list at every step.

export class Picker {
  element = h("div.stack");
  /** Null while there is none, and while it is being read. */
  dataset = null;
  /** Of all columns, the label's too. */
  names = [];
  file = null;
  /** Whether the user, and not a guess, settled the label. */
  hasOwnLabel = false;

  #stored = null;
  #options = {};
  #shown = null;
  #draft = null;
  #attempt = null;

  /** `asksLabel` shows the choice of label. `onChange` hears of every change of `dataset`. */
  constructor({ role, asksLabel, onChange }) {
    Object.assign(this, { role, asksLabel, onChange });
    this.#showEmpty();
  }

  get isEmpty() {
    return !this.file && !this.#stored;
  }

  /** The spelling of a column's name here, if there is such a column. */
  find(name) {
    return name ? this.names.find((own) => fold(own) === fold(name)) : undefined;
  }

  /** Read it again with other options. A stored dataset can change only its label. */
  change(options) {
    Object.assign(this.#options, options);
    return this.#read();
  }

  changeKind(name, kind) {
    const kinds = {
      ...JSON.parse(this.#options.kinds?.startsWith("{") ? this.#options.kinds : "{}"),
      [name]: kind,
    };
    return this.change({ kinds: JSON.stringify(kinds) });
  }

  useStored(dataset) {
    this.#restart({ stored: dataset, options: { label: dataset.label } });
    return this.#read();
  }

  /** Something now refers to the dataset, so it stays even if the file is read again. */
  keep() {
    this.#draft = null;
  }

  #restart({ file = null, stored = null, options = {} }) {
    Object.assign(this, { file, dataset: null, names: [], hasOwnLabel: Boolean(stored?.label) });
    [this.#stored, this.#options, this.#shown, this.#attempt] = [stored, options, null, null];
    this.#replaceDraft(null);
  }

  #replaceDraft(dataset) {
    if (this.#draft) discard(this.#draft);
    this.#draft = dataset;
  }

  async #read(delay = 0) {
    const attempt = (this.#attempt = {});
    const bar = h("progress", { "aria-label": "Upload", value: 0 });
    this.dataset = null;
    this.onChange();
    if (delay) await api.sleep(delay);
    if (attempt !== this.#attempt) return;
    this.#show(busy("Reading…"), this.file && bar);
    try {
      const dataset = await this.#store((share) => (bar.value = share));
      const preview = await api.optional(
        api.get(path`datasets/${dataset.id}/rows`, { limit: PREVIEW_ROWS }),
      );
      const draft = dataset === this.#stored ? null : dataset;
      if (attempt !== this.#attempt) return draft && discard(draft);
      this.#replaceDraft(draft);
      this.#accept(dataset, preview?.rows ?? []);
    } catch (error) {
      if (attempt !== this.#attempt) return;
      this.#show(problem(error));
    }
    this.onChange();
  }

  #store(onProgress) {
    const { label } = this.#options;
    // From the file while we have it: a stored column of numbers has lost its spelling.
    if (this.file)
      return api.json("POST", "datasets", { body: this.file, query: this.#options, onProgress });
    if (!label || label === this.#stored.label) return this.#stored;
    return api.post(path`datasets/${this.#stored.id}/labels`, null, { label });
  }

  #accept(dataset, rows) {
    const names = [
      ...dataset.columns.map((column) => column.name),
      ...(dataset.label ? [dataset.label] : []),
    ];
    const known = new Set(this.names);
    if (names.length !== known.size || !names.every((name) => known.has(name))) this.names = names;
    this.dataset = dataset;
    this.#shown = { dataset, rows };
    this.#show();
  }

  #showEmpty() {
    const onFile = (file) => {
      this.#restart({ file });
      this.#read();
    };
    const stored = h("div");
    fill(this.element, dropZone(`${this.role} file`, onFile), stored);
    api.get("datasets").then(
      ({ items }) => items.length && fill(stored, this.#storedChoice(items)),
      () => {}, // Uploading does not depend on the list, and reports its own failure.
    );
  }

  #storedChoice(datasets) {
    const choices = datasets.map(({ id, name, rows, label }) => [
      id,
      `${name} (${counted(rows, "row")}${label ? ", labelled" : ""})`,
    ]);
    const list = select([["", "Or use a stored dataset…"], ...choices], "", {
      "aria-label": `Stored dataset as ${this.role}`,
    });
    const use = h(
      "button",
      { hidden: true, onclick: () => this.useStored(datasets[list.selectedIndex - 1]) },
      "Use it",
    );
    list.addEventListener("change", () => (use.hidden = !list.value));
    return h("div.beside", list, use);
  }

  #show(...status) {
    const { dataset, rows } = this.#shown ?? {};
    const failed = status[0]?.role === "alert";
    const clear = () => {
      this.#restart({});
      this.#showEmpty();
      this.onChange();
    };
    // A file that cannot be read has no columns to choose from, so these are typed.
    const label = this.asksLabel ? [["Label column", "label"]] : [];
    const more = dataset ? [] : [...label, ["Kinds", "kinds", "postcode:category"]];
    fill(
      this.element,
      h(
        "div.row.apart",
        h(
          "p",
          h("strong", (this.file ?? this.#stored).name),
          " ",
          dataset && h("span.hint", sizeOf(dataset)),
        ),
        h(
          "button.plain",
          { name: "clear", onclick: clear, "aria-label": `Replace the ${this.role} file` },
          "Replace",
        ),
      ),
      dataset && previewTable(dataset, rows),
      dataset && this.asksLabel && !isSparse(dataset) && this.#labelChoice(dataset),
      dataset && notes(dataset.notes),
      status,
      this.file &&
        (dataset || failed) &&
        readingForm(this.#options, (options) => this.change(options), {
          open: failed && !dataset,
          more,
        }),
    );
  }

  #labelChoice({ label, classes, is_numeric: isNumeric }) {
    const onchange = ({ target }) => {
      this.hasOwnLabel = true;
      this.#options.label = target.value;
      this.#read(SETTLE_MILLISECONDS);
    };
    const chosen = this.find(this.#options.label) ?? label;
    const list = select([["", "Choose a column…"], ...this.names], chosen, {
      name: "label",
      onchange,
    });
    const named = classes.slice(0, CLASSES_NAMED).map(String);
    if (classes.length > named.length) named.push(`${classes.length - named.length} more`);
    return field(
      "Label: the column to predict",
      list,
      isNumeric ? "The labels are numbers." : classes.length ? `Labels: ${listed(named)}.` : null,
    );
  }
}

// If this fails, the dataset merely stays in the list of stored ones.
const discard = (dataset) => api.remove(path`datasets/${dataset.id}`).catch(() => {});

/** Of a dataset or a version. Such a file has one stand-in column, and brings its own labels. */
export const isSparse = ({ columns }) => Boolean(columns[0].width);

export function sizeOf({ rows, columns, label }) {
  const width = columns.reduce((sum, column) => sum + (column.width ?? 1), label ? 1 : 0);
  return `${counted(rows, "row")}, ${counted(width, "column")}`;
}

export function previewTable({ name, columns, label }, rows) {
  const shown = [
    ...(label ? [{ name: label, kind: "label" }] : []),
    ...columns.slice(0, PREVIEW_COLUMNS),
  ];
  const cell = (value) =>
    value == null
      ? null
      : typeof value === "object"
        ? value
        : String(typeof value === "number" && value % 1 ? +value.toPrecision(7) : value);
  const frame = table(
    `First rows of ${name}`,
    shown.map((column) => [column.name, h("span.hint", column.kind)]),
    rows.map((row) => shown.map((column) => cell(row[column.name]))),
    { isGrid: true },
  );
  frame.classList.add("preview");
  return frame;
}
