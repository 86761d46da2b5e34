// Selecting a range of the film, and retaking it.

/** @import {Span} from "./types.js" */
import { drag, find, stretch } from "./dom.js";
import { send } from "./outbox.js";
import { playback } from "./playback.js";
import { state, watch } from "./state.js";
import { rounded } from "./words.js";

const LEAST_DRAG_PIXELS = 4; // Anything less is a click.

const inputs = { start: find("range-start", HTMLInputElement), end: find("range-end", HTMLInputElement) };

/** @type {Span | null} */
let range = null;

export function setUpRange() {
  find("strip").onpointerdown = (down) => down.button === 0 && sweep(down);
  find("select-shot").onclick = () => {
    select(playback.shot ?? null);
    inputs.start.focus();
  };
  find("drop-range").onclick = clear;
  for (const input of Object.values(inputs)) {
    input.oninput = () => {
      const frameOf = (/** @type {HTMLInputElement} */ each) => Math.round(Number(each.value) * fps());
      range = { start: Math.max(0, frameOf(inputs.start)), end: frameOf(inputs.end) };
      showRange();
    };
  }
  for (const choice of find("retake").querySelectorAll("button")) {
    choice.onclick = async () => {
      const before = state.timeline?.retakes.length;
      await send({ do: "add_retake", ...range, only: choice.value || null });
      if (state.timeline?.retakes.length !== before) clear();
    };
  }
  watch(["timeline"], showRange);
}

/** @param {Span | null} span */
export function select(span) {
  range = span && { start: span.start, end: span.end };
  if (range) {
    inputs.start.value = rounded(range.start / fps());
    inputs.end.value = rounded(range.end / fps());
    playback.seek(range.start);
  }
  showRange();
}

function clear() {
  select(null);
  find("select-shot").focus();
}

function fps() {
  return state.timeline?.fps ?? 1;
}

function showRange() {
  const frames = state.timeline?.frames ?? 1;
  find("range").hidden = find("range-bar").hidden = !range;
  find("range-hint").hidden = Boolean(range);
  if (range) stretch(find("range"), Math.min(1, range.start / frames), Math.min(1, range.end / frames));
}

/** @param {PointerEvent} down */
function sweep(down) {
  const frames = state.timeline?.frames ?? 0;
  const frameAt = (/** @type {PointerEvent} */ event) => {
    const { left, width } = find("strip").getBoundingClientRect();
    return Math.max(0, Math.min(Math.round(((event.clientX - left) / width) * frames), frames));
  };
  const first = frameAt(down);
  let hasMoved = false;
  drag(
    down,
    (event) => {
      hasMoved ||= Math.abs(event.clientX - down.clientX) >= LEAST_DRAG_PIXELS;
      const last = frameAt(event);
      if (hasMoved && last !== first) select({ start: Math.min(first, last), end: Math.max(first, last) });
    },
    (isDone) => {
      if (!isDone || !hasMoved) select(null);
      if (isDone && !hasMoved) playback.seek(first);
    },
  );
}
