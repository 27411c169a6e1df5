// A dataset's size and its first rows.

import { h } from "../dom.js";
import { counted } from "../format.js";
import { table } from "../ui.js";

const PREVIEW_COLUMNS = 40;

/** Of a dataset or a version. Such a file has one stand-in column, and brings its own labels. */
export const isSparse = ({ columns }) => Boolean(columns[0].width);

export function sizeOf({ rows, columns, label }) {
  const width = columns.reduce((sum, column) => sum + (column.width ?? 1), label ? 1 : 0);
  return `${counted(rows, "row")}, ${counted(width, "column")}`;
}

/** A user's number is shown as it is, and not rounded as a figure would be. */
export const cellOf = (value) =>
  value == null || typeof value === "object"
    ? value
    : String(typeof value === "number" && value % 1 ? +value.toPrecision(7) : value);

export function previewTable({ name, columns, label }, rows) {
  const all = [...(label ? [{ name: label, kind: "label" }] : []), ...columns];
  const shown = all.slice(0, PREVIEW_COLUMNS);
  return [
    h(
      "div.preview",
      table(
        `First rows of ${name}`,
        shown.map((column) => [column.name, h("span.hint", column.kind)]),
        rows.map((row) => shown.map((column) => cellOf(row[column.name]))),
        { isGrid: true },
      ),
    ),
    all.length > shown.length &&
      h("p.hint", `These are the first ${shown.length} of ${counted(all.length, "column")}.`),
  ];
}
