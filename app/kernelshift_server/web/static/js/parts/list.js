// A list that the service searches, filters and pages. The user's place in it is remembered.

import { button, select } from "../controls.js";
import { h } from "../dom.js";
import { remembered, resource } from "../state.js";
import { loaded, row } from "../ui.js";

/**
 * `view(items)` draws a page, and `empty` stands for a list with nothing in it at all. A `filter`
 * has the `name` of a query parameter, a `label` and `choices`.
 */
export function pagedList({ route, noun, id = route, filter, size = 25, every, empty, view }) {
  const place = remembered(["list", id], () => ({ search: "", filter: "", cursors: [] }));
  const query = { search: place.search.trim(), limit: size, cursor: place.cursors.at(-1) };
  const page = resource(route, filter ? { ...query, [filter.name]: place.filter } : query, every);
  const narrowing = (name) => ({
    value: place[name],
    oninput: ({ target }) => Object.assign(place, { [name]: target.value, cursors: [] }),
  });
  const next = page.value?.next;
  const isNarrowed = place.search || place.filter || place.cursors.length > 0;
  const nothing = place.cursors.length ? `There are no more ${noun}.` : `No ${noun} match.`;

  return h(
    "div.stack",
    h(
      "div.grid.small",
      { role: "search" },
      h("input", {
        type: "search",
        placeholder: "Search by name",
        "aria-label": `Search ${noun}`,
        maxlength: 255,
        ...narrowing("search"),
      }),
      filter && select(filter.choices, { "aria-label": filter.label, ...narrowing("filter") }),
    ),
    loaded(page, ({ items }) =>
      items.length ? view(items) : isNarrowed ? h("p.muted", nothing) : empty,
    ),
    (place.cursors.length > 0 || next) &&
      row(
        button("Previous", () => place.cursors.pop(), { isOff: !place.cursors.length }),
        h("span.muted", `Page ${place.cursors.length + 1}`),
        button("Next", () => place.cursors.push(next), { isOff: !next }),
      ),
  );
}
