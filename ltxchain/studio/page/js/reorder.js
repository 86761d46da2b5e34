// Moving a card, by dragging its grip or with the arrow keys.

import { announce, drag } from "./dom.js";
import { send } from "./outbox.js";
import { state } from "./state.js";

const EDGE_PIXELS = 90; // within which the page scrolls
const SCROLL_PIXELS = 14; // in each frame

/** @type {Record<string, number | undefined>} */
const STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -Infinity, End: Infinity };

let lastMove = Promise.resolve();

/** @param {HTMLElement} grip @param {HTMLElement} card @param {string} id */
export function makeMovable(grip, card, id) {
  grip.onpointerdown = (down) => down.button === 0 && carry(down, card, id);
  grip.onkeydown = (event) => {
    const steps = STEPS[event.key];
    if (!steps || event.altKey) return;
    event.preventDefault();
    lastMove = lastMove.then(async () => {
      await moveTo(id, ids().indexOf(id) + steps);
      card.scrollIntoView({ block: "nearest" });
    });
  };
}

function ids() {
  return state.script.shots.map(({ id }) => id);
}

/** @param {string} shot @param {number} index */
async function moveTo(shot, index) {
  const others = ids().filter((id) => id !== shot);
  const wanted = Math.max(0, Math.min(index, others.length));
  if (wanted === ids().indexOf(shot)) return;
  await send({ do: "move", shot, after: others[wanted - 1] ?? null });
  announce(`It is now shot ${ids().indexOf(shot) + 1} of ${ids().length}.`);
}

/** @param {PointerEvent} down @param {HTMLElement} card @param {string} id */
function carry(down, card, id) {
  /** @type {HTMLElement | undefined} */
  let target;
  let pointer = down;
  let scrolling = 0;

  function aim() {
    const under = document.elementFromPoint(pointer.clientX, pointer.clientY)?.closest("#cards > .card");
    if (!(under instanceof HTMLElement)) return;
    delete target?.dataset.landing;
    target = under === card ? undefined : under;
    const isLater = ids().indexOf(under.dataset.id ?? "") > ids().indexOf(id);
    if (target) target.dataset.landing = isLater ? "after" : "before";
  }

  function scroll() {
    const direction = Number(pointer.clientY > innerHeight - EDGE_PIXELS) - Number(pointer.clientY < EDGE_PIXELS);
    scrollBy(0, direction * SCROLL_PIXELS);
    if (direction) aim();
    scrolling = requestAnimationFrame(scroll);
  }

  drag(
    down,
    (event) => {
      pointer = event;
      card.classList.add("lifted");
      aim();
      if (!scrolling) scroll();
    },
    (isDone) => {
      cancelAnimationFrame(scrolling);
      card.classList.remove("lifted");
      delete target?.dataset.landing;
      if (isDone && target) moveTo(id, ids().indexOf(target.dataset.id ?? ""));
    },
  );
}
