// The types of the main entry point. JavaScript has no syntax to re-export a type or add a global.
import type { SignavoxAvatar } from "./index.js";

export * from "./index.js";
export type * from "../lib/types.js";

declare global {
  interface HTMLElementTagNameMap {
    "signavox-avatar": SignavoxAvatar;
  }
}
