import "signavox";
import { Client, type SessionOptions } from "signavox/client";

const avatar = document.querySelector("signavox-avatar")!;
avatar.addEventListener("error", ({ detail }) => console.error(detail.code, detail.message));

const client = new Client(avatar.getAttribute("server")!, { key: Reflect.get(window, "apiKey") });
client.gloss("Hello").then(({ glosses }) => (document.title = glosses.join(" ")));

/** Never called. Each expected error fails the type check if a declaration degrades to `any`. */
export async function checkTypes() {
  const options: SessionOptions = { speed: 1.5, encoding: "float16" };
  const conversation = await client.converse(options);
  avatar.join(conversation);
  avatar.apiKey = "key";
  avatar.vrm = new Blob();
  const reply = await conversation.commit({ text: "Hello" });
  const frames: Float32Array[] = reply.frames;
  await avatar.ask(frames);
  // @ts-expect-error
  await client.converse({ encoding: "float64" });
  // @ts-expect-error
  await avatar.sign({ english: "Hello" });
  // @ts-expect-error
  (await avatar.sign("Hello")).frames;
  // @ts-expect-error
  (await reply.finished).status === "unknown";
  // @ts-expect-error
  avatar.addEventListener("sign", ({ detail }) => detail.english);
  // @ts-expect-error
  conversation.addEventListener("reply", ({ detail }) => detail.gloss);
  // @ts-expect-error
  avatar.player.seek("start");
}
