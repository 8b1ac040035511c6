"""Trains the word-sense model on SemCor, WordNet and `labels/`. It does not read the lexicon.

python -m tools.english_models.senses NLTK_CORPORA [--cache FILE] [--holdout]
"""

import pickle
import random
import tempfile
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from signavox.gloss.senses.model import MODEL_PATH, SenseModel
from tools.english_models.senses import corpus
from tools.english_models.senses.clustering import SenseClusterer
from tools.english_models.senses.dataset import (
    Prototype,
    build_training_set,
    list_prototypes,
    tag_occurrence,
)
from tools.english_models.senses.export import export_model
from tools.english_models.senses.labels import SenseGroup, read_labelled_groups
from tools.english_models.senses.network import train_network
from tools.english_models.wordnet import WordNet, list_common_lemmas

_HOLDOUT_FRACTION = 0.25


def train_sense_model(
    corpora: Annotated[Path, typer.Argument(help="Contains `wordnet` and `semcor`.")],
    cache: Annotated[Path | None, typer.Option(help="Keeps encoder outputs between runs.")] = None,
    holdout: Annotated[bool, typer.Option(help="Print held-out accuracy; write nothing.")] = False,
) -> None:
    wordnet = WordNet(corpora / "wordnet")
    labelled = read_labelled_groups(wordnet)
    held_out = _remove_examples(labelled) if holdout else []
    words = {word for word in list_common_lemmas() if len(wordnet.list_senses(word)) > 1}
    vectors = pickle.loads(cache.read_bytes()) if cache and cache.exists() else {}
    encode_occurrences = partial(_encode_missing, vectors, corpus.encode_occurrences)
    keys = sorted({key for word in (*words, *labelled) for key in wordnet.list_senses(word)})
    embeddings = _encode_missing(vectors, partial(corpus.encode_definitions, wordnet), keys)
    definitions = dict(zip(keys, embeddings, strict=True))
    clusterer = SenseClusterer(wordnet, definitions, labelled)
    groups = {word: clusterer.cluster_senses(word) for word in sorted(words - labelled.keys())}
    groups |= labelled
    prototypes = list_prototypes(wordnet, groups)
    instances = corpus.read_instances(wordnet, corpora / "semcor", words)
    data = build_training_set(prototypes, instances, encode_occurrences, definitions)
    if cache:
        cache.write_bytes(pickle.dumps(vectors))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, MODEL_PATH.name) if holdout else MODEL_PATH
        export_model(train_network(data), prototypes, groups, path)
        if holdout:
            _print_accuracy(SenseModel(path), prototypes, held_out)


def _encode_missing[Item: Hashable](
    vectors: dict[Hashable, np.ndarray],
    encode_items: Callable[[Sequence[Item]], np.ndarray],
    items: Sequence[Item],
) -> np.ndarray:
    if missing := [item for item in items if item not in vectors]:
        vectors.update(zip(missing, encode_items(missing), strict=True))
    return np.stack([vectors[item] for item in items])


def _remove_examples(
    groups_by_word: Mapping[str, Sequence[SenseGroup]],
) -> list[tuple[corpus.Occurrence, int]]:
    """Remove a sample of the examples, and return each with the index of its group."""
    rng, removed = random.Random(1), []
    for groups in groups_by_word.values():
        for index, group in enumerate(groups):
            for example in list(group.examples):
                if rng.random() < _HOLDOUT_FRACTION and (group.synsets or group.examples[1:]):
                    group.examples.remove(example)
                    removed.append((example, index))
    return removed


def _print_accuracy(
    model: SenseModel,
    prototypes: Sequence[Prototype],
    examples: Sequence[tuple[corpus.Occurrence, int]],
) -> None:
    senses = (p for p in prototypes if not isinstance(p.source, corpus.Occurrence))
    first_groups = {
        (p.word, p.pos): p.group_index for p in sorted(senses, key=lambda p: p.log_count)
    }
    features = corpus.encode_occurrences([example for example, _ in examples]).astype(np.float32)
    correct_count = baseline_count = 0
    for (example, index), row in zip(examples, features, strict=True):
        pos = tag_occurrence(example)
        correct_count += int(np.argmax(model.score_groups(example.word, row, [pos])) == index)
        baseline_count += first_groups.get((example.word, pos), 0) == index
    typer.echo(
        f"{len(examples)} examples: {correct_count / len(examples):.1%} correct; "
        f"most frequent sense: {baseline_count / len(examples):.1%}"
    )


if __name__ == "__main__":
    typer.run(train_sense_model)
