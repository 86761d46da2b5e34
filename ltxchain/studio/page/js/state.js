// The page's copy of the studio's state, which it keeps up to date and never changes by itself.

/** @import {News, State} from "./types.js" */
import { ask, pause, Refusal } from "./api.js";

const RETRY_MILLISECONDS = 1000;

/** It has every part before any watcher is called. */
export const state = /** @type {State} */ ({});

/** @type {{parts: (keyof State)[], show: () => void, until?: AbortSignal}[]} */
let watchers = [];
let run = "";
let version = 0;

/** @param {(keyof State)[]} parts @param {() => void} show @param {AbortSignal} [until] */
export function watch(parts, show, until) {
  watchers.push({ parts, show, until });
  if (run) show();
}

/** @param {string[]} parts */
export function showAgain(parts) {
  watchers = watchers.filter(({ until }) => !until?.aborted);
  for (const watcher of watchers) if (watcher.parts.some((part) => parts.includes(part))) watcher.show();
}

/** Gives whether it was new. @param {News} news */
export function hear(news) {
  if (news.run === run && news.version <= version) return false;
  ({ run, version } = news);
  Object.assign(state, news.parts);
  showAgain(Object.keys(news.parts));
  return true;
}

/** For a request that changes something. @param {string} path @param {unknown} [body] @returns {Promise<News>} */
export function post(path, body) {
  return ask("POST", `${path}?run=${run}&after=${version}`, body);
}

/** @param {(status: "live" | "lost" | "locked") => void} tell */
export async function follow(tell) {
  let hasSession = false;
  for (;;) {
    // A browser allows few connections to one address, so a tab that is out of sight gives up its own.
    const hidden = new AbortController();
    const giveUp = () => document.hidden && hidden.abort();
    document.addEventListener("visibilitychange", giveUp);
    try {
      if (!hasSession) await ask("POST", "/session");
      const news = await ask("GET", `/state?run=${hasSession ? run : ""}&after=${version}`, undefined, hidden.signal);
      hasSession = true;
      tell("live");
      hear(news);
    } catch (error) {
      if (!hidden.signal.aborted) {
        hasSession = false;
        tell(error instanceof Refusal && error.status === 401 ? "locked" : "lost");
        await pause(RETRY_MILLISECONDS);
      }
    } finally {
      document.removeEventListener("visibilitychange", giveUp);
    }
    while (document.hidden && run)
      await new Promise((resume) => addEventListener("visibilitychange", resume, { once: true }));
  }
}
