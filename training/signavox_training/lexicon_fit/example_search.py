"""Starting points for a new sign: the entries nearest to it, which supply depth and contacts."""

import numpy as np

from signavox.lexicon.sign import WrittenSign
from signavox.motion.dtw import compute_template_costs
from signavox.motion.rotations import FloatArray
from signavox.motion.skeleton import Side
from signavox_training.lexicon_fit.alignment import align_tracks
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.tracks import HandTrack

_TEMPLATE_FRAMES, _SHORTLIST_LENGTH = 6, 30


class ExampleSearch:
    def __init__(self, priors: LexiconPriors) -> None:
        self._examples = priors.examples
        templates = [
            _stack_hands(track)[
                np.linspace(0, len(track) - 1, _TEMPLATE_FRAMES).round().astype(int)
            ]
            for _, track in self._examples
        ]
        self._templates = np.stack(templates, axis=1)

    def find_nearest(self, consensus: HandTrack) -> list[tuple[float, WrittenSign]]:
        """Return a shortlist of entries, each with its alignment cost."""
        costs = compute_template_costs(self._templates, _stack_hands(consensus))
        shortlist = (self._examples[index] for index in costs.argsort()[:_SHORTLIST_LENGTH])
        return [
            (float(align_tracks([consensus], track).costs[0]), sign) for sign, track in shortlist
        ]


def _stack_hands(track: HandTrack) -> FloatArray:
    features = track.features * track.activity[..., None].astype(np.float32)
    return np.concatenate([0.7 * features[:, Side.LEFT], features[:, Side.RIGHT]], axis=-1)
