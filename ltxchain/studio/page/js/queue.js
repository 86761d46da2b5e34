// The jobs that are running or waiting, and those that have failed.

/** @import {Job} from "./types.js" */
import { button, find, KeyedList, make, setText } from "./dom.js";
import { attempt } from "./notices.js";
import { hear, post, state, watch } from "./state.js";
import { wait } from "./words.js";

export function setUpQueue() {
  showJobs(find("queue"), () => true);
}

/** @param {Element} list @param {(job: Job) => boolean} isWanted @param {AbortSignal} [until] */
export function showJobs(list, isWanted, until) {
  const rows = new KeyedList(list, jobRow);
  const show = () => {
    const jobs = state.jobs.filter(isWanted);
    rows.arrange(jobs.map(({ id }) => id));
    for (const job of jobs) rows.items.get(job.id)?.show(job);
  };
  watch(["jobs"], show, until);
}

/** @param {string} id */
function jobRow(id) {
  const label = make("strong");
  const cancel = button("Cancel", () => attempt(async () => hear(await post(`/jobs/${id}/cancel`))));
  const detail = make("span", { className: "hint" });
  const progress = make("progress", { ariaLabel: "Progress" });
  const problem = make("p", { className: "problem" });

  /** @param {Job} job */
  function show(job) {
    const [done, all] = job.films;
    const hasFailed = job.status === "failed";
    setText(label, job.label + (hasFailed ? " failed" : all > 1 ? ` · ${Math.min(done + 1, all)} of ${all}` : ""));
    setText(cancel, hasFailed ? "Dismiss" : "Cancel");
    setText(detail, hasFailed ? "" : doing(job));
    setText(problem, job.error ?? "");
    cancel.disabled = job.status === "stopping";
    progress.hidden = job.status !== "running";
    progress.value = job.share;
  }

  return { element: make("li", {}, label, cancel, detail, progress, problem), show };
}

/** @param {Job} job */
function doing(job) {
  if (job.status === "stopping") return "Stopping. Finished chunks are kept.";
  if (job.status === "queued") return (job.place ?? 1) === 1 ? "Next in the queue" : `Number ${job.place} in the queue`;
  return (job.step ?? "Starting") + (job.seconds_left === null ? "" : ` · ${wait(job.seconds_left)} left`);
}
