// Following a job.

import * as api from "../api.js";
import { path } from "../api.js";
import { button } from "../controls.js";
import { h } from "../dom.js";
import { percent, sentence } from "../format.js";
import { inPlainWords } from "../messages.js";
import { action, resource } from "../state.js";
import { loaded, problem, row } from "../ui.js";

const POLL_MILLISECONDS = 300;

export const isUnfinished = (job) => job.state === "queued" || job.state === "running";
export const jobLink = (id) => path`#/jobs/${id}`;

/** The job as it is now. It outlives a restart of the service, and so does this. */
export const followed = (id) =>
  resource(path`jobs/${id}`, {}, (job) => (!job || isUnfinished(job)) && POLL_MILLISECONDS);

/** A bar until the job ends, and then its error or `done(job)`. */
export const jobView = (id, done) =>
  loaded(followed(id), (job) => {
    if (isUnfinished(job)) return progress(job);
    if (job.state === "succeeded") return [done(job)];
    return problem(inPlainWords(job.error ?? "The job was cancelled."));
  });

function progress(job) {
  const cancelling = action(["cancel", job.id]);
  const cancel = cancelling.does(() => api.post(path`jobs/${job.id}/cancel`));
  const stage = job.state === "queued" ? "Waiting for its turn" : sentence(job.stage);
  return h(
    "div.stack",
    h(
      "div.row.apart",
      h("p.busy", { role: "status" }, stage),
      row(
        h("span.muted", percent(Math.round(100 * job.progress) / 100)),
        button("Cancel", cancel, { kind: "plain" }),
      ),
    ),
    h("progress", { "aria-label": "Progress", value: job.progress }),
    problem(cancelling.error),
  );
}
