// Starts the page.

import { tokenInAddress } from "./api.js";
import { setUpBar } from "./bar.js";
import { setUpBoard } from "./board.js";
import { setUpCast } from "./cast.js";
import { setUpCuts } from "./cuts.js";
import { find } from "./dom.js";
import { ignoreStrayDrops } from "./files.js";
import { notify, withdraw } from "./notices.js";
import { recover } from "./outbox.js";
import { setUpPlayer } from "./player.js";
import { setUpPrice } from "./price.js";
import { setUpQueue } from "./queue.js";
import { setUpRange } from "./range.js";
import { follow, state, watch } from "./state.js";
import { setUpStrip } from "./strip.js";
import { setUpTheme } from "./theme.js";
import { setUpWaveform } from "./waveform.js";
import { setUpWelcome } from "./welcome.js";

/** @param {"room" | "welcome" | "locked"} screen */
function showScreen(screen) {
  for (const id of ["room", "welcome", "locked"]) find(id).hidden = id !== screen;
  find("tools").hidden = find("deliver").hidden = screen !== "room";
}

function showUnlocked() {
  if (state.script) showScreen(state.script.exists ? "room" : "welcome");
}

addEventListener("hashchange", () => tokenInAddress() && location.reload());
setUpTheme();
ignoreStrayDrops();
watch(["script"], showUnlocked);
setUpBar();
setUpWelcome();
setUpPlayer();
setUpStrip();
setUpCuts();
setUpRange();
setUpWaveform();
setUpBoard();
setUpCast();
setUpPrice();
setUpQueue();
recover();

follow((status) => {
  if (status === "lost") notify("lost", "The studio cannot be reached. Your changes wait here until it is back.", {});
  else withdraw("lost");
  if (status === "locked") showScreen("locked");
  if (status === "live") showUnlocked();
});
