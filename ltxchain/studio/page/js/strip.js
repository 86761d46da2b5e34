// The strip under the player: the shots at their lengths, with retakes and health warnings marked.

/** @import {Span} from "./types.js" */
import { button, find, KeyedList, make, refill, setText, stretch, tool } from "./dom.js";
import { send } from "./outbox.js";
import { playback } from "./playback.js";
import { select } from "./range.js";
import { standings } from "./standing.js";
import { state, watch } from "./state.js";
import { clock } from "./words.js";

const shots = new KeyedList(find("strip-shots"), () => ({ element: make("div", { className: "stretch" }) }));

export function setUpStrip() {
  watch(["timeline"], showShots);
  watch(["timeline", "price", "jobs"], () => {
    const found = standings();
    for (const [id, { element }] of shots.items) element.dataset.state = found.get(id)?.state ?? "";
  });
  watch(["timeline", "reel"], showMarks);
  playback.addEventListener("change", showPlayhead);
}

/** @param {HTMLElement} element @param {Span} span */
function placed(element, { start, end }) {
  const frames = state.timeline?.frames ?? 1;
  return stretch(element, start / frames, end / frames);
}

function showShots() {
  const listed = state.timeline?.shots ?? [];
  find("strip").style.setProperty("--shots", String(listed.length));
  shots.arrange(listed.map(({ id }) => id)).forEach(({ element }, index) => {
    const shot = listed[index];
    if (shot) setText(placed(element, shot), `${index + 1}\u2002${shot.caption}`);
  });
}

function showMarks() {
  const { fps, frames, retakes } = state.timeline ?? { fps: 1, frames: 1, retakes: [] };
  const faults = state.reel?.faults ?? [];
  const times = (/** @type {Span} */ { start, end }) => `${clock(start / fps)}–${clock(end / fps)}`;
  refill(find("strip-marks"), [frames, retakes, faults], () => [
    ...retakes.map((retake) => placed(make("div", { className: "mark" }), retake)),
    ...faults.map((fault) => placed(make("div", { className: "mark fault", title: fault.text }), fault)),
  ]);
  refill(find("marks"), [fps, retakes, faults], () => [
    ...retakes.map((retake) => {
      const label = `${retake.only ? `Retake of the ${retake.only}` : "Retake"} ${times(retake)}`;
      const remove = tool("close", `Remove: ${label}`, () => send({ do: "remove_retake", fields: retake.fields }));
      return make("li", { className: "chip" }, label, remove);
    }),
    ...faults.map((fault) => {
      const chip = button(`${fault.text} ${times(fault)}`, () => select(fault), "chip fault", "warning");
      chip.title = "Select this range for a retake";
      return make("li", {}, chip);
    }),
  ]);
}

function showPlayhead() {
  const share = playback.frame / (state.timeline?.frames ?? 1);
  stretch(find("playhead"), share);
  if (!playback.isPlaying) return;
  const view = find("strip-view");
  const x = share * view.scrollWidth;
  if (x < view.scrollLeft || x > view.scrollLeft + view.clientWidth) view.scrollLeft = x;
}
