// Plays the reel, whose parts may lie in several files. Where it has no picture, a clock takes the video's place.

/** @import {Part} from "./types.js" */
import { find } from "./dom.js";
import { state } from "./state.js";

/** It sends `change` when its position or its state has. */
class Playback extends EventTarget {
  video = find("video", HTMLVideoElement);
  /** Of the film. It may lie between two. */
  frame = 0;
  isPlaying = false;
  /** @type {Part | undefined} The one that is in the video. */
  part;
  #request = 0;
  #lastTick = 0;

  get shot() {
    return state.timeline?.shots.find(({ end }) => this.frame < end);
  }

  /** @param {number} frame */
  seek(frame) {
    this.frame = Math.max(0, Math.min(frame, (state.timeline?.frames ?? 1) - 1));
    this.part = this.#partAt(this.frame);
    if (this.part) {
      if (this.video.getAttribute("src") !== this.part.file) this.video.src = this.part.file;
      // A time at the very start of a frame may round to the one before.
      this.video.currentTime = (this.part.first + Math.floor(this.frame) - this.part.start + 0.1) / this.part.fps;
    }
    this.#follow();
  }

  /** @param {string} id */
  seekShot(id) {
    const shot = state.timeline?.shots.find((shot) => shot.id === id);
    if (shot) this.seek(shot.start);
    this.video.scrollIntoView({ block: "nearest" });
  }

  /** The reel has changed. It plays on undisturbed if the picture at this place is the same. */
  reload() {
    const [old, part] = [this.part, this.#partAt(this.frame)];
    if (old && part && old.file === part.file && old.first - old.start === part.first - part.start) {
      this.part = part;
      this.#follow();
    } else {
      this.seek(this.frame);
    }
  }

  play() {
    this.isPlaying = true;
    this.#lastTick = performance.now();
    this.seek(this.frame >= (state.timeline?.frames ?? 0) - 1 ? 0 : this.frame);
  }

  pause() {
    this.isPlaying = false;
    this.#follow();
  }

  #follow() {
    // A browser refuses to play when another file takes the video's place, and the next call starts that one.
    if (this.isPlaying && this.part) this.video.play().catch(() => {});
    else this.video.pause();
    cancelAnimationFrame(this.#request);
    if (this.isPlaying) this.#request = requestAnimationFrame(() => this.#tick());
    this.dispatchEvent(new Event("change"));
  }

  #tick() {
    const { fps, frames } = state.timeline ?? { fps: 1, frames: 0 };
    const { part, video } = this;
    const now = performance.now();
    let frame = this.frame + ((now - this.#lastTick) / 1000) * fps;
    this.#lastTick = now;
    if (part && !video.error) {
      const isReady = !video.seeking && video.readyState >= video.HAVE_CURRENT_DATA;
      const shown = Math.max(part.start, part.start + video.currentTime * part.fps - part.first);
      frame = !isReady ? this.frame : video.ended ? part.end : Math.min(shown, part.end);
    }
    if (frame >= frames) {
      this.isPlaying = false;
      this.seek(frames);
    } else if (this.#partAt(frame) !== part) {
      this.seek(frame);
    } else {
      this.frame = frame;
      this.#request = requestAnimationFrame(() => this.#tick());
      this.dispatchEvent(new Event("change"));
    }
  }

  /** @param {number} frame */
  #partAt(frame) {
    return state.reel?.parts.find(({ start, end }) => start <= frame && frame < end);
  }
}

export const playback = new Playback();
