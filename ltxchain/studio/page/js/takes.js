// The dialog in which a shot's takes play side by side.

import { openDialog } from "./dialog.js";
import { button, KeyedList, make, setText } from "./dom.js";
import { order, send } from "./outbox.js";
import { playback } from "./playback.js";
import { showJobs } from "./queue.js";
import { quote } from "./quote.js";
import { state, watch } from "./state.js";
import { cost } from "./words.js";

const NEW_TAKES = 3;
const MOST_SECONDS_APART = 0.06;

/** @param {string} shot */
export function openTakes(shot) {
  const grid = make("div", { className: "takes" });
  const tiles = new KeyedList(grid, (seed) => tile(shot, seed));
  const videos = () => [...tiles.items.values()].map(({ video }) => video);
  const empty = make(
    "p",
    { className: "empty" },
    "A take is the same shot with another seed. Render a few to compare.",
  );
  const hint = make("p", { className: "hint" }, "Point at a take to hear it. Click it to put it in the film.");
  const queue = make("ul", { className: "queue" });
  const hasDraft = state.timeline?.has_draft ?? false;
  const draft = make("input", { type: "checkbox", checked: hasDraft });
  const asked = () => ({ kind: "takes", shot, n: NEW_TAKES, draft: draft.checked });
  const more = button(`Render ${NEW_TAKES} takes`, () => order(asked()), "primary");
  const price = quote(asked, (plan) => `Each new take: ${cost(plan)}`, more);
  draft.onchange = price.show;

  let isPlaying = !matchMedia("(prefers-reduced-motion)").matches;
  const toggle = button("", () => {
    isPlaying = !isPlaying;
    show();
  });

  const actions = make(
    "div",
    { className: "actions" },
    toggle,
    price.element,
    make("label", { className: "check", hidden: !hasDraft }, draft, "As drafts"),
    more,
  );
  const number = state.script.shots.findIndex(({ id }) => id === shot) + 1;
  const { closed } = openDialog(`Takes of shot ${number}`, [empty, hint, grid, queue, actions], "takes-dialog");

  // The take that was in the film stays first, so that nothing moves under the pointer when another is chosen.
  const seedInFilm = () => state.timeline?.shots.find(({ id }) => id === shot)?.seed;
  const first = seedInFilm();

  function show() {
    const takes = [...(state.reel?.takes[shot] ?? [])].sort(
      (a, b) => Number(b.seed === first) - Number(a.seed === first),
    );
    tiles.arrange(takes.map(({ seed }) => seed));
    for (const take of takes) tiles.items.get(take.seed)?.show(take, take.seed === seedInFilm());
    empty.hidden = takes.length > 0;
    toggle.hidden = hint.hidden = !empty.hidden;
    toggle.dataset.icon = isPlaying ? "pause" : "play";
    setText(toggle, isPlaying ? "Pause" : "Play");
  }

  function run() {
    keepInStep(videos(), isPlaying);
    if (!closed.aborted) requestAnimationFrame(run);
  }

  playback.pause();
  watch(["reel", "timeline"], show, closed);
  watch(["script"], price.show, closed);
  showJobs(queue, (job) => job.takes_of === shot, closed);
  run();
}

/** @param {string} shot @param {string} seed */
function tile(shot, seed) {
  const video = make("video", { muted: true, playsInline: true, preload: "auto" });
  const caption = make("span");
  const element = button("", () => send({ do: "choose_take", shot, seed }));
  element.append(video, caption);
  for (const name of ["pointerenter", "pointerleave", "focus", "blur"]) {
    element.addEventListener(name, () => {
      video.muted = !element.matches(":hover, :focus-visible");
    });
  }

  /** @param {import("./types.js").Take} take @param {boolean} isInFilm */
  function show(take, isInFilm) {
    if (video.getAttribute("src") !== take.file) video.src = take.file;
    element.ariaPressed = String(isInFilm);
    const notes = [take.draft && "draft", isInFilm && "in the film", take.old && "out of date"].filter(Boolean);
    setText(caption, [`Seed ${seed}`, ...notes].join(" · "));
  }

  return { element, video, show };
}

/**
 * All start again together. One that strays holds the others back, since after a seek it would only be late again.
 * @param {HTMLVideoElement[]} all @param {boolean} isPlaying
 */
function keepInStep(all, isPlaying) {
  const videos = all.filter((video) => !video.error);
  if (videos.some((video) => video.ended)) for (const video of videos) video.currentTime = 0;
  const isReady = videos.every((video) => !video.seeking && video.readyState >= video.HAVE_CURRENT_DATA);
  const earliest = Math.min(...videos.map((video) => video.currentTime));
  for (const video of videos) {
    const lead = video.currentTime - earliest;
    if (isReady && lead > 10 * MOST_SECONDS_APART) video.currentTime = earliest;
    if (!isPlaying || !isReady || lead > MOST_SECONDS_APART) video.pause();
    else if (video.paused) video.play().catch(() => {}); // A pause that comes first makes it fail.
  }
}
