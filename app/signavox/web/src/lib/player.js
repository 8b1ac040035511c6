// @ts-check
// Real-time playback of SignaVox motion, for any renderer and with no dependencies.
/** @import * as types from "./types.js" */

const FACE_TRANSITION_SECONDS = 0.16;
export const BLINK_SECONDS = 0.24;
// Clamps the time step, so that a background tab resumes from the same position.
const MAX_TIME_STEP_SECONDS = 0.25;

/**
 * Plays a clip: the JSON of /v1/compose, or a Conversation's reply, which may still be streaming.
 *
 * `draw` receives `{ before, after, blend, face, sign }` whenever the pose changes: the frames on
 * either side of `position`, the interpolation weight (slerp each joint), ARKit weights by name,
 * and the current sign, if any. The player dispatches "change" on each pose and each state change.
 */
export class Player extends EventTarget {
  /** @type {types.Clip | null} */
  clip = null;
  /** A fractional frame index. */
  position = 0;
  /** The number of frames displayed so far: the `played_frames` of `response.cancel`. */
  playedFrames = 0;
  playing = false;
  speed = 1;
  loop = false;
  #drawPose;
  #animationFrameId = 0;

  /** @param {(pose: types.Pose) => void} draw */
  constructor(draw) {
    super();
    this.#drawPose = draw;
  }

  get lastFrame() {
    return Math.max((this.clip?.frames.length ?? 0) - 1, 0);
  }

  get ended() {
    return this.position >= this.lastFrame && !this.clip?.streaming;
  }

  /** Display the first frame of `clip`, paused. @param {types.Clip | null} clip */
  load(clip) {
    Object.assign(this, { clip, position: 0, playedFrames: 0 });
    this.pause();
    this.seek(0);
  }

  /** Play `clip`, or resume the loaded clip if it is omitted. @param {types.Clip} [clip] */
  play(clip) {
    if (clip) this.load(clip);
    if (!this.clip || this.playing) return;
    if (this.ended) this.position = 0;
    this.playing = true;
    this.#animationFrameId = requestAnimationFrame((time) => this.#advancePlayback(time, time));
    this.#emitChange();
  }

  pause() {
    cancelAnimationFrame(this.#animationFrameId);
    this.playing = false;
    this.#emitChange();
  }

  /** @param {number} position */
  seek(position) {
    this.position = Math.min(Math.max(position, 0), this.lastFrame);
    if (this.clip?.frames.length) {
      this.playedFrames = Math.max(this.playedFrames, Math.floor(this.position) + 1);
      this.#drawPose(poseAt(this.clip, this.position));
    }
    this.#emitChange();
  }

  #advancePlayback(time, previousTime) {
    this.#animationFrameId = requestAnimationFrame((next) => this.#advancePlayback(next, time));
    const elapsedSeconds = Math.min((time - previousTime) / 1000, MAX_TIME_STEP_SECONDS);
    if (this.ended) return this.loop && this.lastFrame ? this.seek(0) : this.pause();
    // Buffer underrun: wait for the next block.
    if (this.position >= this.lastFrame) return;
    this.seek(this.position + elapsedSeconds * this.speed * this.clip.fps);
  }

  #emitChange() {
    this.dispatchEvent(new Event("change"));
  }
}

/**
 * @param {types.Clip} clip
 * @param {number} position
 * @returns {types.Pose}
 */
export function poseAt(clip, position) {
  const index = Math.floor(position);
  const nextIndex = Math.min(index + 1, clip.frames.length - 1);
  const blend = position - index;
  const sampleTrack = ([name, weights]) => [name, lerp(weights[index], weights[nextIndex], blend)];
  const face = clip.face
    ? Object.fromEntries(Object.entries(clip.face).map(sampleTrack))
    : addScheduledBlink(computeFaceFromCaptions(clip, position), clip, position);
  const sign = signAt(clip, position);
  return { before: clip.frames[index], after: clip.frames[nextIndex], blend, face, sign };
}

/**
 * A sign stays current until the next one starts, so that captions do not flicker.
 * @param {types.Clip} clip
 * @param {number} position
 * @returns {types.Sign | undefined}
 */
export function signAt(clip, position) {
  return clip.signs?.findLast((sign) => sign.start <= position);
}

/** A reply has no face track: interpolate to each caption's weights, and to neutral at the end. */
function computeFaceFromCaptions(clip, position) {
  const transitionFrames = FACE_TRANSITION_SECONDS * clip.fps;
  const keyframes = [...(clip.signs ?? [])];
  if (!clip.streaming) keyframes.push({ start: clip.frames.length - 1 - transitionFrames });
  const face = {};
  for (const { start, face: targetFace = {} } of keyframes) {
    const weight = Math.min((position - start) / transitionFrames, 1);
    if (weight <= 0) continue;
    for (const name of Object.keys({ ...face, ...targetFace })) {
      face[name] = lerp(face[name] ?? 0, targetFace[name] ?? 0, weight);
    }
  }
  return face;
}

/** The server times the blinks: one can precede each caption, and one can end the reply. */
function addScheduledBlink(face, clip, position) {
  const { signs = [], finalBlink, fps } = clip;
  const starts = [...signs.map((sign) => sign.blink), finalBlink];
  const start = starts.findLast((frame) => frame < position);
  return addBlink(face, (position - start) / fps);
}

/** Returns `face` as it is `elapsedSeconds` after the start of a blink. */
export function addBlink(openFace, elapsedSeconds) {
  const face = { ...openFace };
  const progress = elapsedSeconds / BLINK_SECONDS;
  if (!(progress < 1)) return face;
  // The lids close in the first third, and open more slowly.
  const closure = Math.min(3 * progress, 1.5 * (1 - progress));
  for (const side of ["Left", "Right"]) {
    face[`eyeBlink${side}`] = Math.max(face[`eyeBlink${side}`] ?? 0, closure);
    for (const name of [`eyeWide${side}`, `eyeSquint${side}`]) {
      if (name in face) face[name] *= 1 - closure;
    }
  }
  return face;
}

const lerp = (from, to, weight) => from + (to - from) * weight;
