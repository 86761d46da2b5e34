// What the user must know or decide, along the top of the page or of the dialog that is open.

import { button, find, make, tool } from "./dom.js";
import { messageOf } from "./words.js";

/** @type {Map<string, {text: string, element: HTMLElement}>} */
const notices = new Map();

/**
 * A notice replaces the one before it on its topic. One with no `choices` can be closed.
 * @param {string} topic @param {string} text @param {Record<string, () => unknown>} [choices]
 */
export function notify(topic, text, choices) {
  if (notices.get(topic)?.text === text) return;
  withdraw(topic);
  const buttons = Object.entries(choices ?? {}).map(([label, choose]) =>
    button(label, () => {
      withdraw(topic);
      choose();
    }),
  );
  const closer = choices ? null : tool("close", "Dismiss", () => withdraw(topic));
  const element = make("div", { className: "notice" }, make("p", {}, text), ...buttons, closer);
  notices.set(topic, { text, element });
  find("notices").append(element);
}

/** @param {string} topic */
export function withdraw(topic) {
  notices.get(topic)?.element.remove();
  notices.delete(topic);
}

/** Does something that the user asked for, and says why if it fails. @param {() => Promise<unknown>} action */
export async function attempt(action) {
  withdraw("failure");
  try {
    await action();
  } catch (error) {
    notify("failure", messageOf(error));
  }
}
