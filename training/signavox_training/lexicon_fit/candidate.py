"""A written sign with its motion and its alignment to the recordings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from signavox.lexicon.sign import Handshape, Sign, WrittenSign
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.alignment import Alignment, align_tracks
from signavox_training.lexicon_fit.synthesized_sign import SynthesizedSign, synthesize_as_text
from signavox_training.lexicon_fit.tracks import (
    HandTrack,
    build_written_track,
    compute_extents,
)


@dataclass(frozen=True, eq=False)
class Candidate(SynthesizedSign):
    alignment: Alignment

    @classmethod
    def from_sign(cls, written: WrittenSign, sign: Sign, tracks: Sequence[HandTrack]) -> Candidate:
        track, landmarks = build_written_track(sign.frames, Side.LEFT in written.keys[0].poses)
        return cls(written, sign, track, landmarks, align_tracks(tracks, track))

    @classmethod
    def from_written(
        cls, written: WrittenSign, handshapes: Mapping[str, Handshape], tracks: Sequence[HandTrack]
    ) -> Candidate:
        return cls.from_sign(*synthesize_as_text(written, handshapes), tracks)

    @property
    def cost(self) -> float:
        return float(self.alignment.costs.mean())

    @property
    def recorded_extent(self) -> float:
        """The signers' median `extent`. That of their consensus is smaller."""
        centers, outlines = self.alignment.centers[:, :, 1], self.alignment.outlines[:, :, 1]
        return float(np.median(compute_extents(centers, outlines)))

    @cached_property
    def consensus(self) -> HandTrack:
        return self.alignment.compute_consensus()
