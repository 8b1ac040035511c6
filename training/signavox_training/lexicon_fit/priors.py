"""What a lexicon's entries say about new ones: usual handshapes, contacts and whole signs."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.locations import CONTRALATERAL_PREFIX, SPACE_LOCATIONS
from signavox.lexicon.notation import is_letter
from signavox.lexicon.recorded import RecordedEntry
from signavox.lexicon.sign import HandPose, LexiconEntry, WrittenSign
from signavox.lexicon.synthesis import compute_handshape_angles
from signavox.motion.hand_model import HandModel
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.tracks import HandTrack, build_written_track, compute_outlines


def is_in_space(pose: HandPose) -> bool:
    return pose.place.removeprefix(CONTRALATERAL_PREFIX) in SPACE_LOCATIONS


class LexiconPriors:
    def __init__(self, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self.handshapes = lexicon.notation.handshapes
        self.hand_models = {
            name: HandModel.from_angles(compute_handshape_angles(shape)[None])
            for name, shape in self.handshapes.items()
        }
        # [handshape, 21, 3], in the order of `handshapes`.
        self.outlines: FloatArray = compute_outlines(
            np.concatenate([model.landmarks for model in self.hand_models.values()])
        )
        self.shape_counts: Counter[str] = Counter()
        # Each counts the entries with a (handshape, point) or a (point, location) in contact.
        self.point_counts: Counter[tuple[str, str]] = Counter()
        self.contact_counts: Counter[tuple[str, str]] = Counter()
        for entry in self._list_entries():
            poses = [pose for key in entry.written.keys for pose in key.poses.values()]
            contacts = [pose for pose in poses if not is_in_space(pose)]
            self.shape_counts.update({pose.shape for pose in poses})
            self.point_counts.update({(pose.shape, pose.point) for pose in contacts})
            self.contact_counts.update({(pose.point, pose.place) for pose in contacts})

    def _list_entries(self) -> Iterator[LexiconEntry]:
        for gloss, entry in self._lexicon.entries.items():
            if not isinstance(entry, RecordedEntry) and not is_letter(gloss):
                yield entry

    @cached_property
    def examples(self) -> list[tuple[WrittenSign, HandTrack]]:
        """Each entry's hands, without its face, head movement or agreement, and its track."""
        examples = []
        for entry in self._list_entries():
            written = WrittenSign(entry.written.keys, entry.written.mirrored)
            frames = self._lexicon.get_sign(entry.gloss).frames
            track = build_written_track(frames, Side.LEFT in written.keys[0].poses)[0]
            examples.append((written, track))
        return examples
