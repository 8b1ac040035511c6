"""Prepares the recognizer's training clips, on every core."""

import re
import tomllib
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.models.bundle import Bundle
from signavox.models.devices import count_usable_cores
from signavox.recognition.labels import UNKNOWN_SIGN, WORD_BREAK, SignForm, list_lexicon_forms
from signavox.translate import Translator
from signavox_starter import DIALOGUES_DIR
from signavox_training.presets.recognizer import RecognizerPreset
from signavox_training.tasks.recognition.clips import LabelledClip
from signavox_training.tasks.recognition.recorded_clips import (
    LabelResolver,
    Recording,
    list_recordings,
    read_keypoints,
    read_still_letters,
    replace_rare_labels,
)
from signavox_training.tasks.recognition.synthetic_clips import (
    compose_random_sentence,
    synthesize_takes,
)

_CHUNK_SIZE = 32


@dataclass(frozen=True)
class DataSources:
    index_paths: tuple[Path, ...] = ()
    validation_index_paths: tuple[Path, ...] = ()
    letters_path: Path | None = None
    lexicon_directories: tuple[Path, ...] = ()
    # The bundle whose BRAID joins some of the composed sentences.
    braid_directory: Path | None = None


@dataclass(frozen=True)
class RecognizerData:
    clips: list[LabelledClip]
    validation_clips: list[LabelledClip]
    # Sorted, and including the labels that only recordings have.
    labels: list[str]
    forms: Sequence[SignForm] = ()


def prepare_data(sources: DataSources, preset: RecognizerPreset) -> RecognizerData:
    lexicon = _load_translator(sources).lexicon
    recordings = list_recordings(sources.index_paths)
    validation_recordings = list_recordings(sources.validation_index_paths)
    forms = list_lexicon_forms(lexicon)
    with ProcessPoolExecutor(count_usable_cores()) as executor:
        map_chunks = partial(executor.map, chunksize=_CHUNK_SIZE)
        recorded = map_chunks(partial(_load_recording, sources), recordings + validation_recordings)
        takes = map_chunks(
            synthesize_takes, forms, [preset.takes_per_form] * len(forms), range(len(forms))
        )
        composed = map_chunks(partial(_compose_sentence, sources), range(preset.composed_sentences))
        recorded_clips = list(recorded)
        clips = [*(clip for form_takes in takes for clip in form_takes), *composed]
    if sources.letters_path:
        clips += read_still_letters(sources.letters_path, lexicon)
    labels = {WORD_BREAK, UNKNOWN_SIGN, *(label for clip in clips for label in clip.labels)}
    clips += replace_rare_labels(_drop_empty_clips(recorded_clips[: len(recordings)]), labels)
    labels |= {label for clip in clips for label in clip.labels}
    return RecognizerData(
        clips, _drop_empty_clips(recorded_clips[len(recordings) :]), sorted(labels), forms
    )


def _drop_empty_clips(clips: Sequence[LabelledClip | None]) -> list[LabelledClip]:
    return [clip for clip in clips if clip]


@cache
def _load_translator(sources: DataSources) -> Translator:
    bundle = Bundle.from_directory(sources.braid_directory) if sources.braid_directory else None
    return Translator(sources.lexicon_directories, braid_bundle=bundle)


@cache
def _load_resolver(sources: DataSources) -> LabelResolver:
    return LabelResolver(_load_translator(sources).lexicon)


def _load_recording(sources: DataSources, recording: Recording) -> LabelledClip | None:
    """Return None if a hand is detected in fewer than three frames."""
    keypoints = read_keypoints(recording)
    if keypoints[:, :-3].any(axis=(1, 2)).sum() < 3:
        return None
    return _load_resolver(sources).label_recording(recording[1].gloss, keypoints)


def _compose_sentence(sources: DataSources, seed: int) -> LabelledClip:
    return compose_random_sentence(
        _load_translator(sources).composer,
        _list_signs(sources),
        _list_response_signs(sources),
        seed,
    )


@cache
def _list_signs(sources: DataSources) -> list[str]:
    entries = _load_translator(sources).lexicon.entries
    return [gloss for gloss in entries if not extract_fingerspelled_word(gloss)]


@cache
def _list_response_signs(sources: DataSources) -> list[str]:
    """Return every occurrence of a lexicon sign in the starter's written responses."""
    files = (
        tomllib.loads(path.read_text("utf-8")) for path in sorted(DIALOGUES_DIR.glob("*.toml"))
    )
    text = " ".join(exchange["reply"] for file in files for exchange in file.get("exchange", []))
    signs = set(_list_signs(sources))
    return [gloss for gloss in re.findall(r"[\w'-]+", text) if gloss in signs]
