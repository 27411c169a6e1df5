// A model's versions: promote one, roll back, and see who did.

import * as api from "../api.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { action, card, disclosure, problem, row, save, table, when } from "../ui.js";
import { comparison } from "./comparison.js";
import { aliasBadge, refOf, verdictBadge, versionLink } from "./verdict.js";

/** `reload` shows the page anew. */
export async function versionsView(versions, shown, reload) {
  const { model } = shown;
  const { items: moves } = await api.get(path`models/${model}/history`);
  const errors = h("div");
  const production = path`models/${model}/aliases/production`;

  /** Other columns or classes would break the model's callers, so the user is asked once more. */
  const moving = (move) =>
    action(errors, async () => {
      try {
        await move(false);
        await reload();
      } catch (error) {
        if (error.status !== 409 || !error.message.includes("force")) throw error;
        const insist = action(errors, () => move(true).then(reload));
        fill(
          errors,
          problem(error, row(h("button", { onclick: insist }, "Serve it all the same"))),
        );
      }
    });

  function buttons(version) {
    const ref = refOf(version);
    const button = (text, onclick) =>
      h("button.plain", { onclick, "aria-label": `${text} version ${version.version}` }, text);
    const download = async () =>
      save(
        await api.request("GET", path`models/${ref}/artifact`),
        `${model}-${version.version}.ksm`,
      );
    const remove = async () => {
      if (!confirm(`Delete ${ref} for good?`)) return;
      await api.remove(path`models/${ref}`);
      if (version === shown)
        location.hash = versions.length > 1 ? path`#/models/${model}` : "#/models";
      else await reload();
    };
    return row(
      button("Download", action(errors, download)),
      !version.aliases.includes("production") &&
        button(
          "Promote",
          moving((force) => api.put(production, { version: version.version, force })),
        ),
      !version.aliases.length && button("Delete", action(errors, remove)),
    );
  }

  const rows = versions.map((version) => [
    row(
      h("a", { href: versionLink(version) }, `Version ${version.version}`),
      version.aliases.map((alias) => aliasBadge(alias)),
    ),
    version.method,
    verdictBadge(version),
    when(version.created_at),
    buttons(version),
  ]);
  const rollBack = moving((force) => api.post(`${production}/rollback`, null, { force }));
  return [
    card(
      "Versions",
      "Programs that ask for the model by name get the version in production.",
      table("Versions", ["Version", "Method", "Verdict", "Trained", "Actions"], rows),
      errors,
      moves.some((move) => move.alias === "production" && move.previous) &&
        row(h("button", { name: "roll back", onclick: rollBack }, "Roll back production")),
      disclosure("History", () => history(moves)),
    ),
    comparison(versions, shown),
  ];
}

const history = (moves) =>
  table(
    "History",
    ["When", "Alias", "From", "To", "By", "Rollback"],
    moves.map((move) => [
      when(move.at),
      move.alias,
      move.previous,
      move.version,
      move.by,
      move.is_rollback,
    ]),
  );
