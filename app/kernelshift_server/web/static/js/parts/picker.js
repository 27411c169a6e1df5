// A slot on the page: upload a file or choose a stored one, preview it, and say which is the label.

import { bound, button, field, select } from "../controls.js";
import { h } from "../dom.js";
import { some } from "../format.js";
import { busy, disclosure, notes, table, when } from "../ui.js";
import { dropZone, readingFailure, readingForm } from "./files.js";
import { pagedList } from "./list.js";
import { isSparse, previewTable, sizeOf } from "./preview.js";
import { clear, putFile, putStored } from "./slot.js";

const CLASSES_NAMED = 6;
const STORED_LISTED = 5;

/**
 * `label` is the one in force, if the user may choose it. `onFiles` takes several files at once,
 * and `kinds` has the `text` of the kinds that all files share, and `set(text)`.
 */
export function picker(slot, reading, { role, label, onFiles, kinds }) {
  if (!slot.name) {
    const take = onFiles ?? ((file) => putFile(slot, file));
    return h(
      "div.stack",
      dropZone(`${role} file`, take, { multiple: Boolean(onFiles) }),
      disclosure("Or use a stored dataset", () => storedList(slot, role), { id: slot.id }),
    );
  }
  const { dataset, rows } = slot.latest ?? {};
  const asksLabel = label !== undefined;

  // A file that cannot be read has no columns to choose from, so these are typed.
  const typed = [
    asksLabel && !dataset && ["Label column", "label"],
    kinds && ["Kinds", "kinds", "postcode:category"],
  ].filter(Boolean);
  function onOptions({ label: typedLabel, kinds: typedKinds, ...options }) {
    Object.assign(slot.options, options);
    if (typedLabel) slot.label = typedLabel;
    if (typedKinds !== undefined) kinds.set(typedKinds);
  }

  return h(
    "div.stack",
    h(
      "div.row.apart",
      h("p", h("strong", slot.name), " ", dataset && h("span.hint", sizeOf(dataset))),
      button("Replace", () => clear(slot), { kind: "plain", label: `Replace the ${role} file` }),
    ),
    dataset && [
      previewTable(dataset, rows),
      asksLabel && !isSparse(dataset) && labelChoice(slot, label, reading.value),
      notes(reading.value?.notes),
    ],
    !reading.value &&
      !reading.error && [
        busy("Reading…"),
        slot.file && h("progress", { "aria-label": "Upload", value: reading.share ?? 0 }),
      ],
    readingFailure(reading, slot.file, onOptions),
    slot.file &&
      (dataset || reading.error) &&
      readingForm(slot.id, { ...slot.options, kinds: kinds?.text }, onOptions, typed),
  );
}

function storedList(slot, role) {
  const line = (dataset) => ({
    key: dataset.id,
    cells: [
      h(
        "div",
        h("strong", dataset.name),
        h(
          "p.hint",
          `${sizeOf(dataset)}${dataset.label ? ", labelled" : ""} · `,
          when(dataset.created_at),
        ),
      ),
      button("Use", () => putStored(slot, dataset), { label: `Use ${dataset.name}` }),
    ],
  });
  return pagedList({
    route: "datasets",
    noun: "datasets",
    id: role,
    size: STORED_LISTED,
    empty: h("p.muted", "None is stored yet."),
    view: (datasets) =>
      table(`Stored datasets as ${role}`, ["Dataset", ""], datasets.map(line), { isGrid: true }),
  });
}

function labelChoice(slot, label, dataset) {
  const classes = dataset?.classes.map(String) ?? [];
  return field(
    "Label: the column to predict",
    select([["", "Choose a column…"], ...slot.names], bound(slot, "label", label ?? "")),
    dataset?.is_numeric
      ? "The labels are numbers."
      : classes.length > 0 && `Labels: ${some(classes, CLASSES_NAMED)}.`,
  );
}
