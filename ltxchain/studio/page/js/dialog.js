// A dialog that is made when it opens, and is gone when it closes.

import { find, make, tool } from "./dom.js";

/** Its `closed` ends what watches on its behalf. @param {string} title @param {(Node | null)[]} content */
export function openDialog(title, content, className = "") {
  const closed = new AbortController();
  const close = () => dialog.close();
  const notices = find("notices"); // Behind a dialog, they could not be read or answered.
  /** @type {HTMLDialogElement} */
  const dialog = make(
    "dialog",
    { className, ariaLabel: title },
    make("header", {}, make("h2", {}, title), tool("close", "Close", close)),
    notices,
    make("div", { className: "content" }, ...content),
  );
  dialog.setAttribute("closedby", "any");
  dialog.addEventListener("close", () => {
    closed.abort();
    document.querySelector("main")?.prepend(notices);
    dialog.remove();
  });
  document.body.append(dialog);
  dialog.showModal();
  return { close, closed: closed.signal };
}
