import * as api from "../api.js";
import { path } from "../api.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { isUnfinished } from "../parts/progress.js";
import { versionLink } from "../parts/verdict.js";
import { action, badge, heading, live, table, vacant, when } from "../ui.js";

const REFRESH_MILLISECONDS = 1000;
const TONES = { running: "info", succeeded: "good", failed: "bad" };

export async function jobsPage(signal) {
  const errors = h("div");

  function outcome(job) {
    if (job.state === "running")
      return h(
        "span.prose",
        h("progress", { value: job.progress, "aria-label": "Progress" }),
        h("span.hint", sentence(job.stage)),
      );
    if (job.model && job.result)
      return h(
        "a",
        { href: versionLink(job.result), name: job.id },
        `Version ${job.result.version}`,
      );
    return h("span.prose", job.error);
  }

  function draw({ items, next }, refresh) {
    const cancel = (job) =>
      action(errors, () => api.post(path`jobs/${job.id}/cancel`).then(refresh));
    const rows = items.map((job) => [
      h("strong", job.model ?? "Shift test"),
      badge(job.state, TONES[job.state]),
      outcome(job),
      when(job.created_at),
      isUnfinished(job) ? h("button.plain", { name: job.id, onclick: cancel(job) }, "Cancel") : "",
    ]);
    if (!rows.length) return vacant("Nothing has been trained yet.");
    return [
      h("div.card", table("Jobs", ["For", "State", "Outcome", "Submitted", ""], rows)),
      next && h("p.hint", `These are the newest ${rows.length}.`),
    ];
  }

  return [
    heading("Jobs"),
    errors,
    await live(signal, REFRESH_MILLISECONDS, () => api.get("jobs"), draw),
  ];
}
