// The columns of all chosen files: leave some out, or correct what kind they are.
//
// `choices` has the columns that the user `unticked`, those to leave out while they are
// `unmatched`, and `kinds` as [column, kind] pairs. A column goes by its folded name in all three.

import { bound, button, checkbox, field, select } from "../controls.js";
import { h } from "../dom.js";
import { counted, fold, listed, named } from "../format.js";
import { part } from "../state.js";
import { disclosure, problem, row, table } from "../ui.js";

const KINDS = ["number", "category", "text", "date", "id"];

/** Each file has a `role` and a `slot`. A column says who holds it, and if it is left out. */
export function columnsOf(files, choices) {
  const labels = files.map(({ slot }) => fold(slot.latest.dataset.label ?? ""));
  const columns = new Map();
  for (const file of files) {
    for (const { name, kind, width } of file.slot.latest.dataset.columns) {
      const key = fold(name);
      if (width || labels.includes(key)) continue;
      if (!columns.has(key)) columns.set(key, { key, name, kind, holders: [] });
      columns.get(key).holders.push(file);
    }
  }
  return [...columns.values()].map((column) => {
    const isUnmatched = column.holders.length < files.length && column.kind !== "id";
    const isLeftOut =
      choices.unticked.includes(column.key) ||
      (isUnmatched && choices.unmatched.includes(column.key));
    return { ...column, isUnmatched, isLeftOut };
  });
}

/** The kinds as they are typed: `zip:category, note:text`. */
export const typedKinds = (choices) => ({
  text: choices.kinds.map((pair) => pair.join(":")).join(", "),
  set(text) {
    if (text === this.text) return;
    const pairs = [...text.matchAll(/([^,]+):\s*(\w+)/g)];
    choices.kinds = pairs.map(([, name, kind]) => [fold(name), kind.toLowerCase()]);
  },
});

/** Which file lacks which columns, with the remedy. Null if all match. */
export function mismatch(columns, files, choices) {
  const odd = columns.filter((column) => column.isUnmatched && !column.isLeftOut);
  if (!odd.length) return null;
  const lacks = files.flatMap((file) => {
    const names = odd.filter(({ holders }) => !holders.includes(file)).map(({ name }) => name);
    const who = /\d/.test(file.role) ? file.role : `The ${file.role.toLowerCase()}`;
    return names.length ? [`${who} lacks ${named(names)}.`] : [];
  });
  const leaveOut = () => choices.unmatched.push(...odd.map(({ key }) => key));
  return problem(
    `${lacks.join(" ")} A model can use only the columns that all files have.`,
    row(button(`Leave out ${counted(odd.length, "unmatched column")}`, leaveOut)),
  );
}

export function columnsView(columns, files, choices) {
  const leftOut = columns.filter((column) => column.isLeftOut).map(({ name }) => name);
  const finder = part(["column finder"], () => ({ text: "" }));
  const content = () => [
    h(
      "div.grid.small",
      field("Find a column", h("input", { type: "search", ...bound(finder, "text") })),
    ),
    table(
      "Columns",
      ["Use", "Kind", "Found in"],
      columns
        .filter(({ key }) => key.includes(fold(finder.text)))
        .map((column) => line(column, files, choices)),
    ),
  ];
  return (
    columns.length > 0 &&
    h(
      "div.card.slim.stack",
      leftOut.length > 0 && h("p", `Left out: ${named(leftOut)}.`),
      disclosure("Leave out columns, or correct their kinds", content),
    )
  );
}

function line({ key, name, kind, holders, isUnmatched, isLeftOut }, files, choices) {
  function toggle({ target }) {
    for (const list of ["unticked", "unmatched"])
      choices[list] = choices[list].filter((other) => other !== key);
    if (!target.checked) choices[isUnmatched ? "unmatched" : "unticked"].push(key);
  }
  const setKind = ({ target }) =>
    (choices.kinds = [...new Map(choices.kinds).set(key, target.value)]);
  const isFixed = !holders.every(({ slot }) => slot.file);
  const kinds = select(KINDS, {
    "aria-label": `Kind of ${name}`,
    disabled: isFixed,
    title: isFixed && "A stored dataset's kinds are fixed. Choose its file again to change them.",
    value: (!isFixed && new Map(choices.kinds).get(key)) || kind,
    oninput: setKind,
  });
  const roles = holders.map(({ role }) => role.toLowerCase());
  return {
    key,
    cells: [
      checkbox(name, { checked: !isLeftOut, oninput: toggle }),
      kinds,
      holders.length === files.length ? "all files" : `only ${listed(roles)}`,
    ],
  };
}
