import * as api from "../api.js";
import { path } from "../api.js";
import {
  bound,
  checkbox,
  field,
  NAME_HINT,
  NAME_RULE,
  select,
  submit,
  ticked,
} from "../controls.js";
import { h } from "../dom.js";
import { modelOf } from "../parts/alarms.js";
import { picker } from "../parts/picker.js";
import { emptySlot, read } from "../parts/slot.js";
import { action, answer, part } from "../state.js";
import { badge, card, disclosure, heading, link, loaded, problem, row, table } from "../ui.js";

const REFRESH_MILLISECONDS = 3000;

export const RETRAIN_CHOICE =
  "After an alarm, train a candidate version on the new rows. It is not served until you promote it.";
export const stateBadge = ({ state }) => badge(state, state === "ok" ? "good" : "bad");
const monitorLink = (name) => path`#/monitors/${name}`;

export const monitorsPage = () => [
  heading(
    "Monitors",
    "A monitor raises an alarm when the rows that a model is asked about shift, or when its answers get worse.",
  ),
  monitorList(),
  disclosure("Watch a model that runs elsewhere", ownModelForm),
];

/** All monitors or those of one model, and a form for another. */
export function monitorList(model) {
  const monitors = answer(["monitors"], () => api.all("monitors", { history: 0 }), {
    every: () => REFRESH_MILLISECONDS,
  });
  const line = (monitor) => ({
    key: monitor.name,
    cells: [
      link(monitorLink(monitor.name), h("strong", monitor.name)),
      stateBadge(monitor),
      monitor.model ?? "A dataset",
      monitor.seen,
    ],
  });
  function list(all) {
    const rows = all.filter((monitor) => !model || modelOf(monitor) === model).map(line);
    return (
      rows.length > 0 &&
      h("div.card", table("Monitors", ["Monitor", "State", "Watches", "Rows seen"], rows))
    );
  }
  const names = async () => (model ? [model] : (await api.all("models")).map(({ name }) => name));
  return [loaded(monitors, list), loaded(answer(["model names"], names), creation)];
}

function creation(models) {
  if (!models.length) return h("p.muted", "Train a model first, and then watch it here.");
  const form = part(["new monitor"], () => ({ model: models[0], name: null, retrain: false }));
  const request = { ...form, name: form.name ?? `${form.model.slice(0, 100)}-watch` };
  return card(
    "Watch for the next shift",
    "The monitor follows whichever version is in production.",
    creationForm(
      form,
      request,
      field("Model", select(models, bound(form, "model"))),
      checkbox(RETRAIN_CHOICE, ticked(form, "retrain")),
    ),
  );
}

function ownModelForm() {
  const form = part(["own model"], () => ({
    slot: emptySlot(),
    name: "",
    answer: "",
    probability: "",
  }));
  const { slot } = form;
  const reading = read(slot, slot.label);
  const columns = slot.names.filter((name) => name !== slot.label);
  const chosen = (name) => (columns.includes(form[name]) ? form[name] : null);
  const choice = (name, none, required) =>
    select([["", none], ...columns], { ...bound(form, name), value: chosen(name), required });
  const request = {
    name: form.name,
    dataset: reading.value?.id,
    answer: chosen("answer"),
    probability: chosen("probability"),
  };
  return card(
    "Your own model",
    "Give labelled rows with your model's answers. Your program then sends the monitor new rows with theirs.",
    picker(slot, reading, { role: "Reference", label: slot.label }),
    reading.value?.label &&
      creationForm(form, request, [
        field("Column of its answers", choice("answer", "Choose a column…", true)),
        field("Column of its probabilities", choice("probability", "None")),
      ]),
  );
}

function creationForm(form, request, fields, ...more) {
  const creating = action(["create", request]);
  const onsubmit = creating.does(async () => {
    await api.post("monitors", request);
    location.hash = monitorLink(request.name);
  });
  const name = h("input", { ...NAME_RULE, ...bound(form, "name", request.name) });
  return h(
    "form.stack",
    { onsubmit },
    h("div.grid", fields, field("Monitor name", name, NAME_HINT)),
    more,
    row(submit("Start watching", creating.isBusy)),
    problem(creating.error),
  );
}
