"""Recordings as labelled clips. A recording's label is an English word or a gloss."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import simplemma

from signavox.errors import SignavoxError
from signavox.formats.options import ReadOptions
from signavox.formats.read import read_landmarks
from signavox.lexicon.glosses import get_citation_form, make_fingerspelled_gloss, normalize_gloss
from signavox.lexicon.layers import NUMBER_NAMES
from signavox.lexicon.lexicon import Lexicon
from signavox.models.recognizer.keypoints import (
    HAND_KEYPOINT_COUNT,
    PALM_POINTS,
    Keypoints,
    extract_keypoints,
    project_keypoints,
    split_hands,
)
from signavox.motion.dtw import compute_template_costs
from signavox.motion.skeleton import Side
from signavox.recognition.labels import UNKNOWN_SIGN, append_word, split_gloss
from signavox_training.data.recordings.index import (
    IndexRow,
    parse_row,
    read_index,
    resolve_recording_path,
)
from signavox_training.tasks.recognition.clips import (
    LabelledClip,
    compute_palm_heights,
    find_stroke,
    make_right_handed,
)

type Recording = tuple[Path, IndexRow]

# A word that occurs in fewer sentences cannot be located within them.
_MIN_SENTENCE_COUNT = 2
_STILL_LETTER_ASPECT = 16 / 9
_MOVING_LETTERS = "JZ"


def list_recordings(index_paths: Sequence[Path]) -> list[Recording]:
    return [
        (resolve_recording_path(path.parent, row.file), row)
        for path in index_paths
        for row in map(parse_row, read_index(path))
    ]


def read_keypoints(recording: Recording) -> Keypoints:
    """Return the frames of `recording` in which a body is detected."""
    path, row = recording
    keypoints = extract_keypoints(
        *read_landmarks(path, ReadOptions(fps=row.fps, size=row.image_size))
    )
    return keypoints[keypoints.any(axis=(1, 2))]


def split_sentence(text: str) -> list[str]:
    """Return the words of `text`, without punctuation."""
    return re.findall(r"[^\s,?!]*[^\s,?!.]", text)


class LabelResolver:
    """Maps a recording's label to the recognizer's labels, through the lexicon's English words."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self._glosses_by_word: dict[str, list[str]] = defaultdict(list)
        for gloss, entry in lexicon.entries.items():
            for word in map(str.lower, entry.english):
                glosses = self._glosses_by_word[word]
                glosses.insert(0 if word in entry.default_for_words else len(glosses), gloss)

    def list_candidates(self, text: str) -> list[str]:
        """Return the glosses that the word `text` can mean, or a new gloss if there are none."""
        word = text.lower()
        if number := NUMBER_NAMES.get(text.upper()):
            return [number]
        gloss = normalize_gloss(word.replace(" ", "-"))
        is_letter = re.fullmatch("[a-z]", word)
        lemma = simplemma.lemmatize(word, "en").lower()
        for spelling, name in ((word, gloss), (lemma, normalize_gloss(lemma.replace(" ", "-")))):
            candidates = [name] if name in self._lexicon else []
            candidates += self._glosses_by_word.get(spelling.replace("-", " "), [])
            candidates += [make_fingerspelled_gloss(word)] if is_letter else []
            if candidates:
                return list(dict.fromkeys(candidates))
        return [gloss]

    def label_recording(self, text: str, keypoints: Keypoints) -> LabelledClip:
        """Several words in upper case are a sentence of glosses. Any other `text` is one sign."""
        words = split_sentence(text)
        if len(words) < 2 or text.lower() == text or text.lower() in self._glosses_by_word:
            labels = split_gloss(self._select_candidate(self.list_candidates(text), keypoints))
            return LabelledClip("sentence" if labels[1:] else "recording", tuple(labels), keypoints)
        labels = []
        for word in words:
            append_word(labels, split_gloss(self.resolve_sentence_word(word)))
        return LabelledClip("sentence", tuple(labels), keypoints)

    def resolve_sentence_word(self, word: str) -> str:
        gloss = self.list_candidates(word)[0]
        if gloss in self._lexicon or not gloss.isalpha():
            return gloss
        return simplemma.lemmatize(gloss.lower(), "en").upper()

    def _select_candidate(self, candidates: list[str], keypoints: Keypoints) -> str:
        """Return the candidate whose written form is nearest: one word can label several signs."""
        if len(set(map(get_citation_form, candidates))) == 1:
            return candidates[0]
        first, last = find_stroke(keypoints)
        features = _compute_shape_features(make_right_handed(keypoints)[first : last + 1])

        def compute_distance(gloss: str) -> float:
            template = _compute_shape_features(
                project_keypoints(self._lexicon.get_sign(gloss).frames)
            )
            return float(compute_template_costs(template[:, None], features)[0] / len(template))

        return min(candidates, key=compute_distance)


def _compute_shape_features(keypoints: Keypoints) -> Keypoints:
    """Return [T, F]: each raised hand's position and unit-size outline in the image plane."""
    hands = split_hands(keypoints)[..., :2]
    centers = hands[:, :, PALM_POINTS].mean(axis=2)
    outlines = (hands - centers[:, :, None]).reshape(len(hands), 2, -1)
    outlines = outlines / (np.linalg.norm(outlines, axis=-1, keepdims=True) + 1e-6)
    is_raised = compute_palm_heights(keypoints)[..., None] > 0.2
    return (np.concatenate([centers, outlines], axis=-1) * is_raised).reshape(len(hands), -1)


def replace_rare_labels(clips: Sequence[LabelledClip], known: set[str]) -> list[LabelledClip]:
    """Relabel as `UNKNOWN_SIGN` each word of a sentence that is neither `known` nor repeated."""
    counts = Counter(label for clip in clips for label in set(clip.labels))
    known = known | {clip.labels[0] for clip in clips if clip.source == "recording"}
    known |= {label for label, count in counts.items() if count >= _MIN_SENTENCE_COUNT}
    return [
        replace(clip, labels=tuple(x if x in known else UNKNOWN_SIGN for x in clip.labels))
        for clip in clips
    ]


def read_still_letters(path: Path, lexicon: Lexicon) -> Iterator[LabelledClip]:
    """Yield each hand in `path` as one frame, at the position and size of the written letter."""
    try:
        with np.load(path) as arrays:
            landmarks, letters = arrays["landmarks"], arrays["letters"]
    except (OSError, KeyError, ValueError) as error:
        message = f"{path} must be an .npz file with the arrays landmarks and letters: {error}"
        raise SignavoxError("invalid_file", message) from error
    all_hands = landmarks.astype(np.float32) * np.float32([1, -1 / _STILL_LETTER_ASPECT, -1])
    for letter in sorted(set(letters.tolist()) - set(_MOVING_LETTERS)):
        label = make_fingerspelled_gloss(letter)
        frame = project_keypoints(lexicon.get_sign(label).frames)[:1]
        written_hand = split_hands(frame)[0, Side.RIGHT]
        written_shape = written_hand - written_hand[0]
        shapes = all_hands[letters == letter] - all_hands[letters == letter, :1]
        shapes *= np.linalg.norm(written_shape) / np.linalg.norm(shapes, axis=(1, 2), keepdims=True)
        # The file does not say which hand was photographed, or whether the image is mirrored.
        centered = written_shape[:, 0] - written_shape[:, 0].mean()
        shapes[..., 0] *= np.sign(shapes[..., 0].mean(axis=0) @ centered)
        for shape in shapes:
            keypoints = frame.copy()
            keypoints[0, : HAND_KEYPOINT_COUNT // 2] = 0
            keypoints[0, HAND_KEYPOINT_COUNT // 2 : HAND_KEYPOINT_COUNT] = written_hand[0] + shape
            yield LabelledClip("letter", (label,), keypoints)
