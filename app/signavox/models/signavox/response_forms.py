"""The sign that the planned model shows for each gloss of its vocabulary."""

import numpy as np

from signavox.lexicon.gaze import find_locus_azimuth
from signavox.lexicon.glosses import split_loci
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.recorded import RecordedSign
from signavox.lexicon.resolution import is_known_gloss, resolve_gloss
from signavox.lexicon.sign import Sign
from signavox.limits import Limits
from signavox.models.bundle import PROTOTYPES_FILE, Bundle
from signavox.motion.frame import Frames


class ResponseForms:
    """Resolves glosses as composing does, so a rejected sign is fingerspelled.

    The bundle's stored prototype is used only for a sign that `lexicon` does not mention, which a
    bundle trained with another lexicon can have.
    """

    def __init__(self, bundle: Bundle, lexicon: Lexicon) -> None:
        self._lexicon, self._limits = lexicon, Limits()
        self._prototypes: dict[tuple[str, bool], Frames] = {}
        glosses, path = bundle.manifest.signavox.glosses[1:], bundle.verify_file(PROTOTYPES_FILE)
        if unknown_glosses := {gloss for gloss in glosses if not self._is_mentioned(gloss)}:
            with np.load(path) as arrays:
                strokes = np.split(arrays["frames"], np.cumsum(arrays["lengths"])[:-1])
            keys = ((gloss, mirrored) for gloss in glosses for mirrored in (False, True))
            for key, stroke in zip(keys, strokes, strict=True):
                if key[0] in unknown_glosses:
                    self._prototypes[key] = stroke.astype(np.float32)

    def get_sign(self, gloss: str, mirrored: bool) -> Sign:
        """With `mirrored`, return the form that is correct after mirroring."""
        if (frames := self._prototypes.get((gloss, mirrored))) is not None:
            return RecordedSign(gloss, frames, "lexicon", locus_azimuth=find_locus_azimuth(gloss))
        return resolve_gloss(gloss, self._lexicon, self._limits, mirrored)[0]

    def _is_mentioned(self, gloss: str) -> bool:
        is_rejected = split_loci(gloss)[0] in self._lexicon.notation.rejected
        return is_rejected or is_known_gloss(gloss, self._lexicon)
