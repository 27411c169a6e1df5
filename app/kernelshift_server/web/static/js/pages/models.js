import * as api from "../api.js";
import { path } from "../api.js";
import { h } from "../dom.js";
import { decisionView } from "../parts/decision.js";
import { labellingView } from "../parts/labelling.js";
import { pagedList } from "../parts/list.js";
import { predictionView } from "../parts/prediction.js";
import { reportView } from "../parts/report.js";
import { aliasBadge, versionLink } from "../parts/verdict.js";
import { versionsView } from "../parts/versions.js";
import { answer, resource } from "../state.js";
import { heading, link, loaded, row, table, vacant, when } from "../ui.js";
import { monitorList } from "./monitors.js";

const TABS = [
  { key: "report", title: "Report", view: reportView },
  { key: "label", title: "Label", view: labellingView },
  { key: "predict", title: "Predict", view: predictionView },
  { key: "decision", title: "Decision", view: decisionView, needsClasses: true },
  { key: "versions", title: "Versions", view: versionsView },
  { key: "monitor", title: "Monitor", view: ({ model }) => monitorList(model) },
];

export function modelsPage() {
  const line = ({ name, aliases, latest_version: latest, created_at: createdAt }) => ({
    key: name,
    cells: [
      link(path`#/models/${name}`, h("strong", name)),
      row(
        Object.entries(aliases).map(([alias, number]) => aliasBadge(alias, `${alias}: ${number}`)),
      ),
      `Version ${latest}`,
      when(createdAt),
    ],
  });
  return [
    heading("Models"),
    pagedList({
      route: "models",
      noun: "models",
      empty: vacant("There is no model yet.", h("a.button.primary", { href: "#/" }, "Train one")),
      view: (models) =>
        h("div.card", table("Models", ["Model", "Served", "Latest", "Created"], models.map(line))),
    }),
  ];
}

/** Without a number, the version that is in production on arrival, or else the latest. */
export function modelPage(name, number, tab) {
  const page = (own) =>
    loaded(resource(path`models/${`${name}:${own}`}`), (version) => versionPage(version, tab));
  if (number) return page(number);
  const usual = answer(
    ["usual version", name],
    async () =>
      (await api.optional(api.get(path`models/${name}`))) ??
      api.get(path`models/${`${name}@latest`}`),
  );
  return loaded(usual, ({ version }) => page(version));
}

function versionPage(version, key) {
  const tabs = TABS.filter((tab) => !tab.needsClasses || version.classes.length);
  const shown = tabs.find((tab) => tab.key === key) ?? tabs[0];
  const tabLink = (tab) =>
    h(
      "a",
      { href: versionLink(version, tab.key), "aria-current": tab === shown && "page" },
      tab.title,
    );
  return [
    h(
      "div.stack",
      row(
        h("h1", version.model),
        h("span.muted", `Version ${version.version}`),
        version.aliases.map((alias) => aliasBadge(alias)),
      ),
      h("p.lede", version.description),
      h("nav", { "aria-label": "This model" }, tabs.map(tabLink)),
    ),
    shown.view(version),
  ];
}
