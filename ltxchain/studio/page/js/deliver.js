// The dialog that finishes the film, and writes it beside the script.

import { openDialog } from "./dialog.js";
import { button, make, refill } from "./dom.js";
import { order } from "./outbox.js";
import { showJobs } from "./queue.js";
import { quote } from "./quote.js";
import { state, watch } from "./state.js";
import { bytes, cost } from "./words.js";

const FORMATS = {
  mp4: "H.264, for any player",
  mov: "ProRes, for editors",
  webm: "VP9, for the web",
  mkv: "Lossless, for keeping",
  gif: "No sound, for chats",
};
const FINISHES = [
  {
    name: "upscale",
    label: "Size",
    help: "Twice the size adds a stage.",
    choices: { "": "As rendered", 2: "Twice as large" },
  },
  {
    name: "decoder",
    label: "Decoder",
    help: "Diffusion needs LTX-2.5.",
    choices: { "": "The usual one", conv: "Convolutional", diffusion: "Diffusion" },
  },
  {
    name: "recipe",
    label: "Recipe",
    help: "Another recipe gives other takes.",
    choices: { "": "The usual one", distilled: "Distilled", guided: "Guided", detailed: "Detailed" },
  },
];

export function openDelivery() {
  const form = make("form", { className: "keys" }, formats(), ...FINISHES.map(finish), clips());
  const go = button("Deliver", () => order(asked(form)), "primary", "deliver");
  const price = quote(
    () => asked(form),
    (plan) => `${plan.width}×${plan.height} · ${cost(plan)}`,
    go,
  );
  const queue = make("ul", { className: "queue" });
  const delivered = make("ul", { className: "delivered", ariaLabel: "Delivered files" });
  const { closed } = openDialog("Deliver", [
    form,
    make("div", { className: "actions" }, price.element, go),
    queue,
    delivered,
  ]);

  form.onchange = price.show;
  form.onsubmit = (event) => event.preventDefault();
  watch(["script", "delivered"], price.show, closed);
  const showDelivered = () =>
    refill(delivered, [state.delivered, state.timeline?.mark], () => state.delivered.map(deliveredRow));
  watch(["delivered", "timeline"], showDelivered, closed);
  showJobs(queue, (job) => job.kind === "deliver", closed);
}

/** @param {HTMLFormElement} form */
function asked(form) {
  const { format, upscale, decoder, recipe, clips } = Object.fromEntries(new FormData(form));
  const finishing = { upscale: Number(upscale || 1), decoder: decoder || null, recipe: recipe || null };
  return { kind: "deliver", format, clips: Boolean(clips), ...finishing };
}

function formats() {
  const choices = Object.entries(FORMATS).map(([value, use], index) => {
    const input = make("input", { type: "radio", name: "format", value, checked: index === 0 });
    return make("label", {}, input, make("strong", {}, `.${value}`), make("span", { className: "hint" }, use));
  });
  return make(
    "div",
    { className: "key wide" },
    make("fieldset", { className: "formats" }, make("legend", {}, "Format"), ...choices),
  );
}

/** @param {(typeof FINISHES)[number]} option */
function finish({ name, label, help, choices }) {
  const options = Object.entries(choices)
    .sort(([a], [b]) => Number(Boolean(a)) - Number(Boolean(b)))
    .map(([value, text]) => make("option", { value }, text));
  return make(
    "div",
    { className: "key" },
    make("label", { htmlFor: name }, label),
    make("select", { id: name, name }, ...options),
    make("span", { className: "hint" }, help),
  );
}

function clips() {
  const input = make("input", { type: "checkbox", name: "clips" });
  const label = make("label", { className: "check" }, input, "Also a clip of each shot, with a timeline for an editor");
  return make("div", { className: "key wide" }, label);
}

/** @param {(typeof state.delivered)[number]} row */
function deliveredRow(row) {
  const clips = row.clips ? `, with its clips in ${row.clips}` : "";
  return make(
    "li",
    {},
    make("a", { href: row.file, download: row.name }, row.name),
    row.mark === state.timeline?.mark ? null : make("span", { className: "chip" }, "Out of date"),
    make("span", { className: "hint" }, `${bytes(row.bytes)}, in ${row.folder}${clips}`),
  );
}
