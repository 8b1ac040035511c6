"""Reader of `labels/*.txt`: model-labelled groups of the senses that share a sign.

A line with no indent is an English word. Each indented line after it is one group:

     LABELS>PARAPHRASE|SENSES|EXAMPLE;EXAMPLE

A sign has the group's sense if its annotation or its other words include one of LABELS. A sign that
matches no group has the first one. The optional PARAPHRASE, with commas between signs, is used if
no sign has the sense. SENSES are WordNet 3.0 sense numbers such as `n2`, with `v*` for the
remaining verbs and `*` for all remaining senses. Senses that no group lists have no sign.

`sentences.txt` has more examples, in which `leaves/depart` tags a word with one of its labels.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tools.english_models.senses.corpus import Occurrence, find_occurrence, list_word_keys
from tools.english_models.wordnet import SynsetKey, WordNet

_LABEL_DIRECTORY = Path(__file__).parent / "labels"
_SENTENCE_FILE = Path(__file__).parent / "sentences.txt"
_TAGGED_WORD = re.compile(r"(\w+)/([a-z]+)")
_CODE_BY_POS = {"noun": "n", "verb": "v", "adjective": "a", "adverb": "r"}


@dataclass
class SenseGroup:
    labels: str = ""
    paraphrase: str = ""
    synsets: list[SynsetKey] = field(default_factory=list)
    examples: list[Occurrence] = field(default_factory=list)


def read_labelled_groups(wordnet: WordNet) -> dict[str, list[SenseGroup]]:
    rows_by_word: dict[str, list[list[str]]] = {}
    for file in sorted(_LABEL_DIRECTORY.glob("*.txt")):
        rows: list[list[str]] = []
        for line in file.read_text("utf-8").splitlines():
            if line.startswith(" "):
                rows.append(line.strip().split("|"))
            elif line in rows_by_word:
                raise ValueError(f"{file}: {line!r} is listed twice.")
            else:
                rows = rows_by_word[line] = []
    groups = {word: list(_build_groups(wordnet, word, rows)) for word, rows in rows_by_word.items()}
    for line in _SENTENCE_FILE.read_text("utf-8").splitlines():
        _add_tagged_examples(line, groups)
    return groups


def _add_tagged_examples(line: str, groups_by_word: Mapping[str, Sequence[SenseGroup]]) -> None:
    text = _TAGGED_WORD.sub(r"\1", line).replace("_", " ").rstrip(".")
    for match in _TAGGED_WORD.finditer(line):
        start = len(_TAGGED_WORD.sub(r"\1", line[: match.start()]))
        first, *rest = match[1].lower().split("_")
        words = (" ".join([key, *rest]) for key in sorted(list_word_keys(first)))
        targets = [
            (word, group)
            for word in words
            for group in groups_by_word.get(word, ())
            if match[2] in group.labels.split()
        ]
        if not targets:
            raise ValueError(f"{match[0]!r} in {line!r} is not a label of that word.")
        for word, group in targets:
            group.examples.append(Occurrence(word, text, start, start + len(first)))


def _build_groups(wordnet: WordNet, word: str, rows: list[list[str]]) -> Iterator[SenseGroup]:
    groups: list[SenseGroup] = []
    groups_by_code: dict[str, SenseGroup] = {}
    for heading, codes, texts in rows:
        labels, _, paraphrase = heading.partition(">")
        groups.append(SenseGroup(labels, paraphrase))
        groups_by_code |= dict.fromkeys(codes.split(), groups[-1])
        for text in texts.split(";"):
            if not (occurrence := find_occurrence(word, text)):
                raise ValueError(f"The example {text!r} does not contain {word!r}.")
            groups[-1].examples.append(occurrence)
    yield from groups
    if not groups_by_code:
        return
    unlisted = SenseGroup()
    for pos, senses in wordnet.senses.get(word, {}).items():
        for rank, _, key in senses:
            patterns = (f"{_CODE_BY_POS[pos]}{rank}", f"{_CODE_BY_POS[pos]}*", "*")
            matches = (groups_by_code[pattern] for pattern in patterns if pattern in groups_by_code)
            next(matches, unlisted).synsets.append(key)
    if unlisted.synsets:
        yield unlisted
