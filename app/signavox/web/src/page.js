// Entry point: connects the player, the stage and either the three views or the kiosk.
import { client } from "./api.js";
import { Player } from "./lib/player.js";
import { bindCaptions } from "./ui/captions.js";
import { addClickListener, getElement } from "./ui/dom.js";
import { bindPlaybackControls } from "./ui/playback-controls.js";
import { bindStageControls } from "./ui/stage-controls.js";
import { bindTabs } from "./ui/tabs.js";
import { TaskRunner } from "./ui/task.js";
import { createConverseView } from "./views/converse.js";
import { createDictionaryView } from "./views/dictionary.js";
import { startKiosk } from "./views/kiosk.js";
import { createTranslateView } from "./views/translate.js";

const stageRunner = new TaskRunner("stage-error");

/** State shared by the views, and exposed for the browser console and for tests. */
const app = (window.signavox = {
  player: new Player((pose) => app.stage?.setPose(pose)),
  /** Null until three.js and the avatar have loaded. The views work without it. */
  stage: null,
  /** The `dominant_hand` of every request. */
  hand: "right",

  /** Load `clip`, paused at `position`. If it is null, the avatar returns to the rest pose. */
  show(clip = null, { position = 0 } = {}) {
    // Without a stage, the error is permanent.
    if (app.stage) stageRunner.clearError();
    app.stage?.startTransition({ toRest: !clip });
    app.player.load(clip);
    if (position) app.player.seek(position);
  },

  play(clip, { scrollToStage = true } = {}) {
    app.show(clip);
    app.player.play();
    // In the single-column layout, the stage may be outside the viewport.
    if (scrollToStage) getElement("stage").scrollIntoView({ block: "nearest" });
  },
});

function startViews() {
  bindPlaybackControls(app.player);
  bindCaptions(app.player);
  const getActiveView = bindTabs({
    translate: createTranslateView(app),
    converse: createConverseView(app),
    dictionary: createDictionaryView(app),
  });

  addClickListener("left-handed", ({ currentTarget }) => {
    app.hand = app.hand === "right" ? "left" : "right";
    currentTarget.setAttribute("aria-pressed", app.hand === "left");
    getActiveView().onHandChange();
  });
}

const parameters = new URLSearchParams(location.search);
parameters.has("kiosk") ? startKiosk(app, parameters) : startViews();

stageRunner.runTask(async () => {
  try {
    const { loadStage } = await import("./stage/load.js");
    app.stage = await loadStage(getElement("canvas"), client, app.player);
    bindStageControls(app.stage, stageRunner);
    app.player.seek(app.player.position);
  } finally {
    getElement("loading").hidden = true;
  }
});
