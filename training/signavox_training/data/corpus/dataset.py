"""Training datasets over a stored corpus. Turns are loaded from disk per batch."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from signavox.errors import SignavoxError
from signavox.models.sequence import ContextWindow, Role, count_blocks
from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import Frames
from signavox_training.data.augmentation import AugmentedClip, augment_clip
from signavox_training.data.corpus.manifest import CorpusManifest
from signavox_training.data.corpus.shard import Shard, SignCounts, TurnMetadata
from signavox_training.data.corpus.sources import Split
from signavox_training.data.labels import (
    LabeledConversation,
    LabeledPrompt,
    label_prompt,
    label_response,
    split_recognition_units,
)

# The shared label of unseen signs, and of fingerspelled words and numbers below `_MIN_GLOSS_COUNT`.
RARE_GLOSS = "?"
_MIN_GLOSS_COUNT = 3
# Length bucketing: this many batches are sampled and sorted by length, and one of them is used.
_BUCKET_COUNT = 4
_NORMALIZATION_EXCHANGE_COUNT = 500

type _ExchangeRow = tuple[int, int, int, int]  # shard index, first turn id, response id, tokens


class StoredCorpus:
    def __init__(self, directory: Path) -> None:
        self.directory, self.manifest = directory, CorpusManifest.load_manifest(directory)
        counts: SignCounts = Counter()
        for file in self.manifest.list_shard_files("train"):
            with Shard.open_file(directory / file) as shard:
                counts.update(shard.read_sign_counts())
        frequent_signs = {
            (gloss, source)
            for (gloss, source), count in counts.items()
            if source == "lexicon" or count >= _MIN_GLOSS_COUNT
        }
        # Fingerspelled words are recognized letter by letter, so rare ones are included too.
        signs = frequent_signs | {(gloss, source) for gloss, source in counts if source != "number"}
        spans = (SignSpan(gloss, 0, 1, source) for gloss, source in signs)
        units = {unit for span in spans for unit, _ in split_recognition_units(span)}
        self.glosses = ["", RARE_GLOSS, *sorted({gloss for gloss, _ in frequent_signs})]
        self.recognition_labels = ["", *sorted(units)]

    @property
    def sha256(self) -> str:
        """Hash of the manifest, independent of the corpus's path and source filenames."""
        manifest_json = self.manifest.model_dump_json(exclude={"sources": {"__all__": {"name"}}})
        return hashlib.sha256(manifest_json.encode()).hexdigest()


class ExchangeDataset:
    """The responses in `split` that fit `window`, each with its context turns."""

    def __init__(
        self,
        corpus: StoredCorpus,
        split: Split,
        window: ContextWindow,
        augment_prompts: bool = False,
    ) -> None:
        self._paths = [corpus.directory / file for file in corpus.manifest.list_shard_files(split)]
        self._augment_prompts = augment_prompts
        gloss_ids = {gloss: index for index, gloss in enumerate(corpus.glosses)}
        self._gloss_ids = defaultdict(lambda: gloss_ids[RARE_GLOSS], gloss_ids)
        self._recognition_ids = {name: i for i, name in enumerate(corpus.recognition_labels)}
        rows: list[_ExchangeRow | None] = []
        for shard_index, path in enumerate(self._paths):
            with Shard.open_file(path) as shard:
                rows += _iterate_exchanges(shard_index, shard.list_turns(), window)
        self._exchanges = np.array([row for row in rows if row], np.int32)
        self.oversized_count = len(rows) - len(self)
        if not len(self):
            raise SignavoxError(
                "invalid_corpus",
                f"The {split} split of {corpus.directory} has no response that fits {window}. "
                "The validation split is 10% of the dialogues, so a corpus needs a few dozen.",
            )

    def __len__(self) -> int:
        return len(self._exchanges)

    def sample_conversations(
        self, exchange_count: int, rng: np.random.Generator
    ) -> list[LabeledConversation]:
        """Sample `exchange_count` exchanges of similar length, uniformly over responses."""
        rows = self._exchanges[rng.integers(len(self), size=exchange_count * _BUCKET_COUNT)]
        buckets = np.split(rows[np.argsort(rows[:, -1], kind="stable")], _BUCKET_COUNT)
        bucket = buckets[rng.integers(_BUCKET_COUNT)]
        return [self._load_conversation(row, rng) for row in bucket.tolist()]

    def collect_normalization_frames(self) -> Frames:
        """Return a fixed sample of response frames, for the input normalization statistics."""
        indices = np.random.default_rng(0).permutation(len(self))[:_NORMALIZATION_EXCHANGE_COUNT]
        clips = []
        for shard_index, _, turn_id, _ in self._exchanges[indices].tolist():
            with Shard.open_file(self._paths[shard_index]) as shard:
                clips.append(shard.read_signed_turns(turn_id, turn_id)[0].to_composition().clip)
        if self._augment_prompts:  # augmentation mirrors some prompts
            clips += [clip.mirror_sides() for clip in clips]
        return np.concatenate([clip.frames for clip in clips])

    def _load_conversation(
        self, row: _ExchangeRow, rng: np.random.Generator
    ) -> LabeledConversation:
        shard_index, first_id, response_id, _ = row
        with Shard.open_file(self._paths[shard_index]) as shard:
            signed_turns = shard.read_signed_turns(first_id, response_id)
            compositions = [turn.to_composition() for turn in signed_turns]
        turns: LabeledConversation = []
        for turn_id, composition in enumerate(compositions, first_id):
            if (response_id - turn_id) % 2:
                turns.append(self._build_prompt(composition.clip, rng))
            elif turns:
                turns.append(label_response(composition, self._gloss_ids))
            else:
                # This response's prompt is outside the window, so it is context only.
                turns.append(composition.to_turn())
        return turns

    def _build_prompt(self, clip: Clip, rng: np.random.Generator) -> LabeledPrompt:
        if self._augment_prompts:
            return label_prompt(clip, augment_clip(clip, rng), self._recognition_ids)
        identity = AugmentedClip(clip.frames, np.arange(len(clip.frames), dtype=np.float64))
        return label_prompt(clip, identity, self._recognition_ids)


def _iterate_exchanges(
    shard_index: int, turns: list[TurnMetadata], window: ContextWindow
) -> Iterator[_ExchangeRow | None]:
    """Yield None for a response that exceeds `window`. Context never spans a skipped turn."""
    history: list[TurnMetadata] = []
    for turn in turns:
        previous_key = turn.dialogue_id, turn.turn_index - 1
        if history and (history[-1].dialogue_id, history[-1].turn_index) != previous_key:
            history = []
        if history and turn.role == Role.ASSISTANT:
            token_totals = np.cumsum([*map(_count_tokens, history[::-1][: window.context_turns])])
            context_turn_count = int((token_totals <= window.context_slots).sum())
            if context_turn_count and count_blocks(turn.frame_count) <= window.reply_slots:
                token_count = int(token_totals[context_turn_count - 1]) + _count_tokens(turn)
                yield shard_index, turn.id - context_turn_count, turn.id, token_count
            else:
                yield None
        history.append(turn)


def _count_tokens(turn: TurnMetadata) -> int:
    """Count role, block and boundary tokens. User turns have no sentence boundaries."""
    boundary_count = turn.sentence_count if turn.role == Role.ASSISTANT else 1
    return 1 + count_blocks(turn.frame_count) + boundary_count
