"""Sense-tagged sentences from SemCor and from WordNet's examples, and their features."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.gloss.grammar.morphology import lookup_pos_candidates
from signavox.gloss.senses.features import ENCODER_LAYERS, extract_features
from signavox.models.text_encoder import load_text_encoder
from tools.english_models.wordnet import SynsetKey, WordNet

_SEMCOR_TOKEN = re.compile(r"<(?:wf|punc)([^>]*)>([^<]*)<")
_SEMCOR_SENSE = re.compile(r'lemma="([^"]*)".*lexsn="([^";]*)"')
_MAX_INSTANCES_PER_SENSE = 24
_MAX_SENTENCE_CHARACTERS = 220


@dataclass(frozen=True)
class Occurrence:
    """A use of `word` at characters `start` to `end` of `text`."""

    word: str
    text: str
    start: int
    end: int


type Instance = tuple[Occurrence, SynsetKey]


def list_word_keys(form: str) -> set[str]:
    lemmas = (lemma for lemma, _ in lookup_pos_candidates(form).values())
    return {form, form.removesuffix("s"), *lemmas}


def find_occurrence(word: str, text: str) -> Occurrence | None:
    """Find `word` in any inflection. For a phrase, find its first word."""
    target = word.split()[0]
    for match in re.finditer("[a-z]+", text.lower()):
        if target in list_word_keys(match[0]):
            return Occurrence(word, text, *match.span())
    return None


def read_instances(wordnet: WordNet, semcor_directory: Path, words: Set[str]) -> list[Instance]:
    """Return the examples of `words`, and a sample of SemCor that is capped for each sense."""
    by_sense: dict[tuple[str, SynsetKey], list[Instance]] = defaultdict(list)
    semcor = list(_read_semcor(wordnet, semcor_directory))
    random.Random(0).shuffle(semcor)
    for occurrence, key in (*_read_examples(wordnet, words), *semcor):
        if occurrence.word in words and key in wordnet.list_senses(occurrence.word):
            by_sense[occurrence.word, key].append((occurrence, key))
    return [item for items in by_sense.values() for item in items[:_MAX_INSTANCES_PER_SENSE]]


def _read_examples(wordnet: WordNet, words: Set[str]) -> Iterator[Instance]:
    for key, synset in wordnet.synsets.items():
        for word in (lemma for lemma in synset.lemmas if lemma in words):
            occurrences = (find_occurrence(word, example) for example in synset.examples)
            yield from ((occurrence, key) for occurrence in occurrences if occurrence)


def _read_semcor(wordnet: WordNet, directory: Path) -> Iterator[Instance]:
    for file in sorted(directory.glob("*/tagfiles/*.xml")):
        for sentence in file.read_text().split("<s ")[1:]:
            text, targets = "", []
            for attributes, word in _SEMCOR_TOKEN.findall(sentence):
                sense = _SEMCOR_SENSE.search(attributes)
                key = sense and wordnet.synsets_by_sense_key.get(f"{sense[1]}%{sense[2]}")
                if sense and key and "pn=" not in attributes:
                    targets.append((sense[1], len(text), len(text) + len(word), key))
                text += word.replace("_", " ") + " "
            if len(text) <= _MAX_SENTENCE_CHARACTERS:
                yield from (
                    (Occurrence(w, text, start, end), key) for w, start, end, key in targets
                )


def encode_occurrences(occurrences: Sequence[Occurrence]) -> NDArray[np.float16]:
    indices_by_text = defaultdict(list)
    for index, occurrence in enumerate(occurrences):
        indices_by_text[occurrence.text].append(index)
    rows = {}
    for texts in batched(sorted(indices_by_text, key=len), 256, strict=False):
        encoded = load_text_encoder().embed_tokens(texts, ENCODER_LAYERS)
        for text, pieces in zip(texts, encoded, strict=True):
            for index in indices_by_text[text]:
                occurrence = occurrences[index]
                row = extract_features(text, pieces, occurrence.start, occurrence.end)
                assert row is not None
                rows[index] = row.astype(np.float16)
    return np.stack([rows[index] for index in range(len(occurrences))])


def encode_definitions(wordnet: WordNet, keys: Sequence[SynsetKey]) -> NDArray[np.float16]:
    synsets = [wordnet.synsets[key] for key in keys]
    texts = [f"{', '.join(s.lemmas[:4])}: {s.definition.strip('; ')[:160]}" for s in synsets]
    return load_text_encoder().embed_texts(texts).astype(np.float16)
