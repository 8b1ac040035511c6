"""Accuracy of the importer's dominant-hand classification, with and without a `signer` column.

python benchmarks/dominant_hand.py WLASL_INDEX.csv

A signer's true hand is that of at least 90% of their one-handed signs. Each trial makes a random
15% of the signers left-handed, by mirroring. Signers with an even ID, used for tuning, are omitted.
"""

import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from signavox.errors import SignavoxError
from signavox_training.data.recordings.extraction import (
    ExtractionConfig,
    FileOptions,
    StrokeAnalysis,
    extract_stroke,
)
from signavox_training.data.recordings.hand_motion import CERTAIN_LOG_ODDS
from signavox_training.data.recordings.handedness import (
    HandEvidence,
    classify_clips,
    classify_left_handed,
)
from signavox_training.data.recordings.index import parse_row, read_index

CLIP_COUNT, TRIAL_COUNT, LEFT_FRACTION, MIN_AGREEMENT = 1200, 100, 0.15, 0.9

type ClipPair = list[StrokeAnalysis]  # a clip and its mirror image, right-handed first


def analyze_signers(index_path: Path, rng: np.random.Generator) -> dict[str, list[ClipPair]]:
    rows = [row for row in map(parse_row, read_index(index_path)) if int(row.signer or 0) % 2]
    configs = [ExtractionConfig(FileOptions(mirrored=mirrored)) for mirrored in (False, True)]
    signers = defaultdict(list)
    for index in rng.permutation(len(rows))[:CLIP_COUNT]:
        row = rows[index]
        with suppress(SignavoxError):
            pair = [extract_stroke(index_path.parent / row.file, row, "", c)[1] for c in configs]
            signers[str(row.signer)].append(pair)
    labeled = {}
    for signer, pairs in signers.items():
        log_odds = [pair[0].left_log_odds for pair in pairs]
        left, right = log_odds.count(CERTAIN_LOG_ODDS), log_odds.count(-CERTAIN_LOG_ODDS)
        if max(left, right) >= max(MIN_AGREEMENT * (left + right), 2):
            labeled[signer] = [pair[::-1] if left > right else pair for pair in pairs]
    return labeled


def main(index_path: Path) -> None:
    rng = np.random.default_rng(0)
    signers = analyze_signers(index_path, rng)
    print(f"{sum(map(len, signers.values()))} clips by {len(signers)} signers")
    expected: list[bool] = []
    predicted: dict[str, list[bool]] = defaultdict(list)
    for _ in range(TRIAL_COUNT):
        clips = []
        for signer, pairs in signers.items():
            is_left = bool(rng.random() < LEFT_FRACTION)
            expected += [is_left] * len(pairs)
            analyses = [pair[is_left] for pair in pairs]
            clips += [HandEvidence(a.left_log_odds, signer, a.appearance) for a in analyses]
        predicted["with signer"] += classify_clips(clips)
        predicted["without signer"] += classify_clips([clip._replace(signer="") for clip in clips])
        predicted["as one signer"] += classify_left_handed([clip.left_log_odds for clip in clips])
    mask = np.array(expected)
    for name, flags in predicted.items():
        right, left = (np.mean((mask == flags)[rows]) for rows in (~mask, mask))
        print(f"{name}: right-handed {right:.1%}, left-handed {left:.1%}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
