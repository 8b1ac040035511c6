"""The tagger and the greedy arc-eager dependency parser of spaCy's en_core_web_sm.

spaCy is not imported: that takes 0.6 s, or 4 s where torch is installed.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from signavox.gloss.parsing.encoder import Floats, ParserWord, TokenEncoder
from signavox_starter import ENGLISH_DIR

PARSER_PATH = ENGLISH_DIR / "parser.npz"
_SHIFT, _REDUCE, _LEFT_ARC, _RIGHT_ARC = "SDLR"


@dataclass(frozen=True)
class Parse:
    tag_scores: Floats  # [words, tags], as logits
    heads: list[int]  # -1 for a root
    relations: list[str]  # ClearNLP labels


class _ParserState:
    """The stack, buffer and arcs of the non-monotonic arc-eager transition system."""

    def __init__(self, word_count: int) -> None:
        self.stack: list[int] = []
        self.buffer = list(reversed(range(word_count)))
        self.heads, self.relations = [-1] * word_count, ["ROOT"] * word_count
        # Index -1, for a missing word, has no children.
        self._left_children: list[list[int]] = [[] for _ in range(word_count + 1)]
        self._right_children: list[list[int]] = [[] for _ in range(word_count + 1)]
        self._unshifted: set[int] = set()

    def get_feature_indices(self) -> list[int]:
        second, first = [-1, -1, *self.buffer[-2:]][-2:]
        stack = [-1, -1, -1, *self.stack[-3:]][:-4:-1]
        left, right = self._left_children, self._right_children
        children = (left[first], left[stack[0]], right[stack[0]])
        return [first, second, *stack, *(indices[-1] if indices else -1 for indices in children)]

    def get_valid_moves(self) -> str:
        if not self.stack:
            return _SHIFT
        if not self.buffer:
            return _REDUCE
        can_shift = len(self.buffer) > 1 and self.buffer[-1] not in self._unshifted
        return _LEFT_ARC + _RIGHT_ARC + _SHIFT * can_shift + _REDUCE * (len(self.stack) > 1)

    def apply_move(self, move: str, relation: str) -> None:
        if move == _REDUCE:
            index = self.stack.pop()
            if self.stack and self.heads[index] < 0:
                self._unshifted.add(index)
                self.buffer.append(index)
        elif move == _LEFT_ARC:
            self._add_arc(self.buffer[-1], self.stack.pop(), relation)
            self._unshifted.discard(self.buffer[-1])
        else:
            if move == _RIGHT_ARC:
                self._add_arc(self.stack[-1], self.buffer[-1], relation)
            self.stack.append(self.buffer.pop())

    def _add_arc(self, head: int, child: int, relation: str) -> None:
        if self.heads[child] >= 0:
            self._right_children[self.heads[child]].pop()
        self.heads[child], self.relations[child] = head, relation
        (self._left_children if child < head else self._right_children)[head].append(child)


class DependencyParser:
    """Thread-safe. Parses one sentence at a time, in linear time."""

    def __init__(self) -> None:
        with np.load(PARSER_PATH) as archive:
            self._weights = {key: archive[key].astype(np.float32) for key in archive if "." in key}
            self.tags: list[str] = archive["tags"].tolist()
            actions: list[str] = archive["actions"].tolist()
            symbols = zip(archive["symbols"].tolist(), archive["symbol_ids"].tolist(), strict=True)
        self._encoder = TokenEncoder(self._weights, dict(symbols))
        self._actions = [(action[0], action[2:]) for action in actions]
        self._get_action_bias = cache(self._compute_action_bias)

    def parse_words(self, words: Sequence[ParserWord]) -> Parse:
        """`words` must not be empty."""
        weights, vectors = self._weights, self._encoder.encode_words(words)
        projected = vectors @ weights["linear0.W"].T + weights["linear0.b"]
        feature_count, *_, width = weights["state0.W"].shape
        # Each word's contribution to the hidden layer, for each feature. Index -1 is the padding.
        features = np.concatenate(
            [
                projected @ weights["state0.W"].reshape(-1, width).T,
                weights["state0.pad"].reshape(1, -1),
            ]
        ).reshape(len(words) + 1, feature_count, -1)
        features[:, 0] += weights["state0.b"].ravel()
        state, columns = _ParserState(len(words)), np.arange(feature_count)
        while state.stack or state.buffer:
            move, relation = state.get_valid_moves(), ""
            if len(move) > 1:
                pieces = features[state.get_feature_indices(), columns].sum(axis=0)
                scores = weights["linear1.W"] @ np.maximum(pieces[::2], pieces[1::2])
                move, relation = self._actions[(scores + self._get_action_bias(move)).argmax()]
            state.apply_move(move, relation)
        _restore_nonprojective_arcs(state.heads, state.relations)
        tag_scores = vectors @ weights["tagger0.W"].T + weights["tagger0.b"]
        return Parse(tag_scores, state.heads, state.relations)

    def _compute_action_bias(self, valid_moves: str) -> Floats:
        is_valid = [move in valid_moves for move, _ in self._actions]
        return np.where(is_valid, self._weights["linear1.b"], np.float32("-inf"))


def _restore_nonprojective_arcs(heads: list[int], relations: list[str]) -> None:
    """Reattach each word labeled `relation||head_relation` to the sibling with `head_relation`."""
    children = {(head, relations[index]): index for index, head in enumerate(heads)}
    for index, label in enumerate(relations):
        relations[index], _, head_relation = label.partition("||")
        heads[index] = children.get((heads[index], head_relation), heads[index])


@cache
def load_parser() -> DependencyParser:
    return DependencyParser()
