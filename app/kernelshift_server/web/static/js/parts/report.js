// A version's report. Each method fills other parts of it, and a model file may hold anything.

import { bars } from "../charts/bars.js";
import { legend } from "../charts/frame.js";
import { histogram } from "../charts/histogram.js";
import { h } from "../dom.js";
import { brief, count, figureOf, listed, number, percent, sentence } from "../format.js";
import { badge, card, disclosure, figures, table } from "../ui.js";
import { verdictOf } from "./verdict.js";

const FIRST_ROWS = 5;

export function reportView(version) {
  const { report } = version;
  const whole = JSON.stringify(
    { params: version.params, rule: version.rule, seed: version.seed, report },
    null,
    2,
  );
  return [
    verdictOf(version),
    h("div.card", overview(version)),
    report.scores && scores(report.scores),
    h(
      "div.grid",
      classShares(report),
      weighing(
        report.kernel_weights,
        "Kernel weights",
        "How much each measure of likeness counts.",
      ),
      weighing(report.members, "Members of the mix", "How much each kernel machine counts."),
      sourceWeights(version),
      worthLabelling(report),
    ),
    report.candidates?.length > 0 && candidates(report.candidates, version.method),
    report.columns && columns(report.columns),
    disclosure("The whole report as JSON", () => h("pre", { tabindex: 0 }, whole)),
  ];
}

export const datasetNames = ({ datasets }, role) =>
  datasets.filter((use) => use.role === role).map((use) => use.name);

function overview(version) {
  const { rows, shift, changed, algorithm, expected } = version.report;
  const figure = figureOf(expected?.metric);
  return figures(
    ["Method", version.method, algorithm ?? version.task],
    rows && ["Source rows", count(rows.source), listed(datasetNames(version, "source"))],
    rows?.target && ["Target rows", count(rows.target), listed(datasetNames(version, "target"))],
    expected && [
      expected.metric === "mae" ? "Expected mean error" : "Expected accuracy",
      figure(expected.estimate),
      `${figure(expected.low)} to ${figure(expected.high)} on the target`,
    ],
    shift?.separability != null && [
      "Separability",
      shift.separability.toFixed(2),
      "0.5 alike, 1 fully apart",
    ],
    changed != null && ["Changed by adapting", percent(changed), "of the target's predictions"],
    version.text_model && ["Text", "Words and meaning", version.text_model.name.split("@")[0]],
  );
}

function scores({ measure, edges, before, after, final }) {
  const panels = after
    ? [
        ["Before adapting", before],
        ["After adapting", after],
      ]
    : [[final ? "This version" : "Without adapting", final ?? before]];
  const top = Math.max(...panels.flatMap(([, shares]) => [...shares.source, ...shares.target]));
  const panel = ([title, shares]) =>
    h(
      "figure.stack.tight",
      h("h4", title),
      histogram(measure, { ...shares, edges }, { height: 170, top }),
    );
  const hint = `${sentence(measure)}. A model that carries over scores both alike, unless the labels differ too.`;
  return card("Scores on both domains", hint, legend(), h("div.grid.panels", panels.map(panel)));
}

const classShares = ({ class_proportions: shares }) =>
  shares?.length > 0 &&
  card(
    "Class shares",
    "The target's are estimates.",
    legend(),
    bars(
      shares.map(({ label, source, target }) => [label, source, target]),
      { tones: ["source", "target"] },
    ),
  );

const weighing = (weights, title, hint) =>
  weights &&
  card(
    title,
    hint,
    bars(
      Object.entries(weights).sort((a, b) => b[1] - a[1]),
      { format: number },
    ),
  );

function sourceWeights(version) {
  const names = datasetNames(version, "source");
  const weights = version.report.sources?.map(({ source, relevance }) => [
    names[source] ?? source,
    relevance,
  ]);
  return (
    weights?.length > 0 &&
    card(
      "Source weights",
      "How much each source counts for this target.",
      bars(weights, { format: number }),
    )
  );
}

function worthLabelling({ worth_labelling: rows, worth_labelling_identifiers: identifiers }) {
  const [name, values] = Object.entries(identifiers ?? {})[0] ?? [];
  const known = name ? `They are listed by ${name}.` : "Row 1 is the first below the header.";
  return (
    rows?.length > 0 &&
    card(
      "Rows worth labelling",
      `Labels for these rows of the target would tell the most. Add them and train again. ${known}`,
      h(
        "div.row",
        rows.map((position, i) => badge(String(values?.[i] ?? count(position + 1)))),
      ),
    )
  );
}

/** A named method is checked against what `auto` would have done, so the choice is not its own. */
function candidates(tried, method) {
  const isOwn = method === "auto";
  const scored = [...new Set(tried.flatMap(Object.keys))].filter(
    (key) => !["name", "description", "chosen"].includes(key),
  );
  const title = ({ name, description, chosen }) =>
    h(
      "span.prose",
      h("strong", sentence(name)),
      " ",
      chosen && (isOwn ? badge("chosen", "good") : badge("auto's choice")),
      description && h("p.hint", description),
    );
  const shown = (key, value) =>
    typeof value === "number" ? figureOf(key.split("_").at(-1))(value) : value;
  const rows = tried.map((candidate) => [
    title(candidate),
    ...scored.map((key) => shown(key, candidate[key])),
  ]);
  return card(
    isOwn ? "Candidates" : "Candidates that it was checked against",
    !scored.includes("agreement")
      ? "The labelled target rows chose among these. Each row's error is from a fit without it."
      : "Agreement is with the final answer, and change is from the source-only one. Accuracy on the source says little about the target.",
    table("Candidates", ["Candidate", ...scored.map(sentence)], rows, { first: FIRST_ROWS }),
  );
}

function columns(described) {
  const leftOutFirst = described.toSorted((a, b) => a.used - b.used);
  const rows = leftOutFirst.map(({ name, kind, used, treatment }) => [
    name,
    badge(kind, !used && "warn"),
    h("span.prose", brief(treatment)),
  ]);
  const hint = `The model uses ${count(described.filter((column) => column.used).length)} of ${count(described.length)}.`;
  return card(
    "Columns",
    hint,
    table("Columns", ["Column", "Kind", "What was done"], rows, { first: FIRST_ROWS }),
  );
}
