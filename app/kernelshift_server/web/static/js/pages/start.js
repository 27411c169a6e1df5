// From two files to an explained shift and a served model.

import { bound, button, checkbox, field, select, ticked } from "../controls.js";
import { h } from "../dom.js";
import { fold } from "../format.js";
import { columnsOf, columnsView, mismatch, typedKinds } from "../parts/columns.js";
import { picker } from "../parts/picker.js";
import { isSparse } from "../parts/preview.js";
import { shiftTest } from "../parts/shift.js";
import { emptySlot, find, putFile, read } from "../parts/slot.js";
import {
  chosenMethod,
  chosenParams,
  emptyForm,
  learnsTargetLabels,
  trainingForm,
} from "../parts/training.js";
import { remembered, resource } from "../state.js";
import { heading, loaded, notice, row, vacant } from "../ui.js";

const LABEL_NAMES = ["label", "class", "target", "y"];

export function startPage() {
  const state = remembered(["start"], () => ({
    sources: [emptySlot()],
    target: emptySlot(),
    columns: { unticked: [], unmatched: [], kinds: [] },
    compared: 0,
    form: emptyForm(),
  }));
  return [
    heading(
      "Will your model work on the new data?",
      "Add labelled data from one place and new data from another. See what shifted, then train a model that is adapted to it.",
    ),
    loaded(resource("methods"), ({ items }) => journey(state, items)),
  ];
}

function journey(state, methods) {
  const { form } = state;
  const fileOf = (role, slot, label) => ({
    role,
    slot,
    label,
    reading: read(slot, label, state.columns.kinds),
  });
  const sources = state.sources.map((slot, i) =>
    fileOf(i ? `Source ${i + 1}` : "Source", slot, labelOf(slot, state)),
  );
  const chosen = sources.filter(({ slot }) => slot.name);
  const label = chosen[0]?.slot.latest?.dataset.label;
  const learns = learnsTargetLabels(chosenMethod(form, methods), chosenParams(form));
  const wanted = learns && form.usesTargetLabels && find(state.target, chosen[0]?.label);
  const target = fileOf("Target", state.target, state.target.label || wanted);

  const files = [...chosen, target];
  const areIn = chosen.length > 0 && files.every(({ slot }) => slot.latest);
  const areLabelled = areIn && chosen.every(isLabelled);
  const columns = areIn ? columnsOf(files, state.columns) : [];
  const unmatched = areLabelled && mismatch(columns, files, state.columns);
  const leftOut = columns.filter((column) => column.isLeftOut);
  const isTrainable = areLabelled && !unmatched;
  const data =
    isTrainable && files.every(({ reading }) => reading.value)
      ? {
          sources: chosen.map(({ reading }) => reading.value.id),
          target: target.reading.value.id,
          ignore: leftOut.map(({ name }) => name),
        }
      : null;

  const waiting =
    areIn && !areLabelled
      ? "Choose the source's label column above."
      : "The test starts as soon as both files are read.";
  return [
    step(
      1,
      "Add two files",
      filesView(state, sources, target),
      columnsView(columns, files, state.columns),
    ),
    step(
      2,
      "See the shift",
      data ? shift(state, chosen, target, leftOut) : unmatched || vacant(waiting),
    ),
    step(
      3,
      "Train and serve",
      isTrainable
        ? trainingForm(form, methods, {
            data,
            label,
            targetLabels: targetLabels(state, label, learns),
          })
        : vacant("Training needs the label, and files whose columns match."),
    ),
  ];
}

const isLabelled = ({ slot: { latest }, label }) =>
  latest.dataset.label && (label || isSparse(latest.dataset));

const step = (number, title, ...content) =>
  h("section.stack", h("h2.step", h("span", number), title), content);

/** The source's columns that the target lacks, and that could be a label. */
function lacking(source, target) {
  const unfit = source.latest?.dataset.columns.filter(
    ({ kind }) => !["category", "number"].includes(kind),
  );
  const isFit = (name) => !unfit?.some((column) => column.name === name);
  return target.names.length
    ? source.names.filter((name) => !find(target, name) && isFit(name))
    : [];
}

/** The user's choice, that of another source, or a column whose name leaves no doubt. */
function labelOf(source, { sources, target }) {
  if (source.label !== null) return source.label;
  const shared = sources.map((other) => find(source, other.label)).find(Boolean);
  const candidates = lacking(source, target).length ? lacking(source, target) : source.names;
  return shared ?? candidates.find((name) => LABEL_NAMES.includes(fold(name))) ?? null;
}

/** The one column that the target lacks is often the label, but a target can lack others too. */
function labelQuestion({ slot, label, reading }, target) {
  const [name, ...others] = lacking(slot, target);
  if (label || !name || others.length || !reading.value || isSparse(reading.value)) return null;
  return h(
    "div.notice.info.stack",
    h("p", `The target lacks “${name}”. Is that the column to predict? If not, choose it above.`),
    row(button(`Yes, predict “${name}”`, () => (slot.label = name))),
  );
}

function filesView(state, sources, target) {
  /** Files beyond the first fill the empty slots, and then become further sources. */
  const spreadFrom =
    (slot) =>
    (first, ...others) => {
      putFile(slot, first);
      for (const file of others) {
        const free = [state.target, ...state.sources].find(({ name }) => !name);
        if (free) putFile(free, file);
        else state.sources.push(putFile(emptySlot(), file));
      }
    };
  const fileCard = ({ role, slot, reading }, tone, hint, label, ...more) =>
    h(
      "section.card.stack",
      { key: role, "aria-label": role },
      h("div", h("h3", h(`span.dot.${tone}`), role), h("p.hint", hint)),
      picker(slot, reading, {
        role,
        label,
        onFiles: spreadFrom(slot),
        kinds: typedKinds(state.columns),
      }),
      more,
    );
  function swap() {
    [state.sources[0], state.target] = [state.target, state.sources[0]];
    if (!state.target.isLabelStored) state.target.label = null;
  }
  return [
    h(
      "div.grid",
      sources.map((file) =>
        fileCard(
          file,
          "source",
          "Rows whose right answer you know.",
          file.label,
          labelQuestion(file, state.target),
        ),
      ),
      fileCard(target, "target", "Rows from where the model must work. They need no labels."),
    ),
    row(
      button("Add another source", () => state.sources.push(emptySlot()), { kind: "plain" }),
      state.target.name && button("Swap source and target", swap, { kind: "plain" }),
    ),
  ];
}

function shift(state, sources, target, leftOut) {
  const source = sources[state.compared] ?? sources[0];
  const isInPair = ({ holders }) => holders.includes(source) || holders.includes(target);
  const ignore = leftOut.filter(isInPair).map(({ name }) => name);
  const choices = sources.map(({ slot }, i) => [i, slot.name]);
  const list = select(choices, {
    ...bound(state, "compared"),
    value: `${sources.indexOf(source)}`,
  });
  return [
    sources.length > 1 && h("div.grid.small", field("Compare the target with", list)),
    shiftTest(source.reading.value, target.reading.value, ignore),
  ];
}

/** The target's labels count only on request, and only with a method that can learn from them. */
function targetLabels({ target, form }, label, learns) {
  const own = find(target, label);
  if (isSparse(target.latest.dataset)) return null;
  if (target.isLabelStored)
    return notice(
      "info",
      `The target has labels, and this method ${learns ? "learns from" : "is only checked on"} them.`,
    );
  if (!own) return null;
  if (!learns)
    return h("p.hint", `This method does not learn from the target's labels in “${own}”.`);
  return checkbox(
    `Also learn from the labels in the target's “${own}”. Leave this off to measure accuracy with them later.`,
    ticked(form, "usesTargetLabels"),
  );
}
