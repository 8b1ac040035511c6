import { getElement } from "./dom.js";

export function bindPlaybackControls(player) {
  const [playButton, loopButton] = ["play", "loop"].map(getElement);
  const [seekBar, speedSelect] = ["scrub", "speed"].map(getElement);

  playButton.addEventListener("click", () => (player.playing ? player.pause() : player.play()));
  seekBar.addEventListener("input", () => {
    const position = seekBar.valueAsNumber;
    player.pause();
    player.seek(position);
  });
  loopButton.addEventListener("click", () => {
    player.loop = !player.loop;
    loopButton.setAttribute("aria-pressed", player.loop);
    if (player.loop) player.play();
  });
  speedSelect.addEventListener("change", () => (player.speed = Number(speedSelect.value)));

  player.addEventListener("change", () => {
    const formatSeconds = (position) => (position / (player.clip?.fps ?? 1)).toFixed(1);
    const [currentTime, duration] = [player.position, player.lastFrame].map(formatSeconds);
    playButton.disabled = seekBar.disabled = !player.clip?.frames.length;
    playButton.setAttribute("aria-label", player.playing ? "Pause" : "Play");
    playButton.classList.toggle("playing", player.playing);
    seekBar.max = player.lastFrame;
    seekBar.value = player.position;
    seekBar.setAttribute("aria-valuetext", `${currentTime} of ${duration} seconds`);
    getElement("time").textContent = `${currentTime} / ${duration} s`;
  });
}
