// The handles on the strip with which cuts are moved.

import { drag, find, KeyedList, make, stretch } from "./dom.js";
import { send } from "./outbox.js";
import { state, watch } from "./state.js";
import { clock, rounded } from "./words.js";

const LEAST_CONTINUING_FRAMES = 8;

/** @type {Record<string, number | undefined>} */
const STEPS = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };

/** Each has the id of the shot after it. */
const cuts = new KeyedList(find("strip-cuts"), (id) => {
  const element = make("div", { className: "cut", role: "slider", tabIndex: 0 });
  element.onpointerdown = (down) => down.button === 0 && carry(down, element, id);
  element.onkeydown = (event) => {
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    move(id, step * (event.shiftKey ? Math.round((state.timeline?.fps ?? 2) / 2) : 1));
  };
  return { element };
});

export function setUpCuts() {
  watch(["timeline"], showCuts);
}

function showCuts() {
  const { fps, frames, shots } = state.timeline ?? { fps: 1, frames: 1, shots: [] };
  cuts.arrange(shots.slice(1).map(({ id }) => id)).forEach(({ element }, index) => {
    const [earlier, later] = [shots[index], shots[index + 1]];
    if (!earlier || !later) return;
    stretch(element, later.start / frames);
    element.dataset.join = later.join;
    element.ariaLabel = `Cut before shot ${index + 2}`;
    element.ariaValueMin = String(earlier.start);
    element.ariaValueMax = String(later.end);
    element.ariaValueNow = String(later.start);
    element.ariaValueText = clock(later.start / fps);
  });
}

/** The nearest move that leaves both shots long enough. @param {string} id @param {number} by */
function allowed(id, by) {
  const shots = state.timeline?.shots ?? [];
  const index = shots.findIndex((shot) => shot.id === id);
  const [before = 0, after = 0] = shots
    .slice(index - 1, index + 1)
    .map(({ start, end, join }) => end - start - (join === "continue" ? LEAST_CONTINUING_FRAMES : 1));
  return Math.max(-before, Math.min(Math.round(by), after));
}

/** @param {string} shot @param {number} frames */
async function move(shot, frames) {
  const by = allowed(shot, frames);
  if (by) await send({ do: "move_cut", shot, by });
}

/** @param {PointerEvent} down @param {HTMLElement} handle @param {string} id */
function carry(down, handle, id) {
  const { fps, frames } = state.timeline ?? { fps: 1, frames: 1 };
  const start = Number(handle.ariaValueNow);
  let by = 0;
  down.stopPropagation();
  drag(
    down,
    (event) => {
      by = allowed(id, ((event.clientX - down.clientX) / find("strip").clientWidth) * frames);
      stretch(handle, (start + by) / frames);
      handle.dataset.shift = `${by < 0 ? "−" : "+"}${rounded(Math.abs(by) / fps)} s`;
    },
    async (isDone) => {
      if (isDone) await move(id, by);
      delete handle.dataset.shift;
      showCuts();
    },
  );
}
