// Entry point of /assets/signavox.js: the package, with the gateway that serves it as its server.
import { SignavoxAvatar } from "./element/index.js";

export * from "./element/index.js";

SignavoxAvatar.defaultServer = new URL("..", import.meta.url).href;
