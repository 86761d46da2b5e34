// Numbers and states in words.

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A place in the film, as 1:06.5. @param {number} seconds */
export function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

/** With at most two decimals. @param {number} number */
export function rounded(number) {
  return String(Math.round(number * 100) / 100);
}

/** A time to wait, which is never known closely. @param {number} seconds */
export function wait(seconds) {
  if (seconds < 90) return `${Math.max(1, Math.round(seconds))} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** @param {number} count */
export function bytes(count) {
  if (count < 1e6) return `${Math.ceil(count / 1e3)} kB`;
  return count < 1e9 ? `${(count / 1e6).toFixed(1)} MB` : `${(count / 1e9).toFixed(1)} GB`;
}

/** @param {string} text */
export function sentence(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** What a render would take, in a few words. @param {import("./types.js").Plan} plan */
export function cost(plan) {
  const chunks = plan.shots.reduce((sum, shot) => sum + shot.new, 0);
  if (!chunks) return "no new chunks";
  return plan.seconds === null ? counted(chunks, "chunk") : `about ${wait(plan.seconds)}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}
