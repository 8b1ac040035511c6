// The types of `signavox/client`. JavaScript has no syntax to re-export a type.
export * from "./index.js";
export type * from "./types.js";
