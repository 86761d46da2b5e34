// One shot's card.

/** @import {Fields, Job, PlacedShot} from "./types.js" */
import { openDetails } from "./details.js";
import { button, make, setText, tool } from "./dom.js";
import { Field, fieldsOf, mistakesOf, showRow } from "./field.js";
import { acceptDrops, showAttachments } from "./files.js";
import { set } from "./outbox.js";
import { playback } from "./playback.js";
import { state } from "./state.js";
import { openTakes } from "./takes.js";
import { rounded, sentence } from "./words.js";

const JOINS = { continue: "Carries on", cut: "Cut", dissolve: "Dissolve", fade: "Fade" };

/** @typedef {Record<"insert" | "duplicate" | "delete", (id: string) => unknown>} Actions */

export class Card {
  number = 0;
  grip = Object.assign(
    button("", () => {}, "tool grip", "grip"),
    { title: "Drag to move, or use the arrow keys" },
  );
  #picture = make("img", { alt: "", loading: "lazy", draggable: false, hidden: true });
  #blank = make("span", { className: "blank" });
  #state = make("span", { className: "chip" });
  #progress = make("progress", { hidden: true, ariaLabel: "Progress" });
  #length = make("input", { inputMode: "decimal", ariaLabel: "Length in seconds", autocomplete: "off" });
  #join = make("select", { ariaLabel: "Join to the shot before" });
  #words = make("textarea", { rows: 2 });
  #attachments = make("div", { className: "attachments" });
  #rest = make("p", { className: "problem" });

  /** @param {string} id @param {Actions} actions */
  constructor(id, actions) {
    this.id = id;
    const field = (/** @type {string} */ key, /** @type {Field["control"]} */ control) =>
      new Field({ table: "shot", row: id, key }, control);
    const nameInput = make("input", { className: "name", ariaLabel: "Name", placeholder: "Name", autocomplete: "off" });
    const name = field("name", nameInput);
    const [length, join] = [field("seconds", this.#length), field("join", this.#join)];
    this.words = field("prompt", this.#words);
    this.fields = [name, this.words, length, join];
    this.#join.append(...["", ...Object.keys(JOINS)].map((value) => make("option", { value }, joinName(value))));
    this.frame = button("", () => playback.seekShot(id), "frame");
    this.frame.append(this.#picture);
    this.#blank.dataset.icon = "picture";
    this.takes = button("Takes", () => openTakes(id), "quiet", "takes");

    const seconds = make("label", { className: "length" }, this.#length, make("span", {}, "s"));
    this.element = make(
      "li",
      { className: "card" },
      make("div", { className: "poster" }, this.#blank, this.frame, this.#state, this.#progress),
      make(
        "div",
        { className: "body" },
        make("div", { className: "line" }, this.grip, nameInput),
        name.problem,
        this.#words,
        this.words.problem,
        make("div", { className: "line" }, seconds, this.#join),
        length.problem,
        join.problem,
        this.#attachments,
        this.#rest,
      ),
      make(
        "footer",
        {},
        this.takes,
        tool("sliders", "More keys", () => openDetails(`Shot ${this.number}`, "shot", id)),
        tool("copy", "Duplicate", () => actions.duplicate(id)),
        tool("plus", "Insert a shot after this", () => actions.insert(id)),
        tool("bin", "Delete", () => actions.delete(id)),
      ),
    );
    this.element.dataset.id = id;
    acceptDrops(this.element, ({ name, kind }) => set({ table: "shot", row: id, key: keyFor(kind, id) }, name));
  }

  /** @param {number} number @param {Fields} values @param {PlacedShot | undefined} placed */
  show(number, values, placed) {
    if (number !== this.number) {
      this.number = number;
      this.element.ariaLabel = `Shot ${number}`;
      this.grip.textContent = String(number);
      this.grip.ariaLabel = `Move shot ${number}`;
      this.frame.ariaLabel = `Go to shot ${number}`;
    }
    const isGenerated = "prompt" in values || !("title" in values || "still" in values || "footage" in values);
    this.words.place.key = this.#words.name = isGenerated ? "prompt" : "title";
    this.#words.hidden = !isGenerated && !("title" in values);
    this.#words.ariaLabel = sentence(this.words.place.key);
    this.#words.placeholder = isGenerated ? "What is seen and heard?" : "";
    this.takes.disabled = !isGenerated;
    this.#length.placeholder = placed ? rounded((placed.end - placed.start) / (state.timeline?.fps ?? 1)) : "";
    this.#showJoins(String(values.join ?? ""), placed?.join ?? "continue");
    showRow(this.fields, this.#rest, values, mistakesOf("shot", this.id));
    const cast = placed?.cast.map((name) => `@${name}`);
    showAttachments(this.#attachments, "shot", this.id, values, cast);

    const given = state.script.media[String(values.image ?? values.still)];
    const picture = state.reel?.pictures[this.id] ?? (given && `${given}/picture`);
    this.#picture.hidden = !picture;
    if (picture && this.#picture.getAttribute("src") !== picture) this.#picture.src = picture;
    this.#blank.hidden = Boolean(picture);
    setText(this.#blank, String(values.title ?? "Drop a picture or a sound"));
  }

  /** @param {{state: string, text: string} | undefined} standing @param {Job | undefined} job The one that has it. */
  showStanding(standing, job) {
    this.#state.dataset.state = standing?.state ?? "";
    setText(this.#state, standing?.text ?? "");
    this.#progress.hidden = !job;
    if (job) this.#progress.value = job.shot_share;
  }

  /** The first option stands for no key, and takes the name of what that means here.
   * @param {string} given @param {string} actual */
  #showJoins(given, actual) {
    const [unset, ...named] = this.#join.options;
    if (!unset) return;
    setText(unset, this.number === 1 ? "Opens the film" : joinName(actual));
    unset.hidden = given !== "" && this.number > 1;
    for (const option of named) {
      const isSameAsUnset =
        this.number === 1 ? ["continue", "cut"].includes(option.value) : !given && option.value === actual;
      option.hidden = isSameAsUnset && option.value !== given;
    }
  }
}

/** @param {string} join */
function joinName(join) {
  return Object.entries(JOINS).find(([value]) => value === join)?.[1] ?? "";
}

/** Which key a dropped file is for. @param {string} kind @param {string} id */
function keyFor(kind, id) {
  const fields = fieldsOf("shot", id) ?? {};
  if (kind === "image") return "still" in fields ? "still" : "image";
  if (kind === "video") return "footage" in fields ? "footage" : "video";
  return "audio";
}
