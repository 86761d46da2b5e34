// The price of the script as it stands, and the buttons that pay it.

/** @import {Mistake, Plan, ShotPrice} from "./types.js" */
import { reveal } from "./board.js";
import { revealMember } from "./cast.js";
import { openDetails } from "./details.js";
import { button, find, make, refill, setText } from "./dom.js";
import { order } from "./outbox.js";
import { state, watch } from "./state.js";
import { bytes, cost, counted, sentence, wait } from "./words.js";

const MOST_LISTED = 40;
const KINDS = /** @type {const} */ (["draft", "final"]);

export function setUpPrice() {
  for (const kind of KINDS) find(kind).onclick = () => order({ kind });
  const unfold = find("unfold");
  unfold.onclick = () => {
    unfold.ariaExpanded = String(unfold.ariaExpanded !== "true");
  };
  watch(["script", "price", "timeline", "reel"], showPrice);
}

function showPrice() {
  const { script, price, timeline, about } = state;
  const isWrong = script.mistakes.length > 0 || script.problem !== null;
  const plan = isWrong ? null : (price?.final ?? null);
  const due = plan?.shots.filter((shot) => shot.new) ?? [];
  find("price").ariaBusy = String(!isWrong && price?.revision !== script.revision);
  setText(find("price"), headline(plan, due));
  for (const kind of KINDS) {
    const go = find(kind, HTMLButtonElement);
    const own = isWrong ? null : price?.[kind];
    const isPossible = kind === "final" || timeline?.has_draft !== false;
    go.disabled = isWrong || !isPossible;
    // The draft's price comes just after the final's. Until then, the last one stands only if the script does.
    const isOld = go.dataset.revision !== String(price?.revision);
    if (own) go.dataset.revision = String(price?.revision);
    if (go.lastElementChild && (own || go.disabled || isOld)) {
      setText(go.lastElementChild, own ? cost(own) : !isPossible ? "needs two stages" : isWrong ? "" : "…");
    }
  }
  find("final").classList.toggle("primary", !isWrong && (due.length > 0 || state.reel?.state !== "final"));
  showCosts(due);
  showRemarks(plan, isWrong ? null : (price?.error ?? null));
  const size = plan ? ` · ${plan.width}×${plan.height}` : "";
  const isUntimed = plan?.seconds === null && due.length > 0;
  setText(find("model"), `${about.model}${size}${isUntimed ? " · times come after a render" : ""}`);
}

/** @param {Plan | null} plan @param {ShotPrice[]} due */
function headline(plan, due) {
  const { script, price, reel } = state;
  if (script.problem) return "The script cannot be read";
  if (script.mistakes.length) return `${counted(script.mistakes.length, "mistake")} to mend`;
  if (!plan) return price?.error ? "There is no price" : "Pricing…";
  if (!due.length) return reel?.state === "final" ? "The film is up to date" : "No new shots to render";
  const all = counted(plan.shots.length, "shot");
  return due.length === plan.shots.length ? `${all} to render` : `${due.length} of ${all} to render`;
}

/** @param {ShotPrice[]} due */
function showCosts(due) {
  const shots = new Map(state.timeline?.shots.map((shot, index) => [shot.id, { ...shot, number: index + 1 }]));
  const rows = due.slice(0, MOST_LISTED).map(({ id, state, why, seconds, new: chunks }) => {
    const amount = seconds === null ? counted(chunks, "chunk") : wait(seconds);
    return { id, state, why, amount, number: shots.get(id)?.number, caption: shots.get(id)?.caption ?? "" };
  });
  const more = due.length - rows.length;
  refill(find("costs"), [rows, more], () => [
    ...rows.map((row) => {
      const line = button("", () => reveal(row.id), "quiet");
      line.dataset.state = row.state;
      line.append(
        make("b", {}, String(row.number ?? "")),
        make("span", { className: "caption" }, row.caption),
        make("span", { className: "hint" }, row.amount),
        make("span", { className: "why" }, sentence(row.why)),
      );
      return make("li", {}, line);
    }),
    more ? make("li", { className: "hint" }, `and ${counted(more, "more shot")}`) : null,
  ]);
}

/** @param {Plan | null} plan @param {string | null} error */
function showRemarks(plan, error) {
  const mistakes = state.script.mistakes.slice(0, MOST_LISTED);
  const problems = [error, plan?.problem].filter((text) => typeof text === "string");
  const download = plan?.download_bytes ? [`The first render downloads ${bytes(plan.download_bytes)}.`] : [];
  const remarks = [...new Set([...download, ...state.script.warnings, ...(state.reel?.warnings ?? [])])];
  refill(find("remarks"), [mistakes, problems, remarks], () => [
    ...mistakes.map((each) =>
      make(
        "li",
        { className: "problem" },
        button(sentence(each.text), () => goTo(each)),
      ),
    ),
    ...problems.map((text) => make("li", { className: "problem" }, text)),
    ...remarks.map((text) => make("li", {}, text)),
  ]);
}

/** @param {Mistake} mistake */
function goTo({ table, row, key }) {
  if (table === "shot") reveal(row, key);
  else if (table === "cast") revealMember(row);
  else if (table === "track") openDetails("The film", "track");
}
