// Shows the page that the address names: #/section/argument/...

import { h } from "./dom.js";
import { datasetsPage } from "./pages/datasets.js";
import { jobPage, jobsPage } from "./pages/jobs.js";
import { modelPage, modelsPage } from "./pages/models.js";
import { monitorPage } from "./pages/monitor.js";
import { monitorsPage } from "./pages/monitors.js";
import { startPage } from "./pages/start.js";
import { Page, show } from "./state.js";
import { heading, problem } from "./ui.js";

const main = document.querySelector("main");
// It keeps its state, so that its files and its shift are still there after a look elsewhere.
const start = framed("start", startPage);
let page;

function framed(key, view) {
  return new Page(() => {
    try {
      return h("div.stack.loose", { key }, view());
    } catch (error) {
      reportError(error); // The report in an uploaded model file may hold anything.
      return problem(`This page cannot be shown: ${error.message}`);
    }
  });
}

/** Each section has a title, a page for its list, and a page for one of its items. */
const SECTIONS = new Map([
  ["models", ["Models", modelsPage, modelPage]],
  ["monitors", ["Monitors", monitorsPage, monitorPage]],
  ["jobs", ["Jobs", jobsPage, jobPage]],
  ["datasets", ["Data", datasetsPage, datasetsPage]],
]);
const unknown = () => heading("There is no such page");

function route(event) {
  // The names in an address need no escapes, so there are none to undo.
  const [section = "", name, ...rest] = location.hash.split("/").slice(1);
  const [title, list, item] = SECTIONS.get(section) ?? ["", unknown, unknown];
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  document.title = [name, title, "kernelshift"].filter(Boolean).join(" · ");
  if (page !== start) page?.drop();
  page = section ? framed(location.hash, () => (name ? item(name, ...rest) : list())) : start;
  show(page);
  if (event) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

addEventListener("hashchange", route);
// A file that misses its drop zone would otherwise replace the page.
for (const type of ["dragover", "drop"]) {
  addEventListener(
    type,
    (event) => event.dataTransfer.types.includes("Files") && event.preventDefault(),
  );
}
route();
