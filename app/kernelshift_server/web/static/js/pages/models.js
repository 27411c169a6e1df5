import * as api from "../api.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { predictionView } from "../parts/prediction.js";
import { reportView } from "../parts/report.js";
import { aliasBadge, versionLink } from "../parts/verdict.js";
import { versionsView } from "../parts/versions.js";
import { heading, row, table, vacant, when } from "../ui.js";
import { monitorList } from "./monitors.js";

const TABS = { report: "Report", predict: "Predict", versions: "Versions", monitor: "Monitor" };

export async function modelsPage() {
  const rows = (await api.all("models")).map(({ name, aliases, latest_version, created_at }) => [
    h("a", { href: path`#/models/${name}` }, h("strong", name)),
    row(Object.entries(aliases).map(([alias, number]) => aliasBadge(alias, `${alias}: ${number}`))),
    `Version ${latest_version}`,
    when(created_at),
  ]);
  return [
    heading("Models"),
    rows.length
      ? h("div.card", table("Models", ["Model", "Served", "Latest", "Created"], rows))
      : vacant("There is no model yet.", h("a.button.primary", { href: "#/" }, "Train one")),
  ];
}

/** Without a number, the version in production, or else the latest. */
export async function modelPage(signal, name, number, tab = "report") {
  const page = h("div.stack.loose");

  async function load() {
    const versions = await api.all(path`models/${name}/versions`);
    const version = number
      ? versions.find((each) => `${each.version}` === number)
      : (versions.find((each) => each.aliases.includes("production")) ?? versions[0]);
    if (!version) throw new Error(`The model ${name} has no such version.`);
    const link = ([key, title]) =>
      h("a", { href: versionLink(version, key), "aria-current": key === tab && "page" }, title);
    fill(
      page,
      h(
        "div.stack",
        row(
          h("h1", name),
          h("span.muted", `Version ${version.version}`),
          version.aliases.map((alias) => aliasBadge(alias)),
        ),
        h("p.lede", version.description),
        h("nav", { "aria-label": "This model" }, Object.entries(TABS).map(link)),
      ),
      await content(versions, version),
    );
  }

  function content(versions, version) {
    if (tab === "predict") return predictionView(version);
    if (tab === "versions") return versionsView(versions, version, load);
    if (tab === "monitor") return monitorList(signal, name);
    return reportView(version);
  }

  await load();
  return page;
}
