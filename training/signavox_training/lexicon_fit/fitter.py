"""The decision for one sign: to correct its entry, to write a new one, or to propose nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.sign import LexiconEntry, WrittenSign
from signavox_training.lexicon_check.asl_lex import AslLexCoding
from signavox_training.lexicon_fit.alignment import align_tracks
from signavox_training.lexicon_fit.candidate import Candidate
from signavox_training.lexicon_fit.codings import (
    find_contradictions,
    list_coded_shapes,
    select_coding,
)
from signavox_training.lexicon_fit.example_search import ExampleSearch
from signavox_training.lexicon_fit.hand_fit import measure_shape_error
from signavox_training.lexicon_fit.priors import LexiconPriors
from signavox_training.lexicon_fit.refinement import (
    SignRefiner,
    compute_penalized_cost,
    is_majority_better,
)
from signavox_training.lexicon_fit.tracks import HandTrack, compute_skip_costs
from signavox_training.lexicon_fit.transcription import KEY_POSE_PENALTY, Transcriber
from signavox_training.lexicon_fit.variants import SignerTrack, find_variants

type Verdict = Literal["corrected", "new", "unchanged", "disputed", "rejected"]

# Alignment costs: of a new sign, a corrected one, and an entry that can be the recorded variant.
_MAX_COST, _MAX_CORRECTED_COST, _MAX_SAME_SIGN_COST = 0.98, 1.05, 1.35
_MIN_CORRECTION_GAIN, _MAX_SHAPE_ERROR = 0.05, 0.5
_CONTRADICTION_PENALTY, _SIGNER_BONUS, _EXAMPLE_COUNT = 0.08, 0.02, 3
# A variant needs this fraction of the signers.
_MIN_SIGNER_FRACTION = 1 / 3


@dataclass(frozen=True)
class Proposal:
    verdict: Verdict
    detail: str
    tracks: Sequence[HandTrack] = ()
    candidate: Candidate | None = None

    @property
    def is_accepted(self) -> bool:
        return self.verdict in ("corrected", "new")


class SignFitter:
    """A fit needs `min_signers` who agree. A coding that confirms a new sign counts as one."""

    def __init__(self, lexicon: Lexicon, min_signers: int) -> None:
        self._lexicon, self._min_signers = lexicon, min_signers
        self._priors = LexiconPriors(lexicon)

    @cached_property
    def _example_search(self) -> ExampleSearch:
        return ExampleSearch(self._priors)

    def correct_entry(
        self,
        entry: LexiconEntry,
        recordings: Sequence[SignerTrack],
        codings: Sequence[AslLexCoding],
    ) -> Proposal:
        variants = find_variants(recordings)
        required = max(self._min_signers, (len(variants[0]) + 1) // 2)
        if len(variants[0]) < required:
            support = _format_support(variants[0], recordings)
            return Proposal("unchanged", f"too few agree: {support}")
        tracks, original = self._select_variant(entry, [v for v in variants if len(v) >= required])
        detail = f"{_format_support(tracks, recordings)}, cost {original.cost:.2f}"
        has_same_hands = original.track.is_two_handed == original.consensus.is_two_handed
        if original.cost > _MAX_SAME_SIGN_COST or not has_same_hands:
            return Proposal("disputed", f"{detail}: they use another form", tracks, original)
        confirming = [coding for coding in codings if coding.confirms_handshape(entry.written)]
        coding = select_coding(codings, tracks, self._priors) or next(iter(confirming), None)
        refiner = SignRefiner(self._priors, tracks, False, list_coded_shapes(coding))
        fitted = _correct_repetitions(refiner, refiner.refine_hands(original), coding)
        detail += f" to {fitted.cost:.2f}"
        shape_error = measure_shape_error(fitted, self._priors)
        if fitted.cost > _MAX_CORRECTED_COST or shape_error > _MAX_SHAPE_ERROR:
            return Proposal("disputed", detail, tracks, fitted)
        has_gain = original.cost - fitted.cost > _MIN_CORRECTION_GAIN
        if not has_gain or not is_majority_better(original, fitted) or fitted.violations:
            return Proposal("unchanged", detail, tracks, original)
        return Proposal("corrected", detail, tracks, refiner.refine_timing(fitted))

    def _select_variant(
        self, entry: LexiconEntry, variants: list[list[HandTrack]]
    ) -> tuple[list[HandTrack], Candidate]:
        """Return the variant nearest to `entry`, which may be mirrored, favoring larger ones."""
        if not entry.written.mirrored:
            two_handed = [tracks for tracks in variants if tracks[0].is_two_handed]
            variants = variants + [[t.to_mirrored() for t in tracks] for tracks in two_handed]
        sign = self._lexicon.get_sign(entry.gloss)
        pairs = [(tracks, Candidate.from_sign(entry.written, sign, tracks)) for tracks in variants]
        return min(pairs, key=lambda pair: pair[1].cost - _SIGNER_BONUS * len(pair[0]))

    def write_entry(
        self, recordings: Sequence[SignerTrack], codings: Sequence[AslLexCoding]
    ) -> Proposal:
        variants = find_variants(recordings)
        tracks = variants[0]
        support = _format_support(tracks, recordings)
        coding = select_coding(codings, tracks, self._priors)
        is_common = len(tracks) >= _MIN_SIGNER_FRACTION * _count_signers(recordings)
        if len(tracks) + bool(coding) < self._min_signers or not is_common:
            return Proposal("rejected", f"too few agree: {support}")
        refiner = SignRefiner(self._priors, tracks, True, list_coded_shapes(coding))

        def compute_score(candidate: Candidate) -> float:
            prior_cost = _compute_prior_cost(candidate.written, coding)
            return compute_penalized_cost(candidate) + prior_cost

        transcribed, examples = self._list_starting_points(tracks, coding)
        candidates = [refiner.refine_path(refiner.evaluate_sign(transcribed))]
        candidates += [refiner.refine_hands(refiner.evaluate_sign(example)) for example in examples]
        best = min(candidates, key=compute_score)
        for refine in (refiner.refine_repetitions, refiner.refine_hands, refiner.refine_path):
            best = min(best, refine(best), key=compute_score)
        detail = f"{support}{' and ASL-LEX' * bool(coding)}, cost {best.cost:.2f}"
        if problems := _list_problems(best, coding):
            return Proposal("rejected", "; ".join([detail, *problems]), tracks, best)
        return Proposal("new", detail, tracks, refiner.refine_timing(best))

    def _list_starting_points(
        self, tracks: Sequence[HandTrack], coding: AslLexCoding | None
    ) -> tuple[WrittenSign, list[WrittenSign]]:
        """Return a transcription of the consensus, and the lexicon's nearest signs."""
        alignment = align_tracks(tracks, tracks[0].stroke)
        consensus = alignment.compute_consensus()
        consensus = replace(
            consensus, skip_costs=compute_skip_costs(consensus.centers[:, 1, 1], slice(None))
        )
        examples = sorted(
            self._example_search.find_nearest(consensus),
            key=lambda item: item[0] + _compute_prior_cost(item[1], coding),
        )
        transcribed = Transcriber(self._priors, alignment, consensus, coding).transcribe_sign()
        return transcribed, [written for _, written in examples[:_EXAMPLE_COUNT]]


def _correct_repetitions(
    refiner: SignRefiner, fitted: Candidate, coding: AslLexCoding | None
) -> Candidate:
    """The cost favors fewer strokes, so a repetition is removed only if `coding` agrees."""
    changed = refiner.refine_repetitions(fitted)
    before, after = (len(find_contradictions(c.written, coding)) for c in (fitted, changed))
    is_longer = len(changed.track) > len(fitted.track)
    return changed if after < before or (after == before and is_longer) else fitted


def _list_problems(candidate: Candidate, coding: AslLexCoding | None) -> list[str]:
    """Signers vary in repetition, so it may contradict `coding`."""
    names = set(find_contradictions(candidate.written, coding)) - {"repetition", "single movement"}
    problems = [*candidate.violations, *(f"ASL-LEX differs in {name}" for name in sorted(names))]
    return problems + [f"the cost is above {_MAX_COST}"] * (candidate.cost > _MAX_COST)


def _compute_prior_cost(written: WrittenSign, coding: AslLexCoding | None) -> float:
    contradiction_count = len(find_contradictions(written, coding))
    return KEY_POSE_PENALTY * len(written.keys) + _CONTRADICTION_PENALTY * contradiction_count


def _count_signers(recordings: Sequence[SignerTrack]) -> int:
    return len({recording.signer for recording in recordings})


def _format_support(tracks: Sequence[HandTrack], recordings: Sequence[SignerTrack]) -> str:
    return f"{len(tracks)} of {_count_signers(recordings)} signers"
