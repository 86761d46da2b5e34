// The price of an order that a dialog is about to make.

/** @import {Plan} from "./types.js" */
import { ask } from "./api.js";
import { make, setText } from "./dom.js";
import { messageOf, sentence } from "./words.js";

/**
 * A line that says what the order would cost, or why it would be refused. In that case `go` is disabled.
 * @param {() => object} order @param {(plan: Plan) => string} inWords @param {HTMLButtonElement} go
 */
export function quote(order, inWords, go) {
  const element = make("p", { role: "status" });
  let latest = 0;

  async function show() {
    const turn = ++latest;
    element.ariaBusy = "true";
    const answer = await ask("POST", "/prices", order()).catch((error) => ({ problem: messageOf(error) }));
    if (turn !== latest) return;
    element.ariaBusy = "false";
    element.className = answer.problem ? "problem" : "hint";
    go.disabled = Boolean(answer.problem);
    setText(element, answer.problem ? sentence(answer.problem) : inWords(answer));
  }

  return { element, show };
}
