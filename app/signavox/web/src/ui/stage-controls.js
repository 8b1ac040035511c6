// The stage's character and camera buttons.
import { addClickListener, bindFilePicker, getElement } from "./dom.js";

export function bindStageControls(stage, taskRunner) {
  const selectCharacter = (file) =>
    taskRunner.runTask(async (signal) => {
      await stage.loadCharacter(file, signal);
      getElement("default-avatar").hidden = stage.character === stage.defaultCharacter;
    });

  bindFilePicker("open-vrm", "vrm-file", selectCharacter);
  addClickListener("default-avatar", () => {
    selectCharacter(null);
    getElement("open-vrm").focus();
  });
  const { camera } = stage;
  const updateFrontButton = () => (getElement("front").hidden = camera.isFrontView);
  camera.controls.addEventListener("change", updateFrontButton);
  addClickListener("front", () => {
    camera.resetView();
    getElement("canvas").focus();
  });
}
