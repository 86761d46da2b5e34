// Files that are dropped or chosen, and the chips that show those of a shot or a member.

/** @import {Fields, Place, Table} from "./types.js" */
import { upload } from "./api.js";
import { make, refill, tool } from "./dom.js";
import { attempt } from "./notices.js";
import { set } from "./outbox.js";
import { state } from "./state.js";

/** @typedef {(file: Awaited<ReturnType<typeof upload>>) => Promise<void>} Use */

/** Or a file that misses its card would take the page's place. */
export function ignoreStrayDrops() {
  for (const name of /** @type {const} */ (["dragover", "drop"])) {
    addEventListener(name, (event) => hasFiles(event) && event.preventDefault());
  }
}

/** @param {HTMLElement} zone @param {Use} use */
export function acceptDrops(zone, use) {
  zone.addEventListener("dragover", (event) => zone.classList.toggle("receiving", hasFiles(event)));
  zone.addEventListener("dragleave", () => zone.classList.remove("receiving"));
  zone.addEventListener("drop", (event) => {
    zone.classList.remove("receiving");
    if (hasFiles(event)) receive(zone, [...(event.dataTransfer?.files ?? [])], use);
  });
}

/** @param {HTMLElement} zone @param {Use} use */
export function chooseFiles(zone, use, multiple = false) {
  const input = make("input", { type: "file", multiple });
  input.onchange = () => receive(zone, [...(input.files ?? [])], use);
  input.click();
}

/** @param {HTMLElement} parent @param {Table} table @param {string} row @param {Fields} fields @param {string[]} tags */
export function showAttachments(parent, table, row, fields, tags = []) {
  const files = state.about.keys[table].flatMap((key) => {
    const names = key.file ? [fields[key.name] ?? []].flat() : [];
    return names.map((name) => ({ key: key.name, kind: key.file, name, url: state.script.media[name] }));
  });
  refill(parent, [files, tags], () => [
    ...tags.map((tag) => make("span", { className: "chip" }, tag)),
    ...files.map(({ key, kind, name, url }) => {
      const base = name.split(/[/\\]/).at(-1) ?? name;
      const picture = kind === "image" && url ? make("img", { alt: "", loading: "lazy", src: `${url}/picture` }) : null;
      picture?.addEventListener("error", () => picture.remove());
      const remove = tool("close", `Remove ${base}`, () => detach({ table, row, key }, fields[key] ?? "", name));
      const label = make("span", { className: "file" }, base);
      const chip = make("span", { className: "chip", title: `${key}: ${name}` }, picture, label, remove);
      if (!picture) chip.dataset.icon = kind === "footage" ? "play" : "sound";
      return chip;
    }),
  ]);
}

/** The file itself stays. @param {Place} place @param {string | string[]} names @param {string} name */
function detach(place, names, name) {
  return set(place, Array.isArray(names) ? names.filter((other) => other !== name) : "", names);
}

/** @param {HTMLElement} zone @param {File[]} files @param {Use} use */
async function receive(zone, files, use) {
  zone.ariaBusy = "true";
  await attempt(async () => {
    for (const file of files) await use(await upload(file));
  });
  zone.ariaBusy = null;
}

/** @param {DragEvent} event */
function hasFiles(event) {
  return event.dataTransfer?.types.includes("Files") ?? false;
}
