// The board: a card for each shot, in the film's order.

import { Card } from "./card.js";
import { announce, find, KeyedList, setText } from "./dom.js";
import { send } from "./outbox.js";
import { playback } from "./playback.js";
import { makeMovable } from "./reorder.js";
import { standings } from "./standing.js";
import { state, watch } from "./state.js";
import { clock, counted } from "./words.js";

const actions = {
  insert: (/** @type {string | null} */ after) => add({ do: "insert", after }),
  duplicate: (/** @type {string} */ shot) => add({ do: "duplicate", shot }),
  delete: remove,
};

const cards = new KeyedList(find("cards"), (id) => {
  const card = new Card(id, actions);
  makeMovable(card.grip, card.element, id);
  return card;
});

export function setUpBoard() {
  find("add-shot").onclick = () => actions.insert(state.script.shots.at(-1)?.id ?? null);
  watch(["script", "timeline", "reel"], showCards);
  watch(["script", "price", "jobs"], showStandings);
  let playing = "";
  playback.addEventListener("change", () => {
    const id = playback.shot?.id ?? "";
    if (id === playing) return;
    cards.items.get(playing)?.element.classList.remove("playing");
    cards.items.get(id)?.element.classList.add("playing");
    playing = id;
  });
}

/** Puts the cursor in a shot's card. @param {string} id @param {string | null} key */
export function reveal(id, key = "prompt") {
  const card = cards.items.get(id);
  const control = card?.fields.find((field) => field.place.key === key)?.control;
  card?.element.scrollIntoView({ block: "nearest" });
  (control && !control.hidden ? control : card?.grip)?.focus();
}

function showCards() {
  const { script, timeline } = state;
  const placed = new Map(timeline?.shots.map((shot) => [shot.id, shot]));
  cards.arrange(script.shots.map(({ id }) => id));
  script.shots.forEach(({ id, fields }, index) => {
    cards.items.get(id)?.show(index + 1, fields, placed.get(id));
  });
  const length = timeline && !script.mistakes.length ? ` · ${clock(timeline.frames / timeline.fps)}` : "";
  setText(find("board-facts"), counted(script.shots.length, "shot") + length);
  find("no-shots").hidden = script.shots.length > 0;
}

function showStandings() {
  const found = standings();
  for (const [id, card] of cards.items) {
    const job = state.jobs.find((job) => job.shot === id && job.status !== "failed");
    card.showStanding(found.get(id), job);
  }
}

/** @param {import("./types.js").Edit} edit */
async function add(edit) {
  const before = new Set(cards.items.keys());
  await send(edit);
  for (const id of cards.items.keys()) if (!before.has(id)) reveal(id);
}

/** @param {string} shot */
async function remove(shot) {
  const number = cards.items.get(shot)?.number ?? 1;
  await send({ do: "delete", shot });
  if (cards.items.has(shot)) return;
  announce(`Shot ${number} is deleted. Undo brings it back.`);
  const left = [...cards.items.values()];
  ((left[number - 1] ?? left.at(-1))?.grip ?? find("add-shot")).focus();
}
