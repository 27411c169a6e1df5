// Moving a model's production, wherever the page offers that.

import * as api from "../api.js";
import { path } from "../api.js";
import { button } from "../controls.js";
import { action, part } from "../state.js";
import { notice, problem, row } from "../ui.js";

/** Gives the listeners `promote(number)` and `rollBack`, and the `outcome` to show. */
export function promotion(model, place = "") {
  const route = path`models/${model}/aliases/production`;
  const moving = action(["move production", model, place]);
  const last = part(["last move", model, place], () => ({ move: null }));
  const moves = (move) =>
    moving.does(() => {
      last.move = move;
      return move(false);
    });
  // Other columns or classes would break the model's callers, so the user is asked once more.
  const insist =
    moving.error?.detail?.includes("`force`") &&
    row(
      button(
        "Serve it all the same",
        moving.does(() => last.move(true)),
      ),
    );
  return {
    promote: (version) => moves((force) => api.put(route, { version, force })),
    rollBack: moves((force) => api.post(`${route}/rollback`, null, { force })),
    outcome: [
      problem(moving.error, insist),
      moving.value && notice("good", `Production was moved to version ${moving.value.version}.`),
    ],
  };
}
