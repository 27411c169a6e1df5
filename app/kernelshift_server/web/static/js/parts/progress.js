// Following a job.

import * as api from "../api.js";
import { path } from "../api.js";
import { fill, h } from "../dom.js";
import { percent, sentence } from "../format.js";
import { action } from "../ui.js";

const POLL_SECONDS = 0.3;

export const isUnfinished = (job) => job.state === "queued" || job.state === "running";

/** Shows a bar in `outlet` until the job ends. Returns the job if it succeeded, or throws. */
export async function follow(job, outlet) {
  const [stage, share, errors] = [h("p.busy", { role: "status" }), h("span.muted"), h("div")];
  const bar = h("progress", { "aria-label": "Progress" });
  const cancel = action(errors, () => api.post(path`jobs/${job.id}/cancel`));
  const button = h("button.plain", { type: "button", onclick: cancel }, "Cancel");
  fill(outlet, h("div.stack", h("div.row.apart", stage, h("div.row", share, button)), bar, errors));

  let doing = "Starting";
  while (isUnfinished(job)) {
    if (stage.textContent !== doing) stage.textContent = doing;
    share.textContent = percent(Math.round(100 * job.progress) / 100);
    bar.value = job.progress;
    try {
      job = await api.get(path`jobs/${job.id}`, { wait: POLL_SECONDS });
      doing = job.state === "queued" ? "Waiting for its turn" : sentence(job.stage);
    } catch (error) {
      if (error.status && error.status < 500) throw error;
      doing = "Waiting for the service to answer"; // A job outlives a restart.
      await api.sleep(1000);
    }
  }
  fill(outlet);
  if (job.state !== "succeeded") throw new Error(job.error ?? "The job was cancelled.");
  return job;
}
