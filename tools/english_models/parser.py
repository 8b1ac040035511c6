"""Exports the encoder, tagger and parser of spaCy's en_core_web_sm, and measures the agreement.

python -m tools.english_models.parser MODEL_DIRECTORY SENTENCES.txt
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import spacy

from signavox.gloss.parsing.encoder import ParserWord
from signavox.gloss.parsing.parser import PARSER_PATH, DependencyParser


def export_weights(pipeline: Any) -> None:
    def get_parameters(component: str, layer_name: str, name: str) -> list[Any]:
        layers = pipeline.get_pipe(component).model.walk(order="dfs_pre")
        return [layer.get_param(name) for layer in layers if layer.name == layer_name]

    parser = pipeline.get_pipe("parser")
    weights = {}
    for component, layer_name, prefix, names in (
        ("tok2vec", "hashembed", "embedding", ["E"]),
        ("tok2vec", "maxout", "maxout", ["W", "b"]),
        ("tok2vec", "layernorm", "norm", ["G", "b"]),
        ("tagger", "softmax", "tagger", ["W", "b"]),
        ("parser", "precomputable_affine", "state", ["W", "b", "pad"]),
        ("parser", "linear", "linear", ["W", "b"]),
    ):
        for name in names:
            for index, value in enumerate(get_parameters(component, layer_name, name)):
                weights[f"{prefix}{index}.{name}"] = value.astype(np.float16)
    symbols = spacy.symbols.IDS
    actions = [parser.moves.get_class_name(index) for index in range(parser.moves.n_moves)]
    np.savez_compressed(
        PARSER_PATH,
        tags=np.array(pipeline.get_pipe("tagger").labels),
        actions=np.array(actions),
        symbols=np.array(list(symbols)),
        symbol_ids=np.array(list(symbols.values())),
        **weights,
    )


def measure_agreement(pipeline: Any, sentences: list[str]) -> None:
    parser, matches = DependencyParser(), []
    for sentence in sentences:
        document = pipeline.make_doc(sentence)
        for token in document[1:]:
            token.is_sent_start = False
        document = pipeline(document)
        parse = parser.parse_words(
            [ParserWord(token.text, token.norm_, bool(token.whitespace_)) for token in document]
        )
        for token, scores, head in zip(document, parse.tag_scores, parse.heads, strict=True):
            expected_head = -1 if token.head == token else token.head.i
            matches.append((parser.tags[scores.argmax()] == token.tag_, head == expected_head))
    tag_rate, head_rate = np.mean(matches, axis=0)
    print(f"{len(matches)} tokens: {tag_rate:.2%} of tags and {head_rate:.2%} of heads agree")


if __name__ == "__main__":
    spacy_pipeline = spacy.load(sys.argv[1], exclude=["ner", "lemmatizer", "attribute_ruler"])
    export_weights(spacy_pipeline)
    measure_agreement(spacy_pipeline, Path(sys.argv[2]).read_text().splitlines())
