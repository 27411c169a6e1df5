// The columns of all chosen datasets: leave some out, or correct what kind they are.

import { fill, h } from "../dom.js";
import { counted, fold } from "../format.js";
import { checkbox, field, labelled, row, select, table } from "../ui.js";

const KINDS = ["number", "category", "text", "date", "id"];
const MAX_LISTED = 50;

export class ColumnChoices {
  element;
  #leftOut = new Set();
  #pickers = [];
  #columns = new Map();
  #filter = h("input", { type: "search", oninput: () => this.#list() });
  #outlet = h("div.stack");

  constructor(onChange) {
    this.onChange = onChange;
    const content = h(
      "div.stack",
      h("div.grid.small", field("Find a column", this.#filter)),
      this.#outlet,
    );
    this.element = h(
      "details.card",
      { hidden: true, ontoggle: () => this.#list() },
      h("summary", "Leave out columns, or correct their kinds"),
      content,
    );
  }

  /** The names to ignore, of the columns that the datasets now have. */
  get ignore() {
    return [...this.#columns]
      .filter(([key]) => this.#leftOut.has(key))
      .map(([, column]) => column.name);
  }

  /** Every picker has its dataset. */
  update(pickers) {
    this.#pickers = pickers;
    const labels = pickers.map(({ dataset }) => fold(dataset.label ?? ""));
    this.#columns = new Map();
    for (const column of pickers.flatMap(({ dataset }) => dataset.columns)) {
      const key = fold(column.name);
      if (!column.width && !labels.includes(key) && !this.#columns.has(key))
        this.#columns.set(key, column);
    }
    this.element.hidden = !this.#columns.size;
    this.#list();
  }

  /** A button that leaves out the columns which some file lacks, if there are any. */
  remedy() {
    const isShared = ({ name }) => this.#pickers.every((picker) => picker.find(name));
    const odd = [...this.#columns].filter(
      ([key, column]) => !this.#leftOut.has(key) && column.kind !== "id" && !isShared(column),
    );
    const onclick = () => {
      for (const [key] of odd) this.#leftOut.add(key);
      this.onChange();
    };
    return (
      odd.length > 0 &&
      row(h("button", { onclick }, `Leave out ${counted(odd.length, "unmatched column")}`))
    );
  }

  #list() {
    if (!this.element.open) return;
    const found = [...this.#columns].filter(([key]) => key.includes(fold(this.#filter.value)));
    fill(
      this.#outlet,
      table(
        "Columns",
        ["Use", "Kind", "Found in"],
        found.slice(0, MAX_LISTED).map(([key, column]) => this.#row(key, column)),
      ),
      found.length > MAX_LISTED &&
        h("p.hint", `And ${found.length - MAX_LISTED} more. Find them by name.`),
    );
  }

  #row(key, { name, kind }) {
    const holders = this.#pickers.filter((picker) => picker.find(name));
    const toggle = ({ target }) => {
      this.#leftOut[target.checked ? "delete" : "add"](key);
      this.onChange();
    };
    const kinds = select(KINDS, kind, {
      name: `kind ${key}`,
      "aria-label": `Kind of ${name}`,
      disabled: !holders.every((picker) => picker.file), // A stored dataset's kinds are fixed.
      onchange: ({ target }) => holders.forEach((picker) => picker.changeKind(name, target.value)),
    });
    const where =
      holders.length === this.#pickers.length
        ? "all files"
        : `only ${holders.map((picker) => picker.role.toLowerCase()).join(", ")}`;
    return [
      labelled(
        checkbox({ name: `use ${key}`, checked: !this.#leftOut.has(key), onchange: toggle }),
        name,
      ),
      kinds,
      where,
    ];
  }
}
