import * as api from "../api.js";
import { path } from "../api.js";
import { legend } from "../charts/frame.js";
import { timeline } from "../charts/timeline.js";
import { bound, button, checkbox, field, submit } from "../controls.js";
import { h } from "../dom.js";
import { count, counted } from "../format.js";
import { alarmFinding, alarmsCard, candidateCard, modelOf } from "../parts/alarms.js";
import { fileSender } from "../parts/files.js";
import { performanceCard } from "../parts/performance.js";
import { fileScorer } from "../parts/scoring.js";
import { action, part, resource } from "../state.js";
import { card, figures, link, loaded, notice, problem, row } from "../ui.js";
import { RETRAIN_CHOICE, stateBadge } from "./monitors.js";

const REFRESH_MILLISECONDS = 1000;
const LEGEND = [
  ["info", "Shift of the latest rows (MMD²)"],
  ["warn", "Threshold"],
  ["bad", "Alarm"],
];

export function monitorPage(name) {
  const route = path`monitors/${name}`;
  return loaded(
    resource(route, {}, () => REFRESH_MILLISECONDS),
    (monitor) => [
      title(monitor, route),
      problem(monitor.problem),
      monitor.state === "alarm" && monitor.alarms.length > 0 && alarmFinding(monitor.alarms.at(-1)),
      candidateCard(monitor),
      h("div.card", overview(monitor)),
      monitor.performance && performanceCard(monitor),
      shiftCard(monitor),
      alarmsCard(monitor),
      h("div.grid", monitor.model && newRows(monitor), outcomes(monitor, route)),
      monitor.model && retraining(monitor, route),
    ],
  );
}

function title(monitor, route) {
  const acting = action(["monitor"]);
  async function remove() {
    if (!confirm(`Delete the monitor ${monitor.name}, with its history and its log?`)) return;
    await api.remove(route);
    location.hash = "#/monitors";
  }
  return [
    h(
      "div.row.apart",
      row(h("h1", monitor.name), stateBadge(monitor)),
      row(
        monitor.state === "alarm" &&
          button(
            "Reset the alarm",
            acting.does(() => api.post(`${route}/reset`)),
          ),
        button("Delete", acting.does(remove)),
      ),
    ),
    problem(acting.error),
  ];
}

const overview = (monitor) =>
  figures(
    monitor.model && [
      "Model",
      link(path`#/models/${modelOf(monitor)}`, monitor.model),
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

const shiftCard = ({ history, alarms, window }) =>
  card(
    "Shift over time",
    null,
    history.length
      ? [
          legend(LEGEND),
          timeline(
            history,
            alarms.filter(({ kind }) => kind === "shift"),
          ),
        ]
      : h("p.muted", `The chart starts after the first ${counted(window, "row")}.`),
  );

const newRows = ({ model }) =>
  card(
    "Send new rows",
    "Your programs' predictions reach the monitor by themselves. So do those of a file.",
    fileScorer(model, (_, file) => h("p", `The model has scored ${file.name}.`)),
  );

function outcomes({ identifier }, route) {
  if (!identifier) return identifierForm(route);
  const send = (file, options) => api.post(`${route}/outcomes`, file, options);
  const view = ({ matched, unmatched, incomplete }, file) =>
    notice(
      unmatched || incomplete ? "warn" : "good",
      `${file.name}: ${counted(matched, "outcome")} matched an answer.`,
      unmatched > 0 && ` Kept until their answer comes: ${count(unmatched)}.`,
      incomplete > 0 && ` Left out for lack of an identifier or a label: ${count(incomplete)}.`,
    );
  return card(
    "Send outcomes",
    `What became of the rows: a file with “${identifier}” and the label. A later outcome corrects an earlier one.`,
    fileSender("File of outcomes", send, view, [["Label column", "label"]]),
  );
}

function identifierForm(route) {
  const form = part(["identifier"], () => ({ identifier: "" }));
  const starting = action(["start log", form.identifier]);
  return card(
    "Measure with outcomes",
    "Name the column that identifies a row. Answers are then logged, to be joined to their outcomes.",
    h(
      "form.stack",
      { onsubmit: starting.does(() => api.patch(route, form)) },
      field("Identifier column", h("input", { required: true, ...bound(form, "identifier") })),
      row(submit("Start logging", starting.isBusy)),
      problem(starting.error),
    ),
  );
}

function retraining(monitor, route) {
  const acting = action(["retraining"]);
  const switching = action(["switch retraining"]);
  const wanted = part(["retraining wanted"], () => ({ retrain: monitor.retrain }));
  const oninput = switching.does(() =>
    api.patch(route, Object.assign(wanted, { retrain: !monitor.retrain })),
  );
  const now = acting.does(() => api.post(`${route}/retrain`));
  return card(
    "Retraining",
    "While it is on, the monitor keeps the rows that it is sent. Their outcomes serve as labels.",
    checkbox(RETRAIN_CHOICE, { checked: (switching.isBusy ? wanted : monitor).retrain, oninput }),
    monitor.retrain && row(button("Retrain now", now, { isOff: acting.isBusy })),
    acting.value &&
      notice(
        "info",
        acting.value.collected == null
          ? "A retraining was started. It shows at the top."
          : `It starts once ${counted(monitor.retrain_rows, "row")} have come.`,
      ),
    problem(switching.error ?? acting.error),
  );
}
