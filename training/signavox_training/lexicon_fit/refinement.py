"""Analysis by synthesis: refit a written sign's parameters, and keep what lowers the cost."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from signavox.lexicon.sign import WrittenSign
from signavox_training.lexicon_fit.candidate import Candidate
from signavox_training.lexicon_fit.hand_fit import fit_hands
from signavox_training.lexicon_fit.path_fit import fit_path
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.rhythm_fit import fit_timing, list_repetition_changes
from signavox_training.lexicon_fit.tracks import HandTrack

# A movement may shrink only to this fraction of its size, or of the signers' if that is less.
_MIN_EXTENT_FRACTION = 0.85
# Isolated recordings are oversized, so a step may enlarge a movement only by this, in meters.
_MAX_EXTENT_GROWTH = 0.08
_MIN_STEP_GAIN, _MIN_REPETITION_GAIN, _VIOLATION_PENALTY = 0.008, 0.03, 0.25


@dataclass(frozen=True)
class SignRefiner:
    """`is_new` lets contacts and handshapes change freely. `coded_shapes` are from ASL-LEX."""

    priors: LexiconPriors
    tracks: Sequence[HandTrack]
    is_new: bool
    coded_shapes: Collection[str] = ()

    def evaluate_sign(self, written: WrittenSign) -> Candidate:
        return Candidate.from_written(written, self.priors.handshapes, self.tracks)

    def refine_hands(self, candidate: Candidate) -> Candidate:
        """Refit handshapes and orientations, then the path that they displace."""
        written = fit_hands(candidate, self.priors, self.coded_shapes, self.is_new)
        rotated = self._apply_change(candidate, written)
        moved = self._apply_change(rotated, fit_path(rotated, self.priors, self.is_new))
        if self.is_new:
            # A new sign does not keep the handshape of the example that it started from.
            return select_better(rotated, moved)
        best = select_better(select_better(candidate, rotated), moved)
        return self.refine_path(best) if best is candidate is not rotated else best

    def refine_path(self, candidate: Candidate) -> Candidate:
        moved = self._apply_change(candidate, fit_path(candidate, self.priors, self.is_new))
        return select_better(candidate, moved)

    def refine_repetitions(self, candidate: Candidate) -> Candidate:
        best = candidate
        for written in list_repetition_changes(candidate):
            changed = self.evaluate_sign(written)
            if is_majority_better(candidate, changed):
                best = select_better(best, changed, _MIN_REPETITION_GAIN)
        return best

    def refine_timing(self, candidate: Candidate) -> Candidate:
        """The cost ignores tempo, so a change needs no gain."""
        return select_better(candidate, self._apply_change(candidate, fit_timing(candidate)), -0.02)

    def _apply_change(self, candidate: Candidate, written: WrittenSign) -> Candidate:
        return candidate if written == candidate.written else self.evaluate_sign(written)


def compute_penalized_cost(candidate: Candidate) -> float:
    return candidate.cost + _VIOLATION_PENALTY * bool(candidate.violations)


def select_better(
    current: Candidate, other: Candidate, min_gain: float = _MIN_STEP_GAIN
) -> Candidate:
    """Return `other` if it gains `min_gain`, and loses nothing that the cost overlooks."""
    gain = compute_penalized_cost(current) - other.cost
    if other is current or gain <= min_gain or _is_degraded(current, other):
        return current
    return (
        other
        if compute_penalized_cost(current) - compute_penalized_cost(other) > min_gain
        else current
    )


def _is_degraded(before: Candidate, after: Candidate) -> bool:
    """Return whether `after` loses a contact, the size of its movement, or its plausibility."""
    return (
        (bool(before.hands_touch.any()) and not after.hands_touch.any())
        or (before.touches_body and not after.touches_body)
        or after.extent > before.extent + _MAX_EXTENT_GROWTH
        or after.extent < _MIN_EXTENT_FRACTION * min(before.extent, before.recorded_extent)
        or (bool(after.violations) and not before.violations)
    )


def is_majority_better(before: Candidate, after: Candidate) -> bool:
    """Return whether `after` is nearer to at least two thirds of the signers."""
    return bool((after.alignment.costs < before.alignment.costs).mean() > 0.66)
