// The gloss buttons under the avatar. The current one is highlighted, and each seeks to its sign.
import { Reply } from "../lib/conversation.js";
import { signAt } from "../lib/player.js";
import { createButton, getElement } from "./dom.js";
import { explainGloss } from "./gloss-notation.js";

export function bindCaptions(player) {
  const toolbar = getElement("captions");
  const buttonsBySign = new Map();
  let signs, highlightedButton;

  function createCaptionButton({ gloss, source, start }) {
    const isFingerspelled = source === "fingerspelled" || gloss.startsWith("fs-");
    const className = isFingerspelled ? "gloss fingerspelled" : "gloss";
    const button = createButton(className, () => player.seek(start), gloss);
    button.title = explainGloss(gloss) || (isFingerspelled ? "Fingerspelled" : "");
    button.tabIndex = buttonsBySign.size ? -1 : 0;
    return button;
  }

  // Roving tabindex: the toolbar is a single tab stop.
  toolbar.addEventListener("keydown", ({ key, target }) => {
    const nextButton = { ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling }[key];
    if (!nextButton) return;
    [target.tabIndex, nextButton.tabIndex] = [-1, 0];
    nextButton.focus();
  });

  player.addEventListener("change", () => {
    if (signs !== player.clip?.signs) {
      signs = player.clip?.signs;
      buttonsBySign.clear();
      toolbar.replaceChildren();
    }
    for (const sign of signs?.slice(buttonsBySign.size) ?? []) {
      // As in the transcript, a reply's glosses appear only as they are signed.
      if (player.clip instanceof Reply && sign.start >= player.playedFrames) break;
      buttonsBySign.set(sign, toolbar.appendChild(createCaptionButton(sign)));
    }
    const currentSign = signs && !player.ended ? signAt(player.clip, player.position) : null;
    const button = buttonsBySign.get(currentSign);
    if (button === highlightedButton) return;
    highlightedButton?.removeAttribute("aria-current");
    highlightedButton = button;
    if (!button) return;
    button.setAttribute("aria-current", "true");
    toolbar.scrollTo({ left: button.offsetLeft + (button.offsetWidth - toolbar.clientWidth) / 2 });
  });
}
