"""Deterministic samples of a corpus's sentences and exchanges, and the encoders' input features."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import itemgetter
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from signavox.errors import SignavoxError
from signavox.models.sequence import Role
from signavox.motion.frame import Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import JOINT_INDEX, Side
from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.data.corpus.shard import Shard, SignedTurn, TurnMetadata
from signavox_training.data.corpus.sources import Split
from signavox_training.evaluate.gloss.metrics import format_for_scoring

type GlossTuple = tuple[str, ...]
type _TurnKey = tuple[Path, int]  # shard path and turn ID

FEATURE_SIZE = 60
# The displacements, in meters, that are scaled to one feature unit.
_JOINT_SCALE, _FINGERTIP_SCALE = 0.16, 0.07


@dataclass(frozen=True)
class CorpusSentence:
    frames: Frames
    glosses: GlossTuple  # normalized for scoring
    spans: list[tuple[int, int]]  # the frame range of each gloss, relative to the sentence


@dataclass(frozen=True)
class SentenceExample:
    features: FloatArray
    glosses: GlossTuple
    spans: list[tuple[int, int]]


@dataclass(frozen=True)
class CorpusExchange:
    prompt: SignedTurn
    response: SignedTurn


def split_sentences(turn: SignedTurn) -> list[CorpusSentence]:
    frames = turn.decode_frames()
    return [
        CorpusSentence(
            frames[sentence.start : sentence.end],
            tuple(format_for_scoring([sign.gloss]) for sign in sentence.signs),
            [(sign.start - sentence.start, sign.end - sentence.start) for sign in sentence.signs],
        )
        for sentence in turn.annotation.sentences
    ]


def sample_sentence_examples(
    corpus: StoredCorpus, split: Split, max_turns: int | None
) -> list[SentenceExample]:
    """Return the sentences of `max_turns` random turns, or of all turns if it is None."""
    keys = [(path, turn.id) for path, turns in _list_shard_turns(corpus, split) for turn in turns]
    if not keys:
        raise _make_split_size_error(corpus, split, "no turns")
    return [
        SentenceExample(extract_motion_features(sentence.frames), sentence.glosses, sentence.spans)
        for (turn,) in _read_turns(sorted(_shuffle_keys(keys)[:max_turns]), context_turns=0)
        for sentence in split_sentences(turn)
    ]


def sample_exchanges(
    corpus: StoredCorpus, max_exchanges: int | None
) -> tuple[list[CorpusExchange], list[CorpusExchange]]:
    """Return test exchanges and an unrelated one for each, outside the sample if possible."""
    keys = [
        (path, reply.id)
        for path, turns in _list_shard_turns(corpus, "test")
        for prompt, reply in pairwise(turns)
        if reply.role == Role.ASSISTANT
        and (prompt.dialogue_id, prompt.turn_index + 1) == (reply.dialogue_id, reply.turn_index)
    ]
    if len(keys) < 2:
        raise _make_split_size_error(corpus, "test", "fewer than two responses")
    keys = _shuffle_keys(keys)
    sample_keys = keys[:max_exchanges]
    offset = min(len(sample_keys), len(keys) // 2)
    unrelated_keys = (keys[offset:] + keys[:offset])[:max_exchanges]
    return (
        [CorpusExchange(*turns) for turns in _read_turns(sample_keys, context_turns=1)],
        [CorpusExchange(*turns) for turns in _read_turns(unrelated_keys, context_turns=1)],
    )


def _list_shard_turns(
    corpus: StoredCorpus, split: Split
) -> Iterator[tuple[Path, list[TurnMetadata]]]:
    for filename in corpus.manifest.list_shard_files(split):
        with Shard.open_file(path := corpus.directory / filename) as shard:
            yield path, shard.list_turns()


def _shuffle_keys(keys: list[_TurnKey]) -> list[_TurnKey]:
    return [keys[index] for index in np.random.default_rng(0).permutation(len(keys))]


def _read_turns(keys: list[_TurnKey], context_turns: int) -> Iterator[list[SignedTurn]]:
    for path, shard_keys in groupby(keys, itemgetter(0)):
        with Shard.open_file(path) as shard:
            for _, turn_id in shard_keys:
                yield shard.read_signed_turns(turn_id - context_turns, turn_id)


def _make_split_size_error(corpus: StoredCorpus, split: Split, contents: str) -> SignavoxError:
    message = f"The {split} split of {corpus.directory} has {contents}."
    hint = "It receives 10% of the dialogues, so a corpus needs a few dozen."
    return SignavoxError("invalid_corpus", f"{message} {hint}")


def extract_motion_features(frames: Frames) -> FloatArray:
    """Return [T, 60]: the offsets of the head, elbows, wrists and fingertips from the rest pose.

    They are positions and direction vectors, so equivalent axis-angle values give equal features.
    """
    pose = compute_forward_kinematics(np.concatenate([rest_frame()[None], frames]))
    parts, fingertips = [pose.orientations[:, JOINT_INDEX["head"], :, :2]], pose.fingertips
    for side in Side:
        elbow, wrist = side.get_joint_index("elbow"), side.get_joint_index("wrist")
        hand_axes = pose.orientations[:, wrist]
        tip_offsets = fingertips[:, 5 * side : 5 * side + 5] - pose.positions[:, wrist, None]
        arm_positions = pose.positions[:, [elbow, wrist]] / _JOINT_SCALE
        parts += [arm_positions, hand_axes[:, :, :2], tip_offsets @ hand_axes / _FINGERTIP_SCALE]
    features = np.concatenate([part.reshape(len(part), -1) for part in parts], 1, dtype=np.float32)
    return np.asarray(features[1:] - features[0])


def extract_windows(features: FloatArray, starts: NDArray[np.intp], length: int) -> FloatArray:
    """Return [len(starts), length * 60], with edge padding beyond either end of `features`."""
    indices = np.clip(starts[:, None] + np.arange(length), 0, len(features) - 1)
    return np.asarray(features[indices]).reshape(len(starts), -1)
