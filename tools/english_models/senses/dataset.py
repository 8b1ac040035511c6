"""Assembly of the sense groups, prototypes and instances into tensors."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from signavox.gloss.grammar.tagger import parse_tokens
from signavox.gloss.grammar.tokenizer import tokenize_sentence
from signavox.gloss.grammar.word_classes import Pos
from tools.english_models.senses.corpus import Instance, Occurrence
from tools.english_models.senses.labels import SenseGroup
from tools.english_models.senses.network import TrainingSet
from tools.english_models.wordnet import SynsetKey, WordNet

_COUNT_SMOOTHING = 1.0


@dataclass(frozen=True)
class Prototype:
    word: str
    group_index: int
    source: SynsetKey | Occurrence
    pos: Pos
    log_count: float = 0


def tag_occurrence(occurrence: Occurrence) -> Pos:
    """Return the rule engine's tag, so that an example also teaches the tagger's errors."""
    tokens = tokenize_sentence(occurrence.text)[0]
    parse_tokens(tokens)
    return next(token.pos for token in tokens if token.span and token.span[1] > occurrence.start)


def list_prototypes(
    wordnet: WordNet, groups_by_word: Mapping[str, Sequence[SenseGroup]]
) -> list[Prototype]:
    prototypes = []
    for word, groups in groups_by_word.items():
        senses = (sense for senses in wordnet.senses.get(word, {}).values() for sense in senses)
        # The rank breaks the tie between the many senses that SemCor lacks.
        counts = {key: count + _COUNT_SMOOTHING / rank for rank, count, key in senses}
        total = sum(counts.values())
        for index, group in enumerate(groups):
            prototypes += [
                Prototype(word, index, key, Pos(key[0]), math.log(counts[key] / total))
                for key in group.synsets
            ]
            prototypes += [Prototype(word, index, e, tag_occurrence(e)) for e in group.examples]
    return prototypes


def build_training_set(
    prototypes: Sequence[Prototype],
    instances: Sequence[Instance],
    encode_occurrences: Callable[[Sequence[Occurrence]], np.ndarray],
    definitions: Mapping[SynsetKey, np.ndarray],
) -> TrainingSet:
    indices = {(p.word, p.source): index for index, p in enumerate(prototypes)}
    ranges: dict[str, list[int]] = {}
    for index, prototype in enumerate(prototypes):
        ranges.setdefault(prototype.word, [index, 0])[1] += 1
    rows = [(o, indices[o.word, key]) for o, key in instances if (o.word, key) in indices]
    labelled_start = len(rows)
    rows += [(p.source, i) for i, p in enumerate(prototypes) if isinstance(p.source, Occurrence)]
    owners = torch.tensor([index for _, index in rows])
    pos_codes = torch.tensor([list(Pos).index(prototype.pos) for prototype in prototypes])
    zeros = np.zeros_like(next(iter(definitions.values())))
    vectors = [
        zeros if isinstance(p.source, Occurrence) else definitions[p.source] for p in prototypes
    ]
    return TrainingSet(
        features=torch.from_numpy(encode_occurrences([occurrence for occurrence, _ in rows])),
        instance_pos=pos_codes[owners],
        instance_prototypes=owners,
        candidate_ranges=torch.tensor([ranges[occurrence.word] for occurrence, _ in rows]),
        labelled_start=labelled_start,
        definitions=torch.from_numpy(np.stack(vectors)).float(),
        prototype_pos=pos_codes,
        prototype_groups=torch.tensor([prototype.group_index for prototype in prototypes]),
        log_counts=torch.tensor([prototype.log_count for prototype in prototypes]),
        is_example=torch.tensor([isinstance(p.source, Occurrence) for p in prototypes]),
    )
