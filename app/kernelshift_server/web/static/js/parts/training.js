// The form that starts a training job, and what came of it.

import * as api from "../api.js";
import { path } from "../api.js";
import {
  bound,
  checkbox,
  field,
  NAME_HINT,
  NAME_RULE,
  select,
  submit,
  ticked,
} from "../controls.js";
import { h } from "../dom.js";
import { inPlainWords } from "../messages.js";
import { action, resource } from "../state.js";
import { disclosure, loaded, problem, row } from "../ui.js";
import { paramsForm, paramsOf } from "./params.js";
import { jobView } from "./progress.js";
import { refOf, verdictOf, versionLink } from "./verdict.js";

const RECOMMENDED = "auto";
const TASKS = [
  ["", "Work it out"],
  ["classification", "A class"],
  ["regression", "A number"],
];

export const emptyForm = () => ({
  name: null,
  task: "",
  method: RECOMMENDED,
  /** What was typed for each method. */
  params: {},
  usesTargetLabels: false,
  promote: false,
  /** The latest job's id, and the data that it was for. */
  job: null,
});

/** Whether a method, with these parameters, learns from labels in the target. */
export const learnsTargetLabels = (method, params) =>
  method.learns_target_labels_with.some((needed) =>
    Object.entries(needed).every(
      ([name, value]) => (params[name] ?? method.params.properties[name].default) === value,
    ),
  );

export const chosenMethod = (form, methods) => methods.find(({ name }) => name === form.method);
export const chosenParams = (form) => paramsOf(form.params[form.method] ?? {});

/** `data` has the job's sources, target and ignored columns, or is null while a file is read. */
export function trainingForm(form, methods, { data, label, targetLabels }) {
  const method = chosenMethod(form, methods);
  const request = {
    model: form.name ?? nameAfter(label),
    task: form.task || null,
    method: form.method,
    params: chosenParams(form),
    promote: form.promote,
    ...data,
  };
  const submitting = action(["train", request]);
  const onsubmit = submitting.does(async () => {
    if (!data) return;
    form.job = null;
    form.job = { id: (await api.post("jobs", request)).id, data };
  });
  const choices = methods.map(({ name }) => [
    name,
    name === RECOMMENDED ? `${name} (recommended)` : name,
  ]);
  const isForThisData = form.job && JSON.stringify(form.job.data) === JSON.stringify(data);
  const changed = Object.keys(request.params);

  return h(
    "form.card.stack",
    { onsubmit },
    h(
      "div.grid",
      field(
        "Model name",
        h("input", { ...NAME_RULE, ...bound(form, "name", request.model) }),
        `${NAME_HINT} A name in use gets a new version.`,
      ),
      field(
        "What to predict",
        select(TASKS, bound(form, "task")),
        "A name in use keeps its task. Otherwise the labels tell.",
      ),
      field("Method", select(choices, bound(form, "method")), method.description),
    ),
    disclosure(
      changed.length ? `Parameters: ${changed.join(", ")}` : "Parameters",
      () => paramsForm(method.params, (form.params[form.method] ??= {})),
      { id: "parameters" },
    ),
    targetLabels,
    checkbox(
      "Serve it at once, even if an earlier version is being served",
      ticked(form, "promote"),
    ),
    row(submit("Train the model", !data || submitting.isBusy)),
    problem(submitting.error),
    isForThisData && jobView(form.job.id, trained),
  );
}

/** The version that a job made. */
export const trained = ({ result }) =>
  loaded(resource(path`models/${refOf(result)}`), (version) => [
    verdictOf(version),
    h(
      "p",
      h("strong", `${version.model}, version ${version.version}`),
      version.aliases.includes("production")
        ? " is now being served."
        : [
            " is ready, but not served until you promote it. ",
            result.not_promoted && inPlainWords(result.not_promoted),
          ],
    ),
    row(
      h("a.button.primary", { href: versionLink(version), created: takeFocus }, "Read the report"),
      h("a.button", { href: versionLink(version, "predict") }, "Try a prediction"),
    ),
  ]);

function takeFocus(element) {
  if (element.closest("form")?.contains(document.activeElement)) element.focus();
}

const nameAfter = (label) =>
  label
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[^A-Za-z0-9_]+/g, "-")
    .replace(/^[-_]+|-+$/g, "")
    .slice(0, 60) || "model";
