// The version that is shown beside another, or beside the user's own answers.

import * as api from "../api.js";
import { path } from "../api.js";
import { bound, field, select } from "../controls.js";
import { h } from "../dom.js";
import { brief, count, fold, listed, percent } from "../format.js";
import { answer, part, resource } from "../state.js";
import { card, disclosure, loaded, table, when } from "../ui.js";
import { evaluationView } from "./evaluation.js";
import { picker } from "./picker.js";
import { datasetNames, decisionOf } from "./report.js";
import { emptySlot, read } from "./slot.js";
import { refOf, verdictBadge } from "./verdict.js";

const OWN = "column ";

export function comparison(versions, shown) {
  const others = versions.filter(
    ({ version, task }) => version !== shown.version && task === shown.task,
  );
  const state = part(["comparison", refOf(shown)], () => {
    const rival = others.find(({ aliases }) => aliases.includes("production")) ?? others[0];
    return { slot: emptySlot(), against: rival ? refOf(rival) : "", by: "" };
  });
  const { slot } = state;
  const known = new Set(
    [...shown.columns.map(({ name }) => name), ...(shown.set_aside?.ignore ?? [])].map(fold),
  );
  const identifiers = slot.latest?.dataset.columns.filter(({ kind }) => kind === "id") ?? [];
  const extra = slot.names.filter(
    (name) => !known.has(fold(name)) && !identifiers.some((column) => column.name === name),
  );
  // The one column that the version does not know is likely the label.
  const label = slot.label ?? (extra.length === 1 ? extra[0] : null);
  const reading = read(slot, label);

  const isInput = (name) => shown.columns.some((column) => fold(column.name) === fold(name));
  const unused = slot.names.filter((name) => label && name !== label && !isInput(name));
  const rivals = [
    ["", "Nothing"],
    ...others.map((version) => [refOf(version), `Version ${version.version}`]),
    ...unused.map((name) => [OWN + name, `Your answers in “${name}”`]),
  ];
  const against = rivals.some(([value]) => value === state.against) ? state.against : "";
  const rival = others.find((version) => refOf(version) === against);
  const groupings = slot.names.filter((name) => name !== label);
  const by = groupings.includes(state.by) ? state.by : "";
  const request = reading.value?.label && {
    dataset: reading.value.id,
    against: against.startsWith(OWN) ? { column: against.slice(OWN.length) } : against || null,
    by: by || null,
  };
  const evaluation =
    request &&
    answer(["evaluate", refOf(shown), request], () =>
      api.post(path`models/${refOf(shown)}/evaluate`, request),
    );

  return [
    h(
      "div.grid",
      card(
        `Compare version ${shown.version}`,
        "With another version, or with a column of your own model's answers in the labelled file.",
        field("Against", select(rivals, { ...bound(state, "against"), value: against })),
        rival && settings([shown, rival]),
      ),
      card(
        "Measure accuracy",
        "Only labelled rows from the target can tell how good a version is there.",
        picker(slot, reading, { role: "Labelled", label }),
        label &&
          field(
            "Break down by",
            select([["", "Nothing"], ...groupings], { ...bound(state, "by"), value: by }),
          ),
      ),
    ),
    evaluation &&
      card(
        `Measured on ${slot.name}`,
        null,
        loaded(evaluation, (result) => evaluationView(result, "now"), "Measuring…"),
      ),
    disclosure("Earlier measurements", () => kept(shown)),
  ];
}

function kept(version) {
  const entry = ({ id, dataset_name: name, by, created_at: at, result }) =>
    disclosure([name, by && ` by “${by}”`, ", ", when(at)], () => evaluationView(result, id), {
      id,
    });
  return loaded(resource(path`models/${refOf(version)}/evaluations`), ({ items }) =>
    items.length ? h("div.card.stack", items.map(entry)) : h("p.muted", "There are none."),
  );
}

function settings(pair) {
  const line = (title, read) => [title, ...pair.map(read)];
  const names = [...new Set(pair.flatMap(({ params }) => Object.keys(params)))];
  const params = names.map((name) => line(name, ({ params }) => brief(params[name])));
  const rows = [
    line("Verdict", verdictBadge),
    line("Method", ({ method }) => method),
    line("Source", (version) => listed(datasetNames(version, "source")) || null),
    line("Target", (version) => listed(datasetNames(version, "target")) || null),
    line("Changed by adapting", ({ report }) =>
      report.changed == null ? null : percent(report.changed),
    ),
    line("Columns", ({ columns }) => count(columns.length)),
    line("Classes", ({ classes }) => (classes.length ? count(classes.length) : null)),
    line("Answers with", decisionOf),
    ...params.filter(([, first, second]) => first !== second),
  ];
  const header = ["", ...pair.map(({ version }) => `Version ${version}`)];
  return table("Settings", header, rows, { isGrid: true });
}
