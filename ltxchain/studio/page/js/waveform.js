// The sound under the strip: the soundtrack's if there is one, and otherwise that of what has been rendered.

/** @import {Part} from "./types.js" */
import { find } from "./dom.js";
import { state, watch } from "./state.js";

const PEAKS_A_SECOND = 50;
const BAR_PIXELS = 3;
const MOST_PIXELS = 16000; // A browser makes no canvas that is much wider.

const canvas = find("waveform", HTMLCanvasElement);

/** @type {Map<string, Uint8Array | null>} By file. It is null until they have come. */
const peaks = new Map();

export function setUpWaveform() {
  watch(["reel", "timeline"], () => requestAnimationFrame(draw));
  new ResizeObserver(() => state.script && draw()).observe(canvas);
  addEventListener("theme", draw);
}

/** @returns {Part[]} */
function heardParts() {
  const { script, timeline, reel } = state;
  const file = script.media[String(script.track.mix ?? script.track.audio)];
  return file && timeline
    ? [{ file, start: 0, end: timeline.frames, first: 0, fps: timeline.fps }]
    : (reel?.parts ?? []);
}

/** @param {string} file */
async function load(file) {
  peaks.set(file, null);
  const answer = await fetch(`${file}/peaks`).catch(() => void peaks.delete(file));
  if (!answer?.ok) return;
  peaks.set(file, new Uint8Array(await answer.arrayBuffer()));
  draw();
}

function draw() {
  const pen = canvas.getContext("2d");
  if (!pen || !state.timeline || !canvas.clientWidth) return;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  canvas.width = Math.min(width * devicePixelRatio, MOST_PIXELS);
  canvas.height = height * devicePixelRatio;
  pen.scale(canvas.width / width, devicePixelRatio);
  pen.fillStyle = getComputedStyle(canvas).color;
  pen.fillRect(0, Math.floor(height / 2), width, 1);

  const framesAPixel = state.timeline.frames / width;
  for (const part of heardParts()) {
    if (!peaks.has(part.file)) load(part.file);
    const levels = peaks.get(part.file);
    if (!levels) continue;
    const peakAt = (/** @type {number} */ x) =>
      Math.floor(((part.first + x * framesAPixel - part.start) / part.fps) * PEAKS_A_SECOND);
    for (
      let x = Math.ceil(part.start / framesAPixel / BAR_PIXELS) * BAR_PIXELS;
      x < part.end / framesAPixel;
      x += BAR_PIXELS
    ) {
      const loudest = levels.subarray(peakAt(x), peakAt(x + BAR_PIXELS) + 1).reduce((a, b) => Math.max(a, b), 0);
      const bar = Math.sqrt(loudest / 255) * (height - 8); // so that quiet sound can be seen too
      pen.fillRect(x, (height - bar) / 2, BAR_PIXELS - 1, bar);
    }
  }
}
