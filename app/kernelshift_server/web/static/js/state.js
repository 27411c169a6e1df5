// A page's one state, from which it is drawn anew after every event and every reply.
//
// Each part of the state is kept under the question that it answers, such as ["shift", source,
// target]. It is dropped as soon as a drawing no longer asks that question, so neither a result nor
// an error can outlive the inputs that it belongs to.

import { get } from "./api.js";
import { render } from "./dom.js";

let shown;
let isDue = false;

export class Page {
  parts = new Map();
  asked = new Set();

  constructor(view) {
    this.view = view;
  }

  draw() {
    this.asked.clear();
    render(document.querySelector("main"), this.view(), redraw);
    this.drop((key) => !this.asked.has(key));
    for (const entry of this.parts.values()) entry.drawn?.();
  }

  /** Load again what may have changed in the service. */
  refresh() {
    const live = [...this.parts.values()].filter((entry) => entry.isLive);
    return Promise.all(live.map((entry) => entry.load()));
  }

  drop(isUnwanted = () => true) {
    for (const [key, entry] of this.parts) {
      if (!isUnwanted(key)) continue;
      entry.dropped?.();
      this.parts.delete(key);
    }
  }
}

export function show(page) {
  shown = page;
  page.refresh();
  page.draw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    shown.draw();
  });
}

/** The part of the state for a question, which `create()` makes when it is first asked. */
export function part(question, create) {
  const key = JSON.stringify(question);
  if (!shown.parts.has(key)) shown.parts.set(key, create());
  shown.asked.add(key);
  return shown.parts.get(key);
}

/** Choices that last as long as the tab. A chosen file does not outlast a reload. */
export function remembered(question, create) {
  const key = `kernelshift.${JSON.stringify(question)}`;
  const withoutFiles = (_, value) => (value instanceof File ? null : value);
  return part(question, () => {
    const choices = { ...create(), ...JSON.parse(sessionStorage.getItem(key)) };
    const drawn = () => sessionStorage.setItem(key, JSON.stringify(choices, withoutFiles));
    return { choices, drawn };
  }).choices;
}

/** What `work(answer)` gives, as `value` or `error`. Both are undefined until then. */
class Answer {
  isWanted = true;
  #latest;
  #timer;

  constructor(work, { isLive = false, every = () => null }) {
    Object.assign(this, { work, isLive, every });
    this.load();
  }

  async load() {
    const own = (this.#latest = {});
    clearTimeout(this.#timer);
    const outcome = await this.work(this).then(
      (value) => ({ value, error: undefined }),
      (error) => ({ error }),
    );
    if (own !== this.#latest || !this.isWanted) return;
    Object.assign(this, outcome);
    if (!this.error || this.error.isPassing) this.#loadLater(this.every(this.value));
    redraw();
  }

  #loadLater(delay) {
    const wake = () => (document.hidden ? this.#loadLater(delay) : this.load());
    if (delay) this.#timer = setTimeout(wake, delay);
  }

  retry() {
    this.error = undefined;
    this.load();
  }

  dropped() {
    this.isWanted = false;
    clearTimeout(this.#timer);
  }
}

/** One that `isLive` is loaded again after each action, and after `every(value)` milliseconds. */
export const answer = (question, work, options = {}) =>
  part(question, () => new Answer(work, options));

export const resource = (route, query, every) =>
  answer([route, query], () => get(route, query), { isLive: true, every });

/** Something that the user does, with the `value` or `error` that came of it last. */
class Action {
  isBusy = false;

  /** A listener for a button or a form. One `work` runs at a time. */
  does(work) {
    return async (event) => {
      event?.preventDefault();
      if (this.isBusy) return;
      Object.assign(this, { isBusy: true, value: undefined, error: undefined });
      try {
        const value = await work();
        await shown.refresh();
        this.value = value;
      } catch (error) {
        this.error = error;
      }
      this.isBusy = false;
      redraw();
    };
  }
}

export const action = (question) => part(question, () => new Action());
