"""Grouping of one label's recordings into variants: sets of signers who sign it alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from signavox_training.lexicon_fit.alignment import align_tracks
from signavox_training.lexicon_fit.tracks import HandTrack

_MAX_VARIANT_COST = 1.12
_MAX_RECORDINGS = 12


@dataclass(frozen=True)
class SignerTrack:
    signer: str
    track: HandTrack


def find_variants(recordings: Sequence[SignerTrack]) -> list[list[HandTrack]]:
    """Return one track per signer for each variant, the medoid first, by descending signers."""
    recordings = _limit_recordings(recordings)
    count, tracks = len(recordings), [recording.track for recording in recordings]
    # The dominant hand of a two-handed clip is uncertain, so it is also compared mirrored.
    mirrored = [track.to_mirrored() if track.is_two_handed else track for track in tracks]
    candidates = tracks + mirrored if mirrored != tracks else tracks
    costs = np.array([align_tracks(candidates, track.stroke).costs for track in tracks])
    costs = costs.reshape(count, -1, count)
    is_mirrored, costs = costs.argmin(axis=1), costs.min(axis=1)
    symmetric_costs = (costs + costs.T) / 2
    remaining, variants = set(range(count)), []

    def list_members(medoid: int) -> list[int]:
        members: dict[str, int] = {recordings[medoid].signer: medoid}
        for index in sorted(remaining, key=lambda index: symmetric_costs[medoid, index]):
            if symmetric_costs[medoid, index] < _MAX_VARIANT_COST:
                members.setdefault(recordings[index].signer, index)
        return list(members.values())

    def score_members(members: list[int]) -> float:
        return float((_MAX_VARIANT_COST + 0.25 - costs[members[0], members[1:]]).sum())

    while remaining:
        members = max(map(list_members, sorted(remaining)), key=score_members)
        flips = is_mirrored[members[0], members].astype(bool)
        if flips.mean() > 0.5:
            flips = ~flips
        variants.append(
            [(mirrored if f else tracks)[i] for i, f in zip(members, flips, strict=True)]
        )
        remaining -= {*members, *np.flatnonzero(symmetric_costs[members[0]] < _MAX_VARIANT_COST)}
    return sorted(variants, key=len, reverse=True)


def _limit_recordings(recordings: Sequence[SignerTrack]) -> list[SignerTrack]:
    """Keep the best-tracked recordings, and each signer's first before anyone's second."""
    by_quality = sorted(recordings, key=lambda item: -item.track.stroke.confidence.mean())
    signers = [recording.signer for recording in by_quality]
    order = sorted(range(len(signers)), key=lambda index: signers[:index].count(signers[index]))
    return [by_quality[index] for index in order[:_MAX_RECORDINGS]]
