import * as api from "../api.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { listed } from "../format.js";
import { previewTable, sizeOf } from "../parts/picker.js";
import { action, card, heading, row, table, vacant, when } from "../ui.js";

const PREVIEW_ROWS = 10;

export async function datasetsPage() {
  const [list, outlet] = [h("div"), h("div", { "aria-live": "polite" })];

  async function preview(dataset) {
    const { rows } = await api.get(path`datasets/${dataset.id}/rows`, { limit: PREVIEW_ROWS });
    fill(
      outlet,
      card(dataset.name, `Its id is ${dataset.id}.`, previewTable(dataset, rows)),
    ).scrollIntoView({ block: "nearest" });
  }

  async function remove(dataset) {
    if (!confirm(`Delete ${dataset.name}? Models keep working without it.`)) return;
    const { versions } = await api.remove(path`datasets/${dataset.id}`);
    fill(
      outlet,
      versions.length > 0 &&
        h("p.notice.info", `Deleted. Some of its rows are still part of ${listed(versions)}.`),
    );
    await load();
  }

  async function load() {
    const button = (text, work, dataset) =>
      h(
        "button.plain",
        { "aria-label": `${text} ${dataset.name}`, onclick: action(outlet, () => work(dataset)) },
        text,
      );
    const rows = (await api.all("datasets")).map((dataset) => [
      h("strong", dataset.name),
      sizeOf(dataset),
      dataset.label,
      when(dataset.created_at),
      row(button("Preview", preview, dataset), button("Delete", remove, dataset)),
    ]);
    fill(
      list,
      rows.length
        ? h("div.card", table("Datasets", ["Name", "Size", "Label", "Uploaded", "Actions"], rows))
        : vacant("Files that you upload are kept here."),
    );
  }

  await load();
  return [heading("Data"), list, outlet];
}
