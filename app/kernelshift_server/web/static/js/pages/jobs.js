import * as api from "../api.js";
import { path } from "../api.js";
import { button } from "../controls.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { inPlainWords } from "../messages.js";
import { pagedList } from "../parts/list.js";
import { followed, isUnfinished, jobLink, jobView } from "../parts/progress.js";
import { trained } from "../parts/training.js";
import { versionLink } from "../parts/verdict.js";
import { action, resource } from "../state.js";
import { badge, heading, link, problem, row, table, vacant, when } from "../ui.js";

const REFRESH_MILLISECONDS = 1000;
const TONES = { running: "info", succeeded: "good", failed: "bad" };
const STATES = ["running", "queued", "succeeded", "failed", "cancelled"];
const FILTER = {
  name: "state",
  label: "State",
  choices: [["", "In any state"], ...STATES.map((state) => [state, sentence(state)])],
};

const titleOf = (job) => job.model ?? "Shift test";

export function jobsPage() {
  const every = () => REFRESH_MILLISECONDS;
  const running = resource("jobs", { state: "running" }, every).value?.items ?? [];
  const header = ["For", "State", "Outcome", "Submitted", ""];
  return [
    h(
      "div.row.apart",
      heading("Jobs"),
      running.length > 0 &&
        row(
          "Running now:",
          running.map((job) => link(jobLink(job.id), titleOf(job))),
        ),
    ),
    pagedList({
      route: "jobs",
      noun: "jobs",
      filter: FILTER,
      every,
      empty: vacant("Nothing has been trained yet."),
      view: (jobs) => h("div.card", table("Jobs", header, jobs.map(line))),
    }),
  ];
}

function line(job) {
  const cancelling = action(["cancel", job.id]);
  const cancel = cancelling.does(() => api.post(path`jobs/${job.id}/cancel`));
  return {
    key: job.id,
    cells: [
      link(jobLink(job.id), h("strong", titleOf(job))),
      badge(job.state, TONES[job.state]),
      outcome(job),
      when(job.created_at),
      isUnfinished(job) ? button("Cancel", cancel, { kind: "plain" }) : "",
    ],
    below: problem(cancelling.error),
  };
}

function outcome(job) {
  if (job.state === "running")
    return h(
      "span.prose",
      h("progress", { value: job.progress, "aria-label": "Progress" }),
      h("span.hint", sentence(job.stage)),
    );
  if (job.model && job.result)
    return link(versionLink(job.result), `Version ${job.result.version}`);
  return h("span.prose", job.error && inPlainWords(job.error));
}

export function jobPage(id) {
  const job = followed(id).value;
  return [
    heading(
      job ? `Job: ${titleOf(job)}` : "Job",
      job && ["Submitted ", when(job.created_at), `. Its id is ${id}.`],
    ),
    h(
      "div.card.stack",
      jobView(id, (done) => (done.model ? trained(done) : h("p", "The test has ended."))),
    ),
  ];
}
