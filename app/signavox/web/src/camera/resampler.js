// Resamples landmark rows from the tracker's variable frame rate to a constant one.
import { PARTS, isDetected } from "./landmarks.js";

// A longer interval between rows means that the page was suspended, so the excess is skipped.
const MAX_GAP_SECONDS = 2;

export class LandmarkResampler {
  #outputInterval;
  #previous = null;
  #nextTimestamp = 0;

  constructor(fps) {
    this.#outputInterval = 1 / fps;
  }

  /** Adds `row`, captured at `timestamp` in seconds, and returns the output rows up to then. */
  pushRow(row, timestamp) {
    const previous = this.#previous ?? { row, timestamp };
    const minTimestamp = timestamp - MAX_GAP_SECONDS;
    this.#nextTimestamp = this.#previous ? Math.max(this.#nextTimestamp, minTimestamp) : timestamp;
    this.#previous = { row, timestamp };
    const outputRows = [];
    for (; this.#nextTimestamp <= timestamp; this.#nextTimestamp += this.#outputInterval) {
      const weight = (this.#nextTimestamp - previous.timestamp) / (timestamp - previous.timestamp);
      outputRows.push(interpolateRows(previous.row, row, weight || 0));
    }
    return outputRows;
  }
}

/** A part detected in only one row is copied from the nearer row: its zeros are not coordinates. */
function interpolateRows(from, to, weight) {
  const row = (weight < 0.5 ? from : to).slice();
  for (const part of PARTS.filter((part) => isDetected(from, part) && isDetected(to, part))) {
    for (let column = part.start; column < part.end; column++) {
      row[column] = from[column] + (to[column] - from[column]) * weight;
    }
  }
  return row;
}
