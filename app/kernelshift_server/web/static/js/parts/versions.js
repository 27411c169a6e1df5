// A model's versions: promote one, try one as a shadow, roll back, and see who did.

import * as api from "../api.js";
import { path } from "../api.js";
import { button } from "../controls.js";
import { h } from "../dom.js";
import { counted, percent } from "../format.js";
import { action, answer, resource } from "../state.js";
import { card, disclosure, link, loaded, problem, row, save, table, when } from "../ui.js";
import { comparison } from "./comparison.js";
import { promotion } from "./promotion.js";
import { aliasBadge, refOf, verdictBadge, versionLink } from "./verdict.js";

const FIRST_VERSIONS = 10;

const everything = (route) => answer(["all", route], () => api.all(route), { isLive: true });

export const versionsView = (shown) =>
  loaded(everything(path`models/${shown.model}/versions`), (versions) => [
    list(versions, shown),
    comparison(versions, shown),
  ]);

function list(versions, shown) {
  const { model } = shown;
  const { promote, rollBack, outcome } = promotion(model);
  const moves = everything(path`models/${model}/history`).value ?? [];
  const earlier = whereRollbackLeads(moves);

  function line(version) {
    const [ref, number] = [refOf(version), version.version];
    const acting = action(["version", ref]);
    const plain = (text, onclick) =>
      button(text, onclick, { kind: "plain", label: `${text} version ${number}` });
    const download = async () =>
      save(await api.request("GET", path`models/${ref}/artifact`), `${model}-${number}.ksm`);
    async function remove() {
      if (!confirm(`Delete version ${number} of ${model} for good?`)) return;
      await api.remove(path`models/${ref}`);
      if (number === shown.version)
        location.hash = versions.length > 1 ? path`#/models/${model}` : "#/models";
    }
    const shadow = path`models/${model}/aliases/shadow`;
    const isServed = version.aliases.includes("production");
    const buttons = row(
      plain("Download", acting.does(download)),
      !isServed && plain("Promote", promote(number)),
      version.aliases.includes("shadow")
        ? plain(
            "Stop shadow",
            acting.does(() => api.remove(shadow)),
          )
        : !isServed &&
            plain(
              "Shadow",
              acting.does(() => api.put(shadow, { version: number })),
            ),
      !version.aliases.length && plain("Delete", acting.does(remove)),
    );
    const title = row(
      link(versionLink(version), `Version ${number}`),
      version.aliases.map((alias) => aliasBadge(alias)),
    );
    return {
      key: number,
      cells: [title, version.method, verdictBadge(version), when(version.created_at), buttons],
      below: problem(acting.error),
    };
  }

  return card(
    "Versions",
    "Programs that ask for the model by name get the version in production. A shadow scores the same rows, unseen.",
    outcome,
    table("Versions", ["Version", "Method", "Verdict", "Trained", "Actions"], versions.map(line), {
      first: FIRST_VERSIONS,
    }),
    shadowCounts(model),
    versions.some(({ version }) => version === earlier) &&
      row(button(`Roll back to version ${earlier}`, rollBack)),
    disclosure("History", () => history(moves)),
  );
}

/** The history is a stack: a move pushes the version that it left, and a rollback pops one. */
function whereRollbackLeads(moves) {
  const left = [];
  for (const move of moves.filter(({ alias }) => alias === "production").reverse()) {
    if (move.is_rollback) left.pop();
    else left.push(move.previous);
  }
  return left.at(-1);
}

const shadowCounts = (model) =>
  resource(path`models/${model}/shadow`, { limit: 3 })
    .value?.items.filter(({ compared }) => compared)
    .map(({ shadow, production, compared, disagreement }) =>
      h(
        "p.hint",
        `As a shadow, version ${shadow} disagreed with version ${production} on ${percent(disagreement)} of ${counted(compared, "row")}. A monitor with outcomes tells which was right.`,
      ),
    );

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
