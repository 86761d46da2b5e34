// A control that stands for one key of the script.

/** @import {Fields, Mistake, Place, Table} from "./types.js" */
import { make, setText } from "./dom.js";
import { isWaiting, set } from "./outbox.js";
import { state } from "./state.js";
import { sentence } from "./words.js";

let fields = 0;

export class Field {
  /** Its mistake, to be put under it. */
  problem = make("p", { className: "problem", id: `problem-${++fields}` });
  /** What the script has, as far as this field knows. */
  #known = "";
  #isHeldBack = false;

  /** @param {Place} place @param {HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} control */
  constructor(place, control) {
    this.place = place;
    this.control = control;
    control.name = place.key;
    control.setAttribute("aria-describedby", this.problem.id);
    control.addEventListener("input", () => {
      // A field is emptied on the way to another value, and a key that is taken away would lose its line.
      this.#isHeldBack = control instanceof HTMLInputElement && !control.value;
      if (!this.#isHeldBack) this.#write();
    });
    control.addEventListener("blur", () => this.#isHeldBack && this.#write());
  }

  /** @param {Fields} values @param {Mistake[]} mistakes Those of its row. */
  show(values, mistakes) {
    if (!this.#isHeldBack && !isWaiting(this.place)) {
      this.#known = String(values[this.place.key] ?? "");
      if (this.control.value !== this.#known) this.control.value = this.#known;
    }
    const own = mistakes.filter((mistake) => mistake.key === this.place.key);
    setText(this.problem, problems(own));
    this.control.ariaInvalid = own.length ? "true" : null;
  }

  #write() {
    this.#isHeldBack = false;
    set(this.place, this.control.value, this.#known);
    this.#known = this.control.value;
  }
}

/** @param {Table} table @param {string} row */
export function mistakesOf(table, row) {
  return state.script.mistakes.filter((mistake) => mistake.table === table && mistake.row === row);
}

/** Undefined if that row has gone. @param {Table} table @param {string} row */
export function fieldsOf(table, row) {
  if (table === "track") return state.script.track;
  return (table === "shot" ? state.script.shots : state.script.cast).find(({ id }) => id === row)?.fields;
}

/** @param {Mistake[]} mistakes */
export function problems(mistakes) {
  return mistakes.map((mistake) => sentence(mistake.problem)).join("\n");
}

/** Shows a row's fields, and in `rest` those of its mistakes that are at none of them.
 * @param {Field[]} own @param {Element} rest @param {Fields} values @param {Mistake[]} mistakes */
export function showRow(own, rest, values, mistakes) {
  for (const field of own) field.show(values, mistakes);
  setText(rest, problems(mistakes.filter((mistake) => !own.some((field) => field.place.key === mistake.key))));
}
