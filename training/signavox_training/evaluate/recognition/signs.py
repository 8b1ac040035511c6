"""Accuracy on isolated signs, as recorded and under other cameras, and on joined turns."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from rapidfuzz.distance import Levenshtein

from signavox.client import Client
from signavox.lexicon.glosses import get_citation_form
from signavox.protocol.messages import TurnUnderstood
from signavox_training.evaluate.recognition import cameras, joining
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.connection import recognize_clips
from signavox_training.evaluate.recognition.strokes import find_stroke
from signavox_training.evaluate.responses.scripted import ResponseMetrics, compute_success_rate

_HIGH_CONFIDENCE = 0.8
_SIGNS_PER_TURN = 4


class SignEvaluator:
    """A clip is correct only if it is recognized as its label and no other gloss."""

    def __init__(self, client: Client, clips: Sequence[LandmarkClip]) -> None:
        self._client, self._clips = client, clips

    @cached_property
    def _level_results(self) -> dict[LandmarkClip, TurnUnderstood]:
        return dict(zip(self._clips, recognize_clips(self._client, self._clips), strict=True))

    def compute_accuracy(self) -> ResponseMetrics:
        exact_matches, partial_matches, confident_matches = [], [], []
        matches_by_signer = defaultdict(list)
        for clip, result in self._level_results.items():
            glosses = _list_citation_forms(result)
            exact_matches.append(glosses == [clip.label])
            partial_matches.append(clip.label in glosses)
            # The clip shows its sign once, so a second instance of the label is an error.
            confident_matches += [
                gloss == clip.label and gloss not in glosses[:index]
                for index, gloss in enumerate(glosses)
                if result.confidences[index] >= _HIGH_CONFIDENCE
            ]
            if clip.signer:
                matches_by_signer[clip.signer].append(exact_matches[-1])
        calibration_name = f"correct among glosses with confidence {_HIGH_CONFIDENCE} or more"
        metrics = (
            compute_success_rate("recognized exactly", exact_matches)
            | compute_success_rate("recognized among other signs", partial_matches)
            | compute_success_rate(calibration_name, confident_matches)
        )
        for signer, matches in sorted(matches_by_signer.items()):
            metrics |= compute_success_rate(f"recognized exactly, signer {signer}", matches)
        return metrics

    def compute_camera_retention(self) -> ResponseMetrics:
        """Return the accuracy under each condition, relative to the same clips as recorded."""
        two_handed_clips = [clip for clip in self._clips if find_stroke(clip).is_two_handed]
        conditions = [
            *((name, change, self._clips) for name, change in cameras.CAMERA_CONDITIONS.items()),
            ("two-handed signs with one hand", cameras.remove_non_dominant_hand, two_handed_clips),
        ]
        metrics = {}
        for name, transform_clip, clips in conditions:
            level_count = sum(_is_exact(self._level_results[clip], clip) for clip in clips)
            if level_count:
                results = recognize_clips(self._client, map(transform_clip, clips))
                exact_count = sum(map(_is_exact, results, clips, strict=True))
                counts = f"{exact_count} against {level_count}, of {len(clips)}"
                metrics[f"{name}, fraction of level score ({counts})"] = exact_count / level_count
        return metrics

    def compute_joined_error_rate(self) -> ResponseMetrics:
        if not (turns := joining.group_into_turns(self._clips, _SIGNS_PER_TURN)):
            return {}
        results = recognize_clips(self._client, map(joining.join_clips, turns))
        error_count = sum(
            Levenshtein.distance([clip.label for clip in turn], _list_citation_forms(result))
            for turn, result in zip(turns, results, strict=True)
        )
        name = f"sign error rate, {_SIGNS_PER_TURN} signs per turn ({len(turns)})"
        return {name: error_count / sum(map(len, turns))}


def _list_citation_forms(result: TurnUnderstood) -> list[str]:
    return [get_citation_form(gloss) for gloss in result.glosses]


def _is_exact(result: TurnUnderstood, clip: LandmarkClip) -> bool:
    return _list_citation_forms(result) == [clip.label]
