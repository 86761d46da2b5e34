// The screen and its controls.

import { find, setText } from "./dom.js";
import { isEmpty } from "./outbox.js";
import { playback } from "./playback.js";
import { state, watch } from "./state.js";
import { clock } from "./words.js";

const FRESHNESS = { empty: "", previews: "Previews", outdated: "Out of date", draft: "Draft", final: "Final" };

const position = find("position", HTMLInputElement);
const play = find("play", HTMLButtonElement);

export function setUpPlayer() {
  const toggle = () => (playback.isPlaying ? playback.pause() : playback.play());
  const mute = find("mute");
  play.onclick = toggle;
  find("screen").onclick = toggle;
  position.oninput = () => playback.seek(position.valueAsNumber);
  find("enlarge").onclick = () => find("screen").requestFullscreen();
  mute.onclick = () => {
    playback.video.muted = !playback.video.muted;
    mute.ariaPressed = String(playback.video.muted);
    mute.dataset.icon = playback.video.muted ? "silent" : "sound";
  };
  addEventListener("keydown", (event) => {
    if (event.key !== " " || (event.target !== document.body && event.target !== position)) return;
    event.preventDefault();
    toggle();
  });
  playback.addEventListener("change", showPosition);
  playback.video.addEventListener("error", showPosition);
  watch(["reel", "timeline"], () => playback.reload());
  watch(["reel", "script", "jobs", "price"], showFreshness);
  addEventListener("outbox", () => state.script && showFreshness());
}

function showFreshness() {
  const { reel, script, jobs } = state;
  const isBehind = script.mistakes.length > 0 || script.problem !== null || !isEmpty();
  const freshness = !reel || reel.state === "empty" ? "empty" : isBehind ? "outdated" : reel.state;
  const isComing = freshness === "outdated" && jobs.some((job) => job.status === "running" && !job.takes_of);
  find("freshness").dataset.state = freshness;
  setText(find("freshness"), isComing ? "Out of date · previews as they come" : FRESHNESS[freshness]);
  showPosition();
}

function showPosition() {
  const { fps, frames } = state.timeline ?? { fps: 1, frames: 0 };
  const time = clock(playback.frame / fps);
  position.max = String(Math.max(0, frames - 1));
  position.valueAsNumber = Math.floor(playback.frame);
  position.ariaValueText = time;
  setText(find("clock"), `${time} / ${clock(frames / fps)}`);
  play.dataset.icon = playback.isPlaying ? "pause" : "play";
  play.ariaLabel = playback.isPlaying ? "Pause" : "Play";

  const slate = find("slate");
  slate.hidden = Boolean(playback.part) && !playback.video.error;
  if (slate.hidden) return;
  slateLines().forEach((line, index) => {
    if (slate.children[index]) setText(slate.children[index], line);
  });
}

function slateLines() {
  if (playback.part) return ["This cannot be played here", "The browser lacks H.264, or the studio has stopped."];
  const shot = playback.shot;
  if (shot && state.reel?.parts.length) {
    return [`Shot ${(state.timeline?.shots.indexOf(shot) ?? 0) + 1}`, "This part has not been rendered yet."];
  }
  if (state.jobs.some((job) => job.status !== "failed")) return ["Rendering", "Each shot appears here as it is made."];
  if (state.price?.final?.shots.every((shot) => !shot.new)) {
    return ["Every shot is in the work folder", "Press Final to put the film together."];
  }
  if (state.timeline?.has_draft === false) return ["Nothing is rendered yet", "Press Final to see the film."];
  return ["Nothing is rendered yet", "Press Draft for a quick look. The final reuses all of its work."];
}
