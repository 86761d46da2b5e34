// The first screen, for a script that does not exist yet.

import { find, setText } from "./dom.js";
import { acceptDrops, chooseFiles } from "./files.js";
import { attempt, notify, withdraw } from "./notices.js";
import { hear, post, state, watch } from "./state.js";

const DEMO_PROMPT = "a red ball on a black background";
const DEMO_HINT =
  "The demo model draws one bouncing ball: red, green, blue or yellow, on a black or a white background. " +
  "It ignores other words.";

export function setUpWelcome() {
  const prompt = find("first-prompt", HTMLTextAreaElement);
  const start = async (/** @type {object} */ asked) => hear(await post("/start", asked));

  /** @param {{name: string}} file */
  async function fromSong(file) {
    notify("listening", "Listening for its beats and pauses…", {});
    await start({ source: "song", song: file.name, prompt: prompt.value }).finally(() => withdraw("listening"));
  }

  find("from-prompt").onsubmit = (event) => {
    event.preventDefault();
    attempt(() => start({ source: "prompt", prompt: prompt.value }));
  };
  find("from-example").onclick = () => attempt(() => start({ source: "example" }));
  find("choose-song").onclick = () => chooseFiles(find("from-song"), fromSong);
  acceptDrops(find("from-song"), fromSong);

  watch(["script"], () => {
    const isDemo = state.about.model === "demo";
    setText(find("welcome-name"), state.script.name);
    prompt.placeholder = isDemo ? DEMO_PROMPT : "A lighthouse in a storm. Waves boom on the rocks.";
    for (const hint of document.querySelectorAll(".demo-hint")) {
      setText(hint, DEMO_HINT);
      hint.toggleAttribute("hidden", !isDemo);
    }
  });
}
