// The package's `signavox/client` entry point: the clients and the player, without a renderer.
export { Client } from "./client.js";
export { Conversation, Reply, SignavoxError } from "./conversation.js";
export { Player, poseAt, signAt } from "./player.js";
