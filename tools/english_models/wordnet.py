"""Derives word lists from WordNet 3.0: idioms, main parts of speech, and animate nouns.

python -m tools.english_models.wordnet WORDNET_DIRECTORY
"""

import json
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lemminflect import getAllLemmas

from signavox.gloss.grammar.word_classes import CLOSED_CLASS_POS, PARTICLES, Pos
from signavox.models.text_encoder import VOCABULARY_PATH
from signavox_starter import ENGLISH_DIR

_POS_BY_FILE = {"noun": "noun", "verb": "verb", "adj": "adjective", "adv": "adverb"}
_POS_BY_CODE = dict(zip("nvars12345", [*_POS_BY_FILE.values(), "adjective"] * 2, strict=True))
# A sense is common if it has at least this fraction of the first sense's SemCor count.
_MIN_COUNT_RATIO = 0.5
_LOCATION_CATEGORY = "15"
_TABLES_BY_CATEGORY = {"05": "animals", "18": "persons"}

type SynsetKey = tuple[str, str]


@dataclass(frozen=True)
class Synset:
    category: str  # the lexicographer file, such as food or artifact
    lemmas: list[str]
    definition: str
    examples: list[str]
    pointers: list[tuple[str, SynsetKey]]


class WordNet:
    def __init__(self, directory: Path) -> None:
        self.synsets: dict[SynsetKey, Synset] = {}
        for suffix, pos in _POS_BY_FILE.items():
            for line in (directory / f"data.{suffix}").read_text().splitlines():
                if line[0].isdigit():
                    self.synsets[pos, line[:8]] = _parse_synset(line)
        # For each lemma and part of speech: (rank, SemCor count, synset), by rank.
        self.senses: dict[str, dict[str, list[tuple[int, int, SynsetKey]]]] = defaultdict(dict)
        self.synsets_by_sense_key: dict[str, SynsetKey] = {}
        self.names: set[str] = set()  # lemmas whose first noun sense is a named location
        for line in (directory / "index.sense").read_text().splitlines():
            sense_key, offset, rank, count = line.split()
            lemma, _, code = sense_key.partition("%")
            lemma, pos = re.sub("[_-]", " ", lemma), _POS_BY_CODE[code[0]]
            if lemma in self.synsets[pos, offset].lemmas:  # excludes capitalized names
                self.synsets_by_sense_key[sense_key] = pos, offset
                senses = self.senses[lemma].setdefault(pos, [])
                senses.append((int(rank), int(count), (pos, offset)))
                senses.sort()
            elif (pos, rank) == ("noun", "1") and self.synsets[
                pos, offset
            ].category == _LOCATION_CATEGORY:
                self.names.add(lemma)

    def list_senses(self, lemma: str) -> list[SynsetKey]:
        return [key for senses in self.senses.get(lemma, {}).values() for *_, key in senses]

    def get_common_senses(self, lemma: str, pos: str) -> list[SynsetKey]:
        senses = self.senses.get(lemma, {}).get(pos, [])
        threshold = max(senses[0][1] * _MIN_COUNT_RATIO, 1) if senses else 0
        return [key for i, (_, count, key) in enumerate(senses) if i == 0 or count >= threshold]

    def get_main_pos(self, lemma: str) -> str:
        """Return the part of speech with the highest SemCor count, or else the most senses."""
        senses = self.senses.get(lemma, {})
        return max(senses, key=lambda pos: sum(s[1] + 0.1 for s in senses[pos]), default="")

    def find_ancestors(self, key: SynsetKey) -> set[SynsetKey]:
        parents = (target for symbol, target in self.synsets[key].pointers if symbol == "@")
        return {key}.union(*map(self.find_ancestors, parents))

    def is_defined_with(self, key: SynsetKey, word: str) -> bool:
        """Test whether a synonym or the definition of `key` contains the stem of `word`."""
        synset = self.synsets[key]
        text = " ".join([synset.definition, *(name for name in synset.lemmas if " " not in name)])
        stem = re.sub(r"(?<=...)(ing|ed|es|s|e|y)$", "", word)
        return re.search(rf"\b{stem}", text) is not None


def _parse_synset(line: str) -> Synset:
    header, _, gloss = line.partition(" | ")
    fields = header.split()
    end = 4 + 2 * int(fields[3], 16)
    lemmas = [re.sub(r"\(.*", "", re.sub("[_-]", " ", word)) for word in fields[4:end:2]]
    starts = range(end + 1, end + 1 + 4 * int(fields[end]), 4)
    pointers = [(fields[i], (_POS_BY_CODE[fields[i + 2]], fields[i + 1])) for i in starts]
    examples = re.findall('"([^"]+)"', gloss)
    return Synset(fields[1], lemmas, gloss.partition('"')[0], examples, pointers)


def is_idiomatic(wordnet: WordNet, phrase: str, pos: str) -> bool:
    """Test whether `phrase` has the shape of an idiom, and a sense that its head does not give."""
    words = phrase.split()
    content_words = [word for word in words if word not in CLOSED_CLASS_POS]
    if not content_words:
        return False
    head = words[0] if pos == "verb" else content_words[-1]
    keys = wordnet.get_common_senses(phrase, pos)
    if pos == "noun":
        # WordNet lists only the figurative sense of an adjective and noun, such as "hot water".
        has_shape = words == content_words and wordnet.get_main_pos(words[0]) == "noun"
        head_senses = [key for *_, key in wordnet.senses[head].get(pos, [])]
    else:
        is_phrasal_verb = len(words) == 2 and words[1] in PARTICLES
        starts_with_preposition = CLOSED_CLASS_POS.get(words[0]) == Pos.PREPOSITION
        has_shape = (
            is_phrasal_verb or len(content_words) > 1 if pos == "verb" else starts_with_preposition
        )
        head_senses = wordnet.get_common_senses(head, pos)
    return has_shape and not any(
        wordnet.is_defined_with(key, content_words[-1])
        or not wordnet.find_ancestors(key).isdisjoint(head_senses)
        for key in keys
    )


def list_common_lemmas() -> set[str]:
    """Return the lemmas of the text encoder's whole-word pieces."""
    pieces = VOCABULARY_PATH.read_text("utf-8").split()
    lemmas = {lemmas[0] for piece in pieces for lemmas in getAllLemmas(piece).values()}
    return {lemma for lemma in lemmas if lemma.isalpha() and lemma.islower()}


def export_tables(wordnet: WordNet) -> None:
    vocabulary = {*list_common_lemmas(), *CLOSED_CLASS_POS, "one's"}
    tables: dict[str, list[str]] = defaultdict(list)
    for lemma in sorted(wordnet.senses):
        words = lemma.split()
        if not all({word, word.removesuffix("s")} & vocabulary for word in words):
            continue
        if len(words) > 1:
            for pos in filter(partial(is_idiomatic, wordnet, lemma), wordnet.senses[lemma]):
                tables[f"{pos}_idioms"].append(lemma)
        elif wordnet.senses[lemma]:
            if (main_pos := wordnet.get_main_pos(lemma)) in ("verb", "adjective"):
                tables[f"mainly_{main_pos}s"].append(lemma)
            for key in wordnet.get_common_senses(lemma, "noun")[:1]:
                if table_name := _TABLES_BY_CATEGORY.get(wordnet.synsets[key].category):
                    tables[table_name].append(lemma)
    for name in sorted(wordnet.names & vocabulary):
        counts = [count for senses in wordnet.senses[name].values() for _, count, _ in senses]
        if len(name) > 4 and len(counts) <= 2 and not any(counts):
            tables["mainly_names"].append(name)
    (ENGLISH_DIR / "wordnet.json").write_text(json.dumps(tables, sort_keys=True) + "\n")


if __name__ == "__main__":
    export_tables(WordNet(Path(sys.argv[1])))
