// A slot holds one file or stored dataset, and gives it as a dataset with a given label and kinds.
// Nothing that it stored is ever deleted, as someone else may have picked it since.

import * as api from "../api.js";
import { path } from "../api.js";
import { fold } from "../format.js";
import { answer, redraw } from "../state.js";

const PREVIEW_ROWS = 5;
const SETTLE_MILLISECONDS = 350; // Arrow keys change a closed list at every step.

export const emptySlot = () => ({
  id: Math.random(),
  name: null,
  file: null,
  options: {},
  /** The label that the user chose, or that a stored dataset came with. */
  label: null,
  isLabelStored: false,
  /** Of all columns, the label's too. */
  names: [],
  /** The id of the dataset for each way in which the file has been read. */
  readings: {},
  /** The latest dataset and its first rows, which stay in view while the next is read. */
  latest: null,
});

export const clear = (slot) => Object.assign(slot, emptySlot());
export const putFile = (slot, file) => Object.assign(clear(slot), { name: file.name, file });

export const putStored = (slot, dataset) =>
  Object.assign(clear(slot), {
    name: dataset.name,
    label: dataset.label,
    isLabelStored: Boolean(dataset.label),
    names: namesOf(dataset),
    readings: { [JSON.stringify({ label: dataset.label })]: dataset.id },
  });

const namesOf = ({ columns, label }) => [...columns.map(({ name }) => name), label].filter(Boolean);

/** The spelling of a column's name in the slot, if it has such a column. */
export const find = (slot, name) =>
  name ? slot.names.find((own) => fold(own) === fold(name)) : undefined;

/** An answer whose value is the dataset. `kinds` are the [column, kind] pairs of all files. */
export function read(slot, label, kinds = []) {
  if (!slot.name) return {};
  const own = kinds.filter(([name]) => !slot.names.length || find(slot, name));
  const query = {
    ...slot.options,
    label: label || null,
    kinds: own.length ? JSON.stringify(Object.fromEntries(own)) : undefined,
  };
  return answer(["reading", slot.id, query], async (reading) => {
    if (slot.latest) await api.sleep(SETTLE_MILLISECONDS);
    if (!reading.isWanted) return;
    const dataset = await datasetFor({ ...slot }, query, (share) => {
      reading.share = share;
      redraw();
    });
    const preview = api.get(path`datasets/${dataset.id}/rows`, { limit: PREVIEW_ROWS });
    const rows = (await api.optional(preview))?.rows ?? [];
    if (!reading.isWanted) return;
    const [names, known] = [namesOf(dataset), new Set(slot.names)];
    // The same columns keep their order, whichever of them is the label.
    if (names.length !== known.size || !names.every((name) => known.has(name))) slot.names = names;
    slot.latest = { dataset, rows, toJSON: () => null }; // Rows are too large to remember.
    return dataset;
  });
}

async function datasetFor({ file, readings }, query, onProgress) {
  const way = JSON.stringify(query);
  const kept = readings[way] && (await api.optional(api.get(path`datasets/${readings[way]}`)));
  // From the file while we have it: a stored column of numbers has lost its spelling.
  const dataset =
    kept || (await (file ? upload(file, query, onProgress) : relabel(readings, query.label)));
  readings[way] = dataset.id;
  return dataset;
}

/** Until a file has been read, nobody knows whether it has the columns whose kinds were set. */
function upload(file, query, onProgress) {
  const send = (query) => api.json("POST", "datasets", { body: file, query, onProgress });
  return send(query).catch((error) => {
    if (!error.detail?.includes("`kinds` is wrong")) throw error;
    return send({ ...query, kinds: null });
  });
}

/** From the latest reading that has no label, as labelling one drops its former label. */
async function relabel(readings, label) {
  const ways = Object.keys(readings);
  const way = ways.findLast((each) => !JSON.parse(each).label) ?? ways[0];
  const stored = way && (await api.optional(api.get(path`datasets/${readings[way]}`)));
  if (!stored) throw new Error("This file is not stored, or no longer. Choose it again.");
  if (!label || label === stored.label) return stored;
  return api.post(path`datasets/${stored.id}/labels`, null, { label });
}
