// How far each shot has come, from the price and the queue.

import { state } from "./state.js";

/** @type {Record<string, string | undefined>} */
const WORDS = { "not rendered": "Not rendered", draft: "Draft", final: "Final", changed: "Changed since" };

/** By the shots' ids. @returns {Map<string, {state: string, text: string}>} */
export function standings() {
  const films = state.jobs.filter(
    (job) => job.status !== "failed" && !job.takes_of && job.mark === state.timeline?.mark,
  );
  const found = new Map();
  for (const shot of state.price?.final?.shots ?? []) {
    const isWaiting = shot.new && films.some((job) => job.kind !== "draft" || shot.state !== "draft");
    found.set(shot.id, { state: shot.state, text: isWaiting ? "Queued" : WORDS[shot.state] });
  }
  for (const job of state.jobs) {
    if (job.shot && job.status !== "failed")
      found.set(job.shot, { state: "working", text: job.takes_of ? "Trying takes" : "Rendering" });
  }
  return found;
}
