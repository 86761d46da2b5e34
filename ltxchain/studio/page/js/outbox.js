// Changes on their way to the script. They go in order, and wait through a lost connection or a reload.

/** @import {Edit, Place, Value} from "./types.js" */
import { pause, Refusal, token } from "./api.js";
import { attempt, notify, withdraw } from "./notices.js";
import { hear, post, showAgain } from "./state.js";

const TYPING_MILLISECONDS = 150;
const RETRY_MILLISECONDS = 1000;

/** They belong to the script that this token opens. */
const SHELF = `outbox ${token}`;

/** @type {Edit[]} */
let waiting = [];
/** @type {Record<string, {edit: Edit, text: string, isFinal: boolean}>} Typed and refused, by its place. */
let unanswered = {};
/** @type {Edit | undefined} It may have arrived, so it is not changed again. */
let underWay;
/** @type {Promise<void> | undefined} */
let sending;

/** Resolves when it and all before it have been answered. @param {Edit} edit */
export function send(edit) {
  waiting.push({ ...edit, id: crypto.randomUUID() });
  return resume();
}

/** @param {Place} place @param {Value} value @param {Value} [was] What the page showed there. */
export function set(place, value, was) {
  const last = waiting.at(-1);
  if (!last || last === underWay || !isAt(last, place)) return send({ do: "set", ...place, value, was });
  last.value = value;
  return resume();
}

/** @param {Place} place */
export function isWaiting(place) {
  return waiting.some((edit) => isAt(edit, place));
}

export function isEmpty() {
  return waiting.length === 0;
}

/** Sends what this tab had not sent when it was reloaded, and asks again what it had asked. */
export function recover() {
  ({ waiting = [], unanswered = {} } = JSON.parse(sessionStorage.getItem(SHELF) ?? "{}"));
  Object.keys(unanswered).forEach(askAbout);
  underWay = waiting[0];
  if (!isEmpty()) resume();
}

/** Asks for a job, once the script has every change. @param {{kind: string, [key: string]: unknown}} asked */
export function order(asked) {
  return attempt(async () => {
    await sending;
    hear(await post("/jobs", asked));
  });
}

function resume() {
  note();
  sending ??= sendAll();
  return sending;
}

async function sendAll() {
  for (let edit = waiting[0]; edit; edit = waiting[0]) {
    await pause(edit.do === "set" ? TYPING_MILLISECONDS : 0);
    underWay = edit;
    const answer = await post("/edits", edit).catch((/** @type {Error} */ error) => error);
    if (answer instanceof Error && (!(answer instanceof Refusal) || answer.status === 401 || answer.code === "busy")) {
      await pause(RETRY_MILLISECONDS);
      continue;
    }
    waiting.shift();
    if (answer instanceof Refusal) refused(edit, answer);
    else withdraw("failure");
    // A field shows nothing new while its own change waits, so it is shown again even if the news came earlier.
    if (answer instanceof Refusal || !hear(answer)) showAgain(["script"]);
    note();
  }
  sending = undefined;
}

/** What was typed is kept in a notice, until the user has answered that. @param {Edit} edit @param {Refusal} refusal */
function refused(edit, refusal) {
  if (edit.do !== "set" || refusal.status === 403) return notify("failure", refusal.message);
  const theirs = refusal.code === "conflict" ? `\nIt now says “${refusal.theirs}”.` : "";
  const text = `${refusal.message}${theirs}\nYou wrote “${edit.value}”.`;
  const place = `${edit.table} ${edit.row} ${edit.key}`;
  unanswered[place] = { edit, text, isFinal: refusal.code === "gone" };
  askAbout(place);
}

/** @param {string} place */
function askAbout(place) {
  const question = unanswered[place];
  if (!question) return;
  const leave = () => {
    delete unanswered[place];
    note();
  };
  const useMine = () => {
    leave();
    send({ ...question.edit, was: undefined });
  };
  notify(place, question.text, { ...(question.isFinal ? {} : { "Use mine": useMine }), "Leave it": leave });
}

function note() {
  sessionStorage.setItem(SHELF, JSON.stringify({ waiting, unanswered }));
  dispatchEvent(new Event("outbox"));
}

/** @param {Edit} edit @param {Place} place */
function isAt(edit, place) {
  return edit.do === "set" && edit.table === place.table && edit.row === place.row && edit.key === place.key;
}
