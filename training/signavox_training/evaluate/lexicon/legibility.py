"""Accuracy of the judge on written signs, against that on single clips of real signers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from signavox.errors import SignavoxError
from signavox.lexicon.lexicon import Lexicon
from signavox.models.recognizer.keypoints import project_keypoints
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.rest import rest_frame
from signavox.motion.rotations import FloatArray
from signavox_training.evaluate.lexicon.judge import SignJudge, train_judge
from signavox_training.lexicon_fit.raised_hands import prepare_clip
from signavox_training.tasks.recognition.recorded_clips import (
    LabelResolver,
    Recording,
    read_keypoints,
)

_TRANSITION_FRAMES, _TOP_K, _BOOTSTRAP_SAMPLES = 4, 10, 1000


@dataclass(frozen=True)
class LegibilityBenchmark:
    """The judge's classes are the labels of its recordings, so they do not depend on a lexicon."""

    judge: SignJudge
    class_ids: dict[str, int]
    # By label: the mean top-1 and top-10 accuracy over its real clips.
    real_scores: dict[str, FloatArray]

    @classmethod
    def from_recordings(
        cls,
        judge_recordings: Sequence[Recording],
        real_recordings: Sequence[Recording],
        step_count: int,
        seed: int,
    ) -> LegibilityBenchmark:
        judge_signers, real_signers = (
            {row.signer for _, row in group} for group in (judge_recordings, real_recordings)
        )
        if None in judge_signers | real_signers:
            raise SignavoxError("invalid_index", "Every row of the indexes needs a signer.")
        if shared := ", ".join(sorted(map(str, judge_signers & real_signers))):
            raise SignavoxError("invalid_index", f"--judge and --real share the signers {shared}.")
        training = list(_read_clips(judge_recordings))
        class_ids = {label: i for i, label in enumerate(sorted({label for label, _ in training}))}
        real = list(_read_clips([item for item in real_recordings if item[1].gloss in class_ids]))
        if not real:
            raise SignavoxError(
                "invalid_index", "--judge and --real share no label with tracked hands."
            )
        judge = train_judge(
            [clip for _, clip in training],
            [class_ids[label] for label, _ in training],
            step_count,
            seed,
        )
        labels = np.array([label for label, _ in real])
        scores = _score_clips(judge, class_ids, real)
        return cls(
            judge,
            class_ids,
            {label: scores[labels == label].mean(axis=0) for label in sorted(set(labels.tolist()))},
        )

    def list_labels(self, lexicon: Lexicon) -> list[str]:
        """Return the labels that have real clips and an entry in `lexicon`."""
        resolver = LabelResolver(lexicon)
        return [
            label for label in self.real_scores if resolver.list_candidates(label)[0] in lexicon
        ]

    def measure_lexicon(self, lexicon: Lexicon, labels: Sequence[str]) -> dict[str, object]:
        """Every label has equal weight. The interval is a 95% bootstrap over labels."""
        if not labels:
            raise SignavoxError("invalid_index", "No label of the indexes has a lexicon entry.")
        resolver, clips, rest = LabelResolver(lexicon), [], rest_frame()[None]
        for label in labels:
            # Like a recording, the sign starts and ends at rest.
            parts = [rest, lexicon.get_sign(resolver.list_candidates(label)[0]).frames, rest]
            frames = concatenate_with_transitions(parts, [_TRANSITION_FRAMES] * 2)[0]
            clips.append((label, prepare_clip(project_keypoints(frames))))
        written = np.zeros((len(labels), 2))
        if visible := [(label, clip) for label, clip in clips if clip is not None]:
            written[[clip is not None for _, clip in clips]] = _score_clips(
                self.judge, self.class_ids, visible
            )
        real = np.array([self.real_scores[label] for label in labels])
        samples = np.random.default_rng(0).integers(
            len(labels), size=(_BOOTSTRAP_SAMPLES, len(labels))
        )
        ratios = written[samples, 0].mean(axis=1) / real[samples, 0].mean(axis=1).clip(1e-6)
        return {
            "labels": len(labels),
            "written_top_1": round(written[:, 0].mean(), 3),
            "real_top_1": round(real[:, 0].mean(), 3),
            "ratio": round(written[:, 0].mean() / max(float(real[:, 0].mean()), 1e-6), 2),
            "ratio_interval": np.percentile(ratios, [2.5, 97.5]).round(2).tolist(),
            "written_top_10": round(written[:, 1].mean(), 3),
            "real_top_10": round(real[:, 1].mean(), 3),
        }


def _read_clips(recordings: Sequence[Recording]) -> Iterator[tuple[str, Tensor]]:
    for recording in recordings:
        if (clip := prepare_clip(read_keypoints(recording))) is not None:
            yield recording[1].gloss, clip


def _score_clips(
    judge: SignJudge, class_ids: dict[str, int], clips: Sequence[tuple[str, Tensor]]
) -> FloatArray:
    """Return whether each clip's label is first, and among the first `_TOP_K`: [N, 2]."""
    ranks = judge.rank_classes(
        [clip for _, clip in clips], [class_ids[label] for label, _ in clips]
    )
    return np.asarray(ranks.numpy()[:, None] < (1, _TOP_K), float)
