// The dialog that has every key of a shot, or of the film.

/** @import {Key, Table} from "./types.js" */
import { openDialog } from "./dialog.js";
import { button, make } from "./dom.js";
import { Field, fieldsOf, mistakesOf, showRow } from "./field.js";
import { acceptDrops, chooseFiles } from "./files.js";
import { set } from "./outbox.js";
import { state, watch } from "./state.js";
import { sentence } from "./words.js";

/** The rest are folded away. @type {Record<string, string[]>} */
const USUAL = {
  track: ["style", "size", "fps", "seed", "audio", "subtitles", "handles", "fade_in", "fade_out"],
  shot: ["seed", "skip", "transition", "image", "audio", "continues", "speaker"],
};
const ON_THE_CARD = ["prompt", "name", "seconds", "join"];

/** @param {string} title @param {Table} table @param {string} row */
export function openDetails(title, table, row = "") {
  const keys = state.about.keys[table].filter((key) => !ON_THE_CARD.includes(key.name));
  const rows = keys.map((key) => keyRow(key, table, row));
  const usual = (USUAL[table] ?? []).flatMap((name) => rows.filter(({ field }) => field.place.key === name));
  const others = rows.filter((each) => !usual.includes(each));
  const grid = (/** @type {typeof rows} */ listed) =>
    make("div", { className: "keys" }, ...listed.map(({ element }) => element));
  const rest = make("p", { className: "problem" });
  const more = make("details", {}, make("summary", {}, "More keys"), grid(others));
  const { close, closed } = openDialog(title, [rest, grid(usual), more]);
  const fields = rows.map(({ field }) => field);
  watch(
    ["script"],
    () => {
      const values = fieldsOf(table, row);
      if (!values) return close();
      showRow(fields, rest, values, mistakesOf(table, row));
      more.open ||= others.some(({ field }) => field.control.ariaInvalid);
    },
    closed,
  );
}

/** @param {Key} key @param {Table} table @param {string} row */
function keyRow(key, table, row) {
  const place = { table, row, key: key.name };
  const id = `key-${key.name}`;
  const properties = { id, placeholder: key.default, spellcheck: key.is_prose };
  const field = new Field(place, key.is_prose ? make("textarea", properties) : make("input", properties));
  const line = make("div", { className: "line" }, field.control);
  const element = make(
    "div",
    { className: key.is_prose || key.file ? "key wide" : "key" },
    make("label", { htmlFor: id }, sentence(key.name.replaceAll("_", " "))),
    line,
    field.problem,
    make("span", { className: "hint" }, key.help),
  );
  if (key.file && key.file !== "font" && key.file !== "subtitles") {
    const use = (/** @type {{name: string}} */ file) => set(place, file.name);
    const choose = button("Choose…", () => chooseFiles(element, use));
    choose.ariaLabel = `Choose a file for ${key.name}`;
    line.append(choose);
    acceptDrops(element, use);
  }
  return { element, field };
}
