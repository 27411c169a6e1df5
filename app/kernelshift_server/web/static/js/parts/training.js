// The form that starts a training job and follows it.

import * as api from "../api.js";
import { fill, h } from "../dom.js";
import { action, checkbox, field, labelled, NAME_HINT, NAME_RULE, row, select } from "../ui.js";
import { paramsForm } from "./params.js";
import { follow } from "./progress.js";
import { refOf, verdictOf, versionLink } from "./verdict.js";

const RECOMMENDED = "auto";
const TASKS = [
  ["", "Work it out"],
  ["classification", "A class"],
  ["regression", "A number"],
];

/** `data()` gives the job's sources, target and ignored columns. */
export function trainingForm(methods, data) {
  const name = h("input", NAME_RULE);
  const choices = methods.map(({ name }) => [
    name,
    name === RECOMMENDED ? `${name} (recommended)` : name,
  ]);
  const method = select(choices, RECOMMENDED, { onchange: showMethod });
  const methodField = field("Method", method, "…");
  const task = select(TASKS, "");
  const promote = checkbox({});
  const [paramsOutlet, outlet] = [h("div"), h("div.stack")];
  let params;

  function showMethod() {
    const chosen = methods[method.selectedIndex];
    methodField.querySelector(".hint").textContent = chosen.description;
    params = paramsForm(chosen.params);
    fill(paramsOutlet, params.element);
  }

  async function train() {
    const request = {
      model: name.value,
      task: task.value || null,
      method: method.value,
      params: params.values(),
      promote: promote.checked,
    };
    const { result } = await follow(await api.post("jobs", { ...request, ...data() }), outlet);
    const version = await api.get(api.path`models/${refOf(result)}`);
    const served = version.aliases.includes("production");
    const report = h("a.button.primary", { href: versionLink(version) }, "Read the report");
    fill(
      outlet,
      verdictOf(version),
      h(
        "p",
        h("strong", `${version.model}, version ${version.version}`),
        served ? " is now being served." : " is ready, but not served until you promote it. ",
        result.not_promoted,
      ),
      row(report, h("a.button", { href: versionLink(version, "predict") }, "Try a prediction")),
    );
    if (element.contains(document.activeElement)) report.focus();
  }

  const settings = h("details", h("summary", "Parameters"), paramsOutlet);
  // The browser cannot point at an invalid field that is folded away.
  settings.addEventListener("invalid", () => (settings.open = true), true);
  const element = h(
    "form.card.stack",
    { onsubmit: action(outlet, train) },
    h(
      "div.grid",
      field("Model name", name, `${NAME_HINT} A name in use gets a new version.`),
      field("What to predict", task, "A name in use keeps its task. Otherwise the labels tell."),
      methodField,
    ),
    settings,
    labelled(promote, "Serve it at once, even if an earlier version is being served"),
    row(h("button.primary", "Train the model")),
    outlet,
  );
  showMethod();

  /** Propose a name, unless the user has typed one. */
  function suggest(text) {
    name.defaultValue =
      text
        .normalize("NFKD")
        .replace(/\p{M}/gu, "")
        .replace(/[^A-Za-z0-9_]+/g, "-")
        .replace(/^[-_]+|-+$/g, "")
        .slice(0, 60) || "model";
  }

  return { element, suggest };
}
