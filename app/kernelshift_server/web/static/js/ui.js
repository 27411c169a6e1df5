// Small pieces that every page uses.

import { fill, h } from "./dom.js";
import { brief, count } from "./format.js";

export const NAME_RULE = {
  required: true,
  pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]*",
  maxlength: 128,
};
export const NAME_HINT = "Letters, digits and dashes, without spaces.";

let fields = 0;

/** The service's messages put the names of options in backticks. */
const withCode = (text) => text.split(/`(\w+)`/).map((part, i) => (i % 2 ? h("code", part) : part));

export const problem = (error, ...more) =>
  h("div.notice.bad.stack", { role: "alert" }, h("p", withCode(error.message ?? error)), more);
export const busy = (text) => h("p.busy.muted", { role: "status" }, text);
export const badge = (text, tone) => h(tone ? `span.badge.${tone}` : "span.badge", text);
export const vacant = (text, ...more) => h("div.card.vacant.stack", h("p", text), more);
export const row = (...children) => h("div.row", children);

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

export const when = (moment) =>
  h(
    "time",
    { datetime: moment },
    new Date(moment).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  );

export function field(label, control, hint) {
  const id = (control.id = `field-${++fields}`);
  if (hint) control.setAttribute("aria-describedby", `${id}-hint`);
  return h(
    "div.field",
    h("label", { for: id }, label),
    control,
    hint && h("p.hint", { id: `${id}-hint` }, hint),
  );
}

export const checkbox = (attributes) => h("input", { type: "checkbox", ...attributes });
export const labelled = (box, label) => h("label.check", box, h("span", label));

/** `choices` are [value, text] pairs, or texts. */
export function select(choices, chosen, attributes = {}) {
  const pairs = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return h(
    "select",
    attributes,
    pairs.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );
}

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
 * A cell is an element or any JSON value. Rows past the `first` are shown on request. On a phone
 * each row becomes a block, unless the table `isGrid`. Its frame takes the focus, so keys can
 * scroll it.
 */
export function table(label, header, rows, { first = 50, isGrid = false } = {}) {
  const kind = header.map((_, i) =>
    rows.some((cells) => typeof cells[i] === "number") ? ".number" : "",
  );
  const cell = (value, i) =>
    h(
      `td${kind[i]}`,
      { "data-title": !isGrid && header[i] },
      value instanceof Node ? value : brief(value),
    );
  const line = (cells) => h("tr", cells.map(cell));
  const body = h("tbody", rows.slice(0, first).map(line));
  const head = h(
    "thead",
    h(
      "tr",
      header.map((title, i) => h(`th${kind[i]}`, { scope: "col" }, title)),
    ),
  );
  const frame = h(
    "div.scroll",
    { tabindex: 0, role: "region", "aria-label": label },
    h(isGrid ? "table" : "table.listing", head, body),
  );
  if (rows.length <= first) return frame;

  function showAll({ target }) {
    for (const cells of rows.slice(first)) body.append(line(cells));
    frame.focus({ preventScroll: true });
    target.remove();
  }
  return h(
    "div",
    frame,
    h("button.plain", { type: "button", onclick: showAll }, `Show all ${count(rows.length)}`),
  );
}

/** Its content is made when it is first opened. */
export function disclosure(title, content) {
  const details = h("details", h("summary", title));
  details.addEventListener("toggle", () => details.append(h("div.stack", content())), {
    once: true,
  });
  return details;
}

/** A listener for a button or form: runs one `work` at a time, and shows its failure in `outlet`. */
export function action(outlet, work) {
  return async (event) => {
    event.preventDefault();
    const button = event.submitter ?? event.currentTarget;
    if (button.ariaDisabled) return;
    button.ariaDisabled = "true"; // `disabled` would drop the keyboard's focus.
    fill(outlet);
    try {
      await work();
    } catch (error) {
      fill(outlet, problem(error));
    } finally {
      button.ariaDisabled = null;
    }
  };
}

/** Returns `show(work)`, which fills `outlet` with the result of the latest work alone. */
export function latestInto(outlet, waiting) {
  let latest;
  return async (work) => {
    const own = (latest = {});
    if (waiting) fill(outlet, busy(waiting));
    const content = await work().catch(problem);
    if (own === latest) fill(outlet, content);
  };
}

/** Shows `draw(await load(), refresh)`, again whenever that changes, until `signal` ends it. */
export async function live(signal, milliseconds, load, draw) {
  const [outlet, errors] = [h("div.stack.loose"), h("div")];
  let shown;
  async function refresh() {
    const data = await load();
    fill(errors);
    if (JSON.stringify(data) !== shown) fill(outlet, draw(data, refresh));
    shown = JSON.stringify(data);
  }
  async function repeat() {
    if (signal.aborted) return;
    if (!document.hidden) await refresh().catch((error) => fill(errors, problem(error)));
    setTimeout(repeat, milliseconds);
  }
  await refresh();
  setTimeout(repeat, milliseconds);
  return h("div.stack", errors, outlet);
}

export function save(blob, name) {
  const link = h("a", { href: URL.createObjectURL(blob), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
