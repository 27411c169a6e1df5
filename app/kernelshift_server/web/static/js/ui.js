// Small pieces that every page uses.

import { button } from "./controls.js";
import { Description, h } from "./dom.js";
import { brief, count } from "./format.js";
import { part } from "./state.js";

/** The service's messages put names and commands in backticks. */
const withCode = (text) =>
  text.split(/`([\w -]+)`/).map((piece, i) => (i % 2 ? h("code", piece) : piece));

export const problem = (error, ...more) =>
  error &&
  h("div.notice.bad.stack", { role: "alert" }, h("p", withCode(error.message ?? error)), more);
export const busy = (text) => h("p.busy.muted", { role: "status" }, text);
export const notice = (tone, ...content) => h(`p.notice.${tone}`, { role: "status" }, content);
export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", text);
export const vacant = (text, ...more) => h("div.card.vacant.stack", h("p", text), more);
export const row = (...children) => h("div.row", children);
export const link = (href, ...content) => h("a", { href }, content);

/** An answer's error, with a way to ask again if that may help. */
export const failure = (answer) =>
  problem(answer.error, answer.error?.isPassing && row(button("Try again", () => answer.retry())));

/** `view(value)` once the answer has one. */
export const loaded = (answer, view, waiting = "Loading…") => [
  failure(answer),
  answer.value === undefined ? !answer.error && busy(waiting) : view(answer.value),
];

export const heading = (title, lede) =>
  h("div.stack.tight", h("h1", title), lede && h("p.lede", lede));

export const card = (title, hint, ...children) =>
  h("section.card.stack", h("div", h("h3", title), hint && h("p.hint", hint)), children);

/** Sentences on what was merged or left out. A model file may hold anything in their place. */
export const notes = (sentences) =>
  Array.isArray(sentences) &&
  sentences.length > 0 &&
  h(
    "ul.notes",
    { "aria-label": "Notes" },
    sentences.map((sentence) => h("li", String(sentence))),
  );

export const finding = (tone, title, ...lines) =>
  h(
    `div.notice.stack.tight.${tone}`,
    h("h2", title),
    lines.filter(Boolean).map((line) => h("p", line)),
  );

/** To the second, which tells uploads of one name apart. */
export const when = (moment) =>
  h(
    "time",
    { datetime: moment },
    new Date(moment).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" }),
  );

/** Each figure is [name, value, hint]; one that is not an array is left out. */
export const figures = (...entries) =>
  h(
    "dl.figures",
    entries
      .filter(Array.isArray)
      .map(([name, value, hint]) =>
        h("div", h("dt", name), h("dd", value), hint && h("dd.hint", hint)),
      ),
  );

/**
 * A row is its cells, or `{ key, cells, below }` with something to show under them. A cell is an
 * element or any JSON value. Rows past the `first` are shown on request. On a phone each row
 * becomes a block, unless the table `isGrid`. Its frame takes the focus, so keys can scroll it.
 */
export function table(label, header, rows, { first = 50, isGrid = false } = {}) {
  const state = part(["table", label], () => ({ showsAll: false }));
  const shown = rows
    .slice(0, state.showsAll ? Infinity : first)
    .map((each, key) => (Array.isArray(each) ? { key, cells: each } : each));
  const kind = header.map((_, i) =>
    shown.some(({ cells }) => typeof cells[i] === "number") ? ".number" : "",
  );
  const cell = (value, i) =>
    h(
      `td${kind[i]}`,
      { "data-title": !isGrid && header[i] },
      value instanceof Description ? value : brief(value),
    );
  const lines = shown.flatMap(({ key, cells, below }) => [
    h("tr", { key }, cells.map(cell)),
    below && h("tr.below", { key }, h("td", { colspan: header.length }, below)),
  ]);
  const titles = header.map((title, i) => h(`th${kind[i]}`, { scope: "col" }, title));
  return h(
    "div",
    h(
      "div.scroll",
      { tabindex: 0, role: "region", "aria-label": label },
      h(isGrid ? "table" : "table.listing", h("thead", h("tr", titles)), h("tbody", lines)),
    ),
    rows.length > shown.length &&
      button(`Show all ${count(rows.length)}`, () => (state.showsAll = true), { kind: "plain" }),
  );
}

/** `content()` is drawn only while it is open. `id` tells folds of one title apart. */
export function disclosure(title, content, { id = title, isOpen = false } = {}) {
  const state = part(["fold", id], () => ({ isOpen }));
  function onclick(event) {
    event.preventDefault();
    state.isOpen = !state.isOpen;
  }
  return h(
    "details",
    { open: state.isOpen },
    h("summary", { onclick }, title),
    state.isOpen && h("div.stack", content()),
  );
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
