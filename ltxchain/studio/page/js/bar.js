// The bar along the top, and the notices about the script's file.

import { openDelivery } from "./deliver.js";
import { openDetails } from "./details.js";
import { find, setText } from "./dom.js";
import { notify, withdraw } from "./notices.js";
import { isEmpty, send } from "./outbox.js";
import { state, watch } from "./state.js";
import { sentence } from "./words.js";

const TRAVELS = /** @type {const} */ (["undo", "redo"]);

export function setUpBar() {
  for (const travel of TRAVELS) find(travel).onclick = () => send({ do: travel });
  find("settings").onclick = () => openDetails("The film", "track");
  find("deliver").onclick = openDelivery;
  addEventListener("keydown", (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("textarea, input:not([type=range])");
    const key = event.key.toLowerCase();
    if (isTyping || !(event.ctrlKey || event.metaKey) || !["z", "y"].includes(key)) return;
    event.preventDefault();
    send({ do: key === "y" || event.shiftKey ? "redo" : "undo" });
  });
  addEventListener("outbox", showSaved);
  addEventListener("beforeunload", (event) => isEmpty() || event.preventDefault());
  watch(["script"], showScript);
}

function showSaved() {
  setText(find("saved"), !isEmpty() ? "Saving…" : state.script?.exists ? "Saved" : "");
}

function showScript() {
  const { script } = state;
  document.title = `${script.name} · ltxchain studio`;
  setText(find("name"), script.name);
  showSaved();
  for (const travel of TRAVELS) {
    const control = find(travel, HTMLButtonElement);
    control.disabled = !script[travel];
    control.title = `${sentence(travel)}${script[travel] ? `: ${script[travel]}` : ""}`;
  }

  if (script.exists && script.problem) notify("script", `${sentence(script.problem)}\nMend it in a text editor.`, {});
  else withdraw("script");

  if (!script.overwritten) return withdraw("overwritten");
  const { labels, can_merge } = script.overwritten;
  const clash = can_merge ? "" : " Both have changed the same lines, so only one of the two can be kept.";
  const lost = `A text editor has saved an older copy, without what was done here: ${[...new Set(labels)].join(", ")}.${clash}`;
  notify("overwritten", lost, {
    [can_merge ? "Keep both" : "Keep the page's"]: () => send({ do: can_merge ? "keep_both" : "keep_page" }),
    "Keep the editor's": () => send({ do: "keep_file" }),
  });
}
