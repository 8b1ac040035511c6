// Creates a stage that displays the server's built-in avatar.
import { SignavoxError } from "../lib/conversation.js";
import { loadAvatar } from "./avatar.js";
import { startIdleBlinks } from "./idle-blinks.js";
import { Stage } from "./stage.js";

/** The avatar blinks while `player` is idle. The caller passes the player's poses to `setPose`. */
export async function loadStage(canvas, client, player, signal) {
  const rig = await client.fetchJson("assets/rig.json", { signal });
  signal?.throwIfAborted();
  const stage = createStage(canvas, rig);
  try {
    stage.defaultCharacter = await loadAvatar(new URL("assets/avatar.glb", client.url).href, rig);
  } catch {
    stage.dispose();
    const message = "The avatar could not be loaded. Reload the page to try again.";
    throw new SignavoxError({ code: "unreachable", message });
  }
  stage.setCharacter(stage.defaultCharacter);
  startIdleBlinks(player, stage);
  return stage;
}

function createStage(canvas, rig) {
  try {
    return new Stage(canvas, rig);
  } catch {
    const message = "The avatar needs WebGL 2, which this browser has not got or has turned off.";
    throw new SignavoxError({ code: "webgl_unavailable", message });
  }
}
