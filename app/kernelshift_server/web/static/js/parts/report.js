// A version's report. Each method fills other parts of it, and a model file may hold anything.

import { bars } from "../charts/bars.js";
import { legend } from "../charts/frame.js";
import { histogram } from "../charts/histogram.js";
import { h } from "../dom.js";
import {
  brief,
  count,
  figureOf,
  listed,
  metricName,
  number,
  percent,
  rangeOf,
  sentence,
} from "../format.js";
import { badge, card, disclosure, figures, link, table } from "../ui.js";
import { verdictOf, versionLink } from "./verdict.js";

const FIRST_ROWS = 5;
const FIRST_COLUMNS = 10;

export function reportView(version) {
  const { params, rule, seed, report } = version;
  const section = (title, ...content) => h("section.stack", h("h2", title), content);
  return [
    section("What to expect", verdictOf(version), outlook(version)),
    section(
      "What was done",
      h("div.card", overview(version)),
      report.candidates?.length > 0 && candidates(report.candidates, version.method),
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
      ),
    ),
    section("Settings in force", h("div.card", settings(version))),
    section("Columns", h("div.grid", importance(report), columns(version))),
    disclosure("The whole report as JSON", () =>
      h("pre", { tabindex: 0 }, JSON.stringify({ params, rule, seed, report }, null, 2)),
    ),
  ];
}

export const datasetNames = ({ datasets }, role) =>
  datasets.filter((use) => use.role === role).map((use) => use.name);

function outlook(version) {
  const { expected, worth_labelling: rows } = version.report;
  return (
    expected &&
    h(
      "div.card.stack",
      figures(
        [
          `Expected ${metricName(expected.metric)}`,
          figureOf(expected.metric)(expected.estimate),
          "on the target",
        ],
        ["Likely range", rangeOf(expected), "right nine times in ten"],
        ["Target labels", count(expected.labels_used), "that this rests on"],
      ),
      rows?.length > 0 &&
        h(
          "p",
          link(versionLink(version, "label"), `Label ${count(rows.length)} rows`),
          " to know better, and to improve the model.",
        ),
    )
  );
}

function overview(version) {
  const { rows, shift, changed, algorithm } = version.report;
  const parent = version.derived_from;
  return figures(
    ["Method", version.method, algorithm ?? version.task],
    parent && [
      "Derived from",
      link(versionLink({ ...version, version: parent }), `Version ${parent}`),
    ],
    rows && ["Source rows", count(rows.source), listed(datasetNames(version, "source"))],
    rows?.target && ["Target rows", count(rows.target), listed(datasetNames(version, "target"))],
    shift?.separability != null && [
      "Separability",
      shift.separability.toFixed(2),
      "0.5 alike, 1 fully apart",
    ],
    changed != null && ["Changed by adapting", percent(changed), "of the target's predictions"],
    version.text_model && ["Text", "Words and meaning", version.text_model.name.split("@")[0]],
  );
}

export function decisionOf({ task, rule }) {
  if (task === "regression") return "A value, with a range";
  if (rule?.kind !== "threshold") return "The likeliest class";
  return `“${rule.positive}” from a probability of ${percent(rule.threshold)} up`;
}

function settings(version) {
  const params = Object.entries(version.params).filter(([, value]) => value != null);
  const rows = [
    ["Answers with", decisionOf(version)],
    ...params,
    ["seed", `${version.seed ?? "–"}`],
  ];
  return table("Settings in force", ["Setting", "Value"], rows, { isGrid: true });
}

const importance = ({ importance: shares }) =>
  shares?.length > 0 &&
  card(
    "What the answers rest on",
    "Each column's share in the reasons for the answers.",
    bars(
      shares.map(({ name, share }) => [name, share]),
      { most: FIRST_COLUMNS },
    ),
  );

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
  const weight = (candidate) => candidate.chosen * (1 + (candidate.weight ?? 0));
  const rows = tried
    .toSorted((a, b) => weight(b) - weight(a))
    .map((candidate) => [title(candidate), ...scored.map((key) => shown(key, candidate[key]))]);
  return card(
    isOwn
      ? `Candidates: ${tried.filter(({ chosen }) => chosen).length} chosen of ${tried.length}`
      : "Candidates that it was checked against",
    !scored.includes("agreement")
      ? "The labelled target rows chose among these. Each row's error is from a fit without it."
      : "Agreement is with the final answer, and change is from the source-only one. Accuracy on the source says little about the target.",
    table("Candidates", ["Candidate", ...scored.map(sentence)], rows, { first: FIRST_ROWS }),
  );
}

function columns({ report, set_aside: setAside }) {
  const unused = (name, treatment) =>
    name ? [{ name, kind: "left out", used: false, treatment }] : [];
  const described = [
    ...(setAside?.ignore ?? []).flatMap((name) => unused(name, "left out on request")),
    ...unused(setAside?.weight, "weighs the source's rows"),
    ...unused(setAside?.group, "keeps rows together in validation"),
    ...(report.columns ?? []),
  ];
  const rows = described
    .toSorted((a, b) => a.used - b.used)
    .map(({ name, kind, used, treatment }) => [
      name,
      badge(kind, !used && "warn"),
      h("span.prose", brief(treatment)),
    ]);
  const used = described.filter((column) => column.used);
  return (
    rows.length > 0 &&
    card(
      "Used and left out",
      `The model uses ${count(used.length)} of ${count(described.length)}.`,
      table("Columns", ["Column", "Kind", "What was done"], rows, { first: FIRST_COLUMNS }),
    )
  );
}
