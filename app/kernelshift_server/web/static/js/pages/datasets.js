import * as api from "../api.js";
import { path } from "../api.js";
import { button } from "../controls.js";
import { h } from "../dom.js";
import { listed } from "../format.js";
import { pagedList } from "../parts/list.js";
import { previewTable, sizeOf } from "../parts/preview.js";
import { jobLink } from "../parts/progress.js";
import { action, answer, part } from "../state.js";
import { heading, link, loaded, notice, problem, row, table, vacant, when } from "../ui.js";

const PREVIEW_ROWS = 10;
const FILTER = {
  name: "labelled",
  label: "Labels",
  choices: [
    ["", "With or without a label"],
    ["true", "With a label"],
    ["false", "Without a label"],
  ],
};

export function datasetsPage() {
  const state = part(["datasets"], () => ({ previewed: null, deleted: null }));
  const header = ["Name", "Size", "Label", "Uploaded", "Actions"];
  return [
    heading("Data"),
    pagedList({
      route: "datasets",
      noun: "datasets",
      filter: FILTER,
      empty: vacant("Files that you upload are kept here."),
      view: (datasets) =>
        h(
          "div.card",
          table(
            "Datasets",
            header,
            datasets.map((each) => line(each, state)),
          ),
        ),
    }),
    state.deleted && h("div.floating", notice("info", state.deleted)),
  ];
}

function line(dataset, state) {
  const { id, name } = dataset;
  const deleting = action(["delete", id]);
  async function remove() {
    if (!confirm(`Delete ${name}? Models keep working without it.`)) return;
    state.deleted = null;
    const { versions } = await api.remove(path`datasets/${id}`);
    const rest = versions.length ? ` Some of its rows are still part of ${listed(versions)}.` : "";
    state.deleted = `${name} was deleted.${rest}`;
  }
  const isPreviewed = state.previewed === id;
  const plain = (text, onclick) =>
    button(text, onclick, { kind: "plain", label: `${text} ${name}` });
  const buttons = row(
    plain(isPreviewed ? "Hide" : "Preview", () => (state.previewed = isPreviewed ? null : id)),
    plain("Delete", deleting.does(remove)),
  );
  return {
    key: id,
    cells: [h("strong", name), sizeOf(dataset), dataset.label, when(dataset.created_at), buttons],
    below:
      (deleting.error || isPreviewed) &&
      h("div.stack", deleting.error && refusal(deleting.error), isPreviewed && preview(dataset)),
  };
}

function preview(dataset) {
  const route = path`datasets/${dataset.id}/rows`;
  return loaded(
    answer([route], () => api.get(route, { limit: PREVIEW_ROWS })),
    ({ rows }) => [previewTable(dataset, rows), h("p.hint", `Its id is ${dataset.id}.`)],
  );
}

/** The service lists what needs the dataset, and each of those gets a link. */
function refusal(error) {
  const [, what, list] =
    error.detail?.match(/(jobs|Monitors) need this dataset: (.*?)\. [A-Z]/) ?? [];
  if (!what) return problem(error);
  const names = list.split(", ");
  if (what === "jobs")
    return problem(
      "An unfinished job needs this dataset. Wait for it, or cancel it.",
      row(
        names.map((id, i) =>
          link(jobLink(id), names.length > 1 ? `See job ${i + 1}` : "See the job"),
        ),
      ),
    );
  return problem(
    "A monitor needs this dataset, to compare with or to retrain on.",
    row(names.map((name) => link(path`#/monitors/${name}`, name))),
  );
}
