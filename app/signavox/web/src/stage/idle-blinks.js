// Blinks while the avatar has nothing to sign. A clip that is paused midway stays still.

const MIN_INTERVAL_MS = 2500;
const MAX_INTERVAL_MS = 5500;

export function startIdleBlinks(player, stage) {
  const reducedMotion = matchMedia("(prefers-reduced-motion: reduce)");
  const scheduleBlink = () => {
    const intervalMs = MIN_INTERVAL_MS + Math.random() * (MAX_INTERVAL_MS - MIN_INTERVAL_MS);
    setTimeout(() => {
      if (stage.isDisposed) return;
      // On a slow renderer, restarting an unfinished blink would keep the eyes closed.
      const isIdle = player.ended && !player.playing && stage.isIdle;
      if (isIdle && !reducedMotion.matches) stage.startBlink();
      scheduleBlink();
    }, intervalMs);
  };
  scheduleBlink();
}
