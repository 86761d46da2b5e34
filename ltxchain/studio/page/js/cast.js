// The cast: a card for each member.

import { button, find, KeyedList, make, tool } from "./dom.js";
import { Field, fieldsOf, mistakesOf, showRow } from "./field.js";
import { acceptDrops, chooseFiles, showAttachments } from "./files.js";
import { send, set } from "./outbox.js";
import { state, watch } from "./state.js";

const members = new KeyedList(find("members"), memberCard);

export function setUpCast() {
  const input = find("member-name", HTMLInputElement);
  find("add-member").onsubmit = async (event) => {
    event.preventDefault();
    const before = new Set(members.items.keys());
    await send({ do: "add_member", name: input.value });
    for (const [name, member] of members.items) {
      if (before.has(name)) continue;
      input.value = "";
      member.look.control.focus();
    }
  };
  watch(["script"], () => {
    for (const member of members.arrange(state.script.cast.map(({ id }) => id))) member.show();
    find("no-members").hidden = members.items.size > 0;
  });
}

/** @param {string} name */
export function revealMember(name) {
  members.items.get(name)?.look.control.focus();
}

/** @param {string} name */
function memberCard(name) {
  const placeholder = "The words that stand for this name in a prompt";
  const look = new Field(
    { table: "cast", row: name, key: "look" },
    make("textarea", { ariaLabel: "Look", placeholder }),
  );
  const attachments = make("div", { className: "attachments" });
  const rest = make("p", { className: "problem" });

  /** @type {import("./files.js").Use} */
  function attach(file) {
    if (file.kind !== "image") return set({ table: "cast", row: name, key: "voice" }, file.name);
    const images = new Set([fieldsOf("cast", name)?.images ?? [], file.name].flat());
    return set({ table: "cast", row: name, key: "images" }, [...images]);
  }

  /** @type {HTMLElement} */
  const element = make(
    "li",
    { className: "card member", ariaLabel: `@${name}` },
    make("div", { className: "body" }, make("h3", {}, `@${name}`), look.control, look.problem, attachments, rest),
    make(
      "footer",
      {},
      button("Pictures or a voice", () => chooseFiles(element, attach, true), "quiet", "picture"),
      tool("bin", "Remove", () => send({ do: "remove_member", name })),
    ),
  );
  acceptDrops(element, attach);

  function show() {
    const fields = fieldsOf("cast", name) ?? {};
    showRow([look], rest, fields, mistakesOf("cast", name));
    showAttachments(attachments, "cast", name, fields);
  }

  return { element, look, show };
}
