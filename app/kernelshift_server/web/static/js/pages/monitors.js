import * as api from "../api.js";
import { path } from "../api.js";
import { legend } from "../charts/frame.js";
import { timeline } from "../charts/timeline.js";
import { h } from "../dom.js";
import { count, counted, listed } from "../format.js";
import { fileScorer } from "../parts/files.js";
import {
  action,
  badge,
  card,
  checkbox,
  field,
  figures,
  finding,
  heading,
  labelled,
  live,
  NAME_HINT,
  NAME_RULE,
  problem,
  row,
  select,
  table,
  when,
} from "../ui.js";

const REFRESH_MILLISECONDS = 1000;
const COLUMNS_NAMED = 5;
const LEGEND = [
  ["info", "Shift of the latest rows (MMD²)"],
  ["warn", "Threshold"],
  ["bad", "Alarm"],
];
const CAUSES = {
  gaps: " (values are missing)",
  unseen: " (values that the reference lacks)",
  stuck: " (stuck at one value)",
  moved: "",
};

const stateBadge = ({ state }) => badge(state, state === "ok" ? "good" : "bad");
const modelOf = (monitor) => monitor.model?.split(/[:@]/)[0];
const monitorLink = (name) => path`#/monitors/${name}`;

export async function monitorsPage(signal) {
  return [
    heading(
      "Monitors",
      "A monitor watches the rows that a model is asked about, and raises an alarm when they shift.",
    ),
    await monitorList(signal),
  ];
}

/** All monitors or those of one model, and a form for another. */
export async function monitorList(signal, model) {
  const load = async () =>
    (await api.all("monitors", { history: 0 })).filter(
      (monitor) => !model || modelOf(monitor) === model,
    );
  const line = (monitor) => [
    h("a", { href: monitorLink(monitor.name), name: monitor.name }, h("strong", monitor.name)),
    stateBadge(monitor),
    monitor.model ?? "A dataset",
    monitor.seen,
  ];
  const draw = (monitors) =>
    monitors.length > 0 &&
    h(
      "div.card",
      table("Monitors", ["Monitor", "State", "Watches", "Rows seen"], monitors.map(line)),
    );
  const models = model ? [model] : (await api.all("models")).map(({ name }) => name);
  return [
    await live(signal, 3 * REFRESH_MILLISECONDS, load, draw),
    models.length ? creation(models) : h("p.muted", "Train a model first, and then watch it here."),
  ];
}

function creation(models) {
  const suggest = () => (name.defaultValue = `${model.value.slice(0, 100)}-watch`);
  const [name, retrain, errors] = [h("input", NAME_RULE), checkbox({}), h("div")];
  const model = select(models, models[0], { onchange: suggest });
  const create = async () => {
    await api.post("monitors", { name: name.value, model: model.value, retrain: retrain.checked });
    location.hash = monitorLink(name.value);
  };
  suggest();
  return card(
    "Watch for the next shift",
    "The monitor follows whichever version is in production.",
    h(
      "form.stack",
      { onsubmit: action(errors, create) },
      h("div.grid", field("Model", model), field("Monitor name", name, NAME_HINT)),
      labelled(
        retrain,
        "After an alarm, train a candidate version on the new rows. It is not served until you promote it.",
      ),
      row(h("button.primary", "Start watching")),
      errors,
    ),
  );
}

export async function monitorPage(signal, name) {
  const route = path`monitors/${name}`;
  const errors = h("div");
  const { model } = await api.get(route, { history: 0 });
  const remove = async () => {
    if (!confirm(`Delete the monitor ${name} and its history?`)) return;
    await api.remove(route);
    location.hash = "#/monitors";
  };

  const draw = (monitor, refresh) => [
    h(
      "div.row.apart",
      row(h("h1", name), stateBadge(monitor)),
      row(
        monitor.state === "alarm" &&
          h(
            "button",
            {
              name: "reset",
              onclick: action(errors, () => api.post(`${route}/reset`).then(refresh)),
            },
            "Reset the alarm",
          ),
        h("button", { name: "delete", onclick: action(errors, remove) }, "Delete"),
      ),
    ),
    errors,
    monitor.problem && problem(monitor.problem),
    monitor.state === "alarm" &&
      finding("bad", "The data has shifted", where(monitor.alarms.at(-1))),
    h("div.card", overview(monitor)),
    card(
      "Shift over time",
      null,
      monitor.history.length
        ? [legend(LEGEND), timeline(monitor.history, monitor.alarms)]
        : h("p.muted", `The chart starts after the first ${counted(monitor.window, "row")}.`),
    ),
    monitor.alarms.length > 0 && card("Alarms", null, alarms(monitor)),
  ];

  const sent = (_, file) => h("p", `The model has scored ${file.name}.`);
  return [
    await live(signal, REFRESH_MILLISECONDS, () => api.get(route), draw),
    model &&
      card(
        "Send new rows",
        "Your programs' predictions reach the monitor by themselves. So do those of a file.",
        fileScorer(model, sent),
      ),
  ];
}

const named = ({ features }) =>
  listed(features.slice(0, COLUMNS_NAMED).map(({ name, cause }) => `“${name}”${CAUSES[cause]}`));
const where = (alarm) => alarm?.columns.length > 0 && `Most of all in ${named(alarm)}.`;

const overview = (monitor) =>
  figures(
    monitor.model && [
      "Model",
      h("a", { href: path`#/models/${modelOf(monitor)}` }, monitor.model),
      `version ${monitor.version}`,
    ],
    [
      "Rows seen",
      count(monitor.seen),
      monitor.dropped > 0 && `${count(monitor.dropped)} more came too fast`,
    ],
    ["Window", counted(monitor.window, "row")],
    ["False alarms", `1 in ${count(monitor.expected_run_length)}`, "rows, on average"],
    monitor.collected != null && [
      "Collected to retrain",
      `${count(monitor.collected)} of ${count(monitor.retrain_rows)}`,
    ],
  );

const alarms = (monitor) =>
  table(
    "Alarms",
    ["When", "Shifted columns", "Retraining", "At row"],
    monitor.alarms
      .toReversed()
      .map((alarm) => [
        when(alarm.at),
        h("span.prose", named(alarm)),
        alarm.job ? h("a", { href: "#/jobs" }, "Started") : alarm.note,
        alarm.seen,
      ]),
  );
