"""Pairing of each entry with the label whose recordings show its form."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched

import torch
from torch import Tensor

from signavox.errors import SignavoxError
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sign import LexiconEntry
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.proposals import find_exclusion
from signavox_training.lexicon_fit.raised_hands import prepare_clip
from signavox_training.lexicon_fit.synthesized_sign import SynthesizedSign
from signavox_training.lexicon_fit.targets import group_recordings
from signavox_training.lexicon_fit.tuning.classifier import SignClassifier, train_classifier
from signavox_training.lexicon_fit.tuning.consensus import MAX_MATCH_COST, compute_consensus
from signavox_training.lexicon_fit.tuning.linearization import MAX_POSE_COUNT, LinearizedSigns
from signavox_training.lexicon_fit.tuning.tuner import SignTuner, TuningResult, TuningTarget
from signavox_training.tasks.recognition.recorded_clips import Recording, read_keypoints

_SIGNS_PER_BATCH = 64


@dataclass(frozen=True)
class LabelRecordings:
    """The usable recordings of one label, which is one class of the classifier."""

    gloss: str  # the citation form of the entry that the label resolves to
    is_own_label: bool  # False if the label is another English word of that entry
    clips: Tensor  # [N, T, 2, 21, 3]
    signers: list[str]


def read_labels(recordings: Sequence[Recording], lexicon: Lexicon) -> list[LabelRecordings]:
    """Each row without a `signer` counts as a different person."""
    groups: dict[tuple[str, str], list[tuple[Tensor, str]]] = defaultdict(list)
    for gloss, target in group_recordings(recordings, lexicon).items():
        for path, row in target.recordings:
            if (clip := prepare_clip(read_keypoints((path, row)))) is not None:
                groups[get_citation_form(gloss), row.gloss].append((clip, row.signer or str(path)))
    if len(groups) < 2:
        message = f"Tuning needs at least 2 labels with tracked hands, and found {len(groups)}."
        raise SignavoxError("invalid_index", message)
    return [
        LabelRecordings(
            gloss,
            gloss == get_citation_form(label.upper().replace(" ", "-")),
            torch.stack([clip for clip, _ in group]),
            [signer for _, signer in group],
        )
        for (gloss, label), group in groups.items()
    ]


def train_on_labels(labels: Sequence[LabelRecordings], step_count: int) -> SignClassifier:
    class_ids = [index for index, label in enumerate(labels) for _ in label.signers]
    return train_classifier(torch.cat([label.clips for label in labels]), class_ids, step_count)


def tune_entries(
    lexicon: Lexicon,
    glosses: Collection[str],
    labels: Sequence[LabelRecordings],
    classifier: SignClassifier,
    min_signers: int,
) -> Iterator[tuple[LexiconEntry, TuningResult]]:
    """Yield a result for each of `glosses`. Each must have a label."""
    priors = LexiconPriors(lexicon)
    for batch in batched(glosses, _SIGNS_PER_BATCH, strict=False):
        entries, targets = [], []
        for entry in map(lexicon.entries.__getitem__, batch):
            target = find_exclusion(entry) or _find_target(
                entry, lexicon, labels, priors, min_signers
            )
            if isinstance(target, str):
                yield entry, TuningResult(None, target)
            else:
                entries.append(entry)
                targets.append(target)
        if targets:
            yield from zip(
                entries, SignTuner(classifier, priors, targets).tune_signs(), strict=True
            )


def _find_target(
    entry: LexiconEntry,
    lexicon: Lexicon,
    labels: Sequence[LabelRecordings],
    priors: LexiconPriors,
    min_signers: int,
) -> TuningTarget | str:
    """Return the reason instead, if too few signers of any label use the form of `entry`."""
    sign = SynthesizedSign.from_motion(entry.written, lexicon.get_sign(entry.gloss))
    if len(sign.pose_weights) > MAX_POSE_COUNT:
        return f"it has more than {MAX_POSE_COUNT} distinct poses"
    hands, gloss = LinearizedSigns.from_signs([sign], priors).get_hands()[0], entry.gloss
    matches, citation_form = [], get_citation_form(gloss)
    for class_id, label in enumerate(labels):
        if label.gloss == citation_form:
            costs = compute_consensus(hands, label.clips).costs
            signers = {s for s, c in zip(label.signers, costs, strict=True) if c < MAX_MATCH_COST}
            is_sufficient = len(signers) >= min_signers
            matches.append((is_sufficient, label.is_own_label, len(signers), class_id))
    is_sufficient, _, signer_count, class_id = max(matches)
    if not is_sufficient:
        return f"too few signers use this form: {signer_count}"
    return TuningTarget(sign, class_id, labels[class_id].clips)
