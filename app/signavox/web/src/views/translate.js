// The Translate view: composes English or edited glosses, and downloads the result.
import { client } from "../api.js";
import { addSubmitListener, downloadBlob, getElement, showWarnings } from "../ui/dom.js";
import { formatSentence } from "../ui/gloss-notation.js";
import { bindSourceText } from "../ui/source-text.js";
import { TaskRunner } from "../ui/task.js";

const MAX_FILE_STEM_LENGTH = 40;

export function createTranslateView(app) {
  const composeRunner = new TaskRunner("translate-error", "translate-progress");
  const downloadRunner = new TaskRunner("translate-error", "download-progress");
  const setSourceText = bindSourceText(app.player);
  const [englishField, glossesField] = ["english", "glosses"].map(getElement);
  /** The field that was last edited or submitted. */
  let activeField = englishField;
  let lastResult = null;

  function clearMessages() {
    composeRunner.clearError();
    showWarnings("translate-warnings", []);
  }

  async function playUtterance({ input, utterance, source }, signal) {
    const request = { ...utterance, dominant_hand: app.hand };
    const clip = await client.compose(request, signal);
    lastResult = { input, utterance, source, request, clip };
    setSourceText(clip, source);
    showWarnings("translate-warnings", [...(source?.warnings ?? []), ...clip.warnings]);
    const glosses = clip.signs.map((sign) => sign.gloss);
    getElement("announcer").textContent = `Signing ${glosses.join(" ")}`;
    app.play(clip);
  }

  async function resolveUtterance({ field, text }, signal) {
    if (field === glossesField) return { utterance: { glosses: text }, source: null };
    glossesField.value = "";
    const { sentences, warnings, text_spans: textSpans } = await client.gloss(text, signal);
    glossesField.value = sentences.map(formatSentence).join("\n");
    showWarnings("translate-warnings", warnings);
    return { utterance: { sentences }, source: { text, textSpans, warnings } };
  }

  /** Resolves to whether `field` was composed. The previous result is discarded in any case. */
  function composeField(field) {
    const input = { field: (activeField = field), text: field.value };
    lastResult = null;
    clearMessages();
    setSourceText(null, null);
    app.show();
    return composeRunner.runTask(async (signal) => {
      await playUtterance({ input, ...(await resolveUtterance(input, signal)) }, signal);
    });
  }

  function recomposeClip() {
    if (lastResult) composeRunner.runTask((signal) => playUtterance(lastResult, signal));
  }

  async function downloadActiveField() {
    const { field, text } = lastResult?.input ?? {};
    const isCurrent = field === activeField && text === activeField.value;
    if (!isCurrent && !(activeField.reportValidity() && (await composeField(activeField)))) return;
    const { input, utterance } = lastResult;
    const format = getElement("format").value;
    const request = { ...utterance, dominant_hand: app.hand, format };
    const fileName = `${buildFileStem(input.text)}.${format}`;
    downloadRunner.runTask(async (signal) =>
      downloadBlob(await client.composeFile(request, signal), fileName),
    );
  }

  for (const field of [englishField, glossesField]) {
    addSubmitListener(field.form.id, () => composeField(field));
    field.addEventListener("input", () => {
      activeField = field;
      clearMessages();
    });
  }
  addSubmitListener("download-form", downloadActiveField);

  return {
    onEnter() {
      app.show(lastResult?.clip);
      if (lastResult?.request.dominant_hand !== app.hand) recomposeClip();
    },
    onLeave() {
      composeRunner.abortTask();
      clearMessages();
    },
    onHandChange: recomposeClip,
  };
}

/** Returns the first words of `text` in kebab case, without the names of non-manual markers. */
function buildFileStem(text) {
  const plainText = text.normalize("NFKD").replace(/\w+\[|['’]|\p{M}/gu, "");
  const stem = plainText.toLowerCase().match(/[a-z0-9]+/g)?.join("-") ?? "signing";
  if (stem.length <= MAX_FILE_STEM_LENGTH) return stem;
  return stem.slice(0, MAX_FILE_STEM_LENGTH + 1).replace(/-[^-]*$/, "");
}
