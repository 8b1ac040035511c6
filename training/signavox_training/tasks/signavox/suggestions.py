"""Selects the suggested prompts that the starter's recognizer reads correctly."""

from collections.abc import Sequence

from signavox.compose.composer import ComposeOptions
from signavox.dialogue.patterns import canonicalize_gloss
from signavox.models.bundle import Bundle
from signavox.motion.frame import FPS
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.recognition.recognizer import load_recognizer
from signavox.recognition.turn_recognizer import recognize_landmarks
from signavox.translate import Translator, Utterance
from signavox_starter import BUNDLE_DIR

# Below this, the planner may prefer another hypothesis, or ask about the sign.
_MIN_CONFIDENCE = 0.85


def select_recognized_prompts(prompts: Sequence[str], translator: Translator) -> list[str]:
    """A client can compose a suggestion and send it as a turn, so it must be recognized."""
    recognizer = load_recognizer(Bundle.from_directory(BUNDLE_DIR), translator.lexicon, False)
    options = ComposeOptions(transition=translator.composer.default_transition)

    def is_recognized(prompt: str) -> bool:
        clip, _ = translator.synthesize_clip(Utterance(text=prompt), options)
        landmarks = project(clip.frames, WIDE_CAMERA)
        signs = recognize_landmarks(recognizer, landmarks, FPS, WIDE_CAMERA.aspect).signs
        actual = [canonicalize_gloss(sign.gloss) for sign in signs]
        is_certain = all(sign.confidence >= _MIN_CONFIDENCE for sign in signs)
        return is_certain and actual == [canonicalize_gloss(span.gloss) for span in clip.signs]

    return list(filter(is_recognized, prompts))
