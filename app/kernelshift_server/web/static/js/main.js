// Shows the page that the address names: #/section/argument/...

import { fill, h } from "./dom.js";
import { datasetsPage } from "./pages/datasets.js";
import { jobsPage } from "./pages/jobs.js";
import { modelPage, modelsPage } from "./pages/models.js";
import { monitorPage, monitorsPage } from "./pages/monitors.js";
import { startPage } from "./pages/start.js";
import { busy, heading, problem } from "./ui.js";

const main = document.querySelector("main");
let showing;

async function pageFor(section, parts, signal) {
  const [name, ...rest] = parts.map(decodeURIComponent);
  if (section === "") return startPage();
  if (section === "models") return name ? modelPage(signal, name, ...rest) : modelsPage();
  if (section === "monitors") return name ? monitorPage(signal, name) : monitorsPage(signal);
  if (section === "jobs") return jobsPage(signal);
  if (section === "datasets") return datasetsPage();
  return heading("There is no such page");
}

async function route(event) {
  showing?.abort();
  const { signal } = (showing = new AbortController());
  const [section = "", ...parts] = location.hash.split("/").slice(1);
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  }
  const slow = setTimeout(() => signal.aborted || fill(main, busy("Loading…")), 300);
  const page = await pageFor(section, parts, signal).catch(problem);
  clearTimeout(slow);
  if (signal.aborted) return;
  fill(main, h("div.stack.loose", page));
  const title = section && main.querySelector("h1")?.textContent;
  document.title = title ? `${title} · kernelshift` : "kernelshift";
  if (event) {
    if (!main.contains(document.activeElement)) main.focus({ preventScroll: true });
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
