// The package's main entry point. Importing it defines <signavox-avatar>.
import { SignavoxAvatar } from "./avatar-element.js";

export * from "../lib/index.js";
export { SignavoxAvatar };

// There is no registry during server-side rendering.
if (globalThis.customElements && !customElements.get("signavox-avatar")) {
  customElements.define("signavox-avatar", SignavoxAvatar);
}
