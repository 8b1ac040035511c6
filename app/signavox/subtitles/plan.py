"""Plans the signing of a subtitle file, and plays the plan as a stream of frames.

Each sentence is composed twice: once to measure it, and again to play it. A plan therefore holds
no frames, and a video's memory use does not grow with its duration.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from signavox.compose.composer import ComposeOptions, Composer
from signavox.errors import LimitError, SignavoxError
from signavox.formats.clip_stream import Caption, ClipStream
from signavox.lexicon.sentence import Sentence
from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import FPS
from signavox.motion.interpolation import sample_frames
from signavox.subtitles import segments
from signavox.subtitles.cues import MAX_SECONDS
from signavox.subtitles.schedule import SentenceDurations, SentenceTiming, schedule_sentences
from signavox.subtitles.sentences import TimedSentence
from signavox.subtitles.translation import locate_errors, translate_sentences
from signavox.translate import Translator

# This is about 2.9 signs a second. In the NCSLGR corpus, signers make 2.7 (1.8 to 3.8).
DEFAULT_MAX_SPEED = 2.0
_CHUNK_FRAMES = 500
# A plan may end this long after the last possible cue.
_MAX_OVERRUN_SECONDS = 600


@dataclass(frozen=True)
class _MeasuredSentence:
    source: TimedSentence
    glosses: list[Sentence]
    options: ComposeOptions
    durations: SentenceDurations
    signs: tuple[SignSpan, ...]  # in frames at speed 1, from the start of the first sign


@dataclass(frozen=True)
class PlannedSentence(_MeasuredSentence):
    timing: SentenceTiming

    @property
    def lag_seconds(self) -> float:
        return self.timing.start - self.source.start_seconds

    @property
    def rest_start(self) -> float:
        """The time at which the hands reach the rest pose, if they are lowered."""
        return self.timing.end + self.durations.retraction / self.options.speed


@dataclass(frozen=True)
class SigningPlan:
    composer: Composer
    sentences: list[PlannedSentence]
    omitted_sentences: list[TimedSentence]
    warnings: list[str]

    def to_stream(self, fps: float) -> ClipStream:
        self.composer.limits.check_range("fps", fps)
        last = self.sentences[-1]
        frame_count = math.ceil(max(last.rest_start, last.source.end_seconds) * fps) + 1
        signs = tuple(sign for s in self.sentences for sign in _retime_signs(s, fps))
        next_starts = [*(s.timing.start for s in self.sentences[1:]), math.inf]
        english = tuple(
            Caption(s.timing.start, min(end, max(s.rest_start, s.durations.cue_end)), s.source.text)
            for s, end in zip(self.sentences, next_starts, strict=True)
        )
        return ClipStream(
            fps, frame_count, signs, english, lambda: self._generate_chunks(fps, frame_count)
        )

    def _generate_chunks(self, fps: float, frame_count: int) -> Iterator[Clip]:
        previous, start_frame = None, 0
        for index, sentence in enumerate(self.sentences):
            timing = sentence.timing
            motion = segments.compose_sentence(self.composer, sentence.glosses, sentence.options)
            if previous and not timing.starts_from_rest:
                motion = segments.replace_preparation(previous, motion)
            end_frame = frame_count
            for next_sentence in self.sentences[index + 1 : index + 2]:
                is_lowered = next_sentence.timing.starts_from_rest
                end_frame = math.ceil((sentence.rest_start if is_lowered else timing.end) * fps)
            # A piecewise-linear map from time to `motion`'s frames, constant beyond its ends.
            key_times = [timing.entry_start, timing.start, timing.end, sentence.rest_start]
            key_indices = [0, motion.first_index, motion.last_index, len(motion.clip.frames) - 1]
            for chunk_start in range(start_frame, end_frame, _CHUNK_FRAMES):
                times = np.arange(chunk_start, min(chunk_start + _CHUNK_FRAMES, end_frame)) / fps
                indices = np.interp(times, key_times, key_indices)
                face = {
                    name: motion.sample_face(name, indices).astype(np.float32)
                    for name in motion.clip.face
                }
                yield Clip(sample_frames(motion.clip.frames, indices), fps, face=face)
            previous, start_frame = motion, end_frame


def plan_signing(
    sentences: Sequence[TimedSentence],
    translator: Translator,
    options: ComposeOptions,
    max_speed: float,
    on_progress: Callable[[float, float], None] = lambda done_count, total_count: None,
) -> SigningPlan:
    """Time `sentences` at speeds from `options.speed` to `max_speed`. `options.fps` is unused."""
    for speed in (options.speed, max_speed):
        translator.limits.check_range("speed", speed)
    if max_speed < options.speed:
        message = f"--max-speed is {max_speed:g}, which is less than --speed, {options.speed:g}."
        raise SignavoxError("invalid_option", message)
    warnings: list[str] = []
    measured, omitted, previous, min_seconds = [], [], None, 0.0
    translations = translate_sentences(sentences, translator, warnings)
    for index, (sentence, glosses) in enumerate(zip(sentences, translations, strict=True)):
        on_progress(index + 1, len(sentences))
        if not glosses:
            omitted.append(sentence)
            continue
        sentence_options = replace(options, seed=options.seed + index)
        with locate_errors(sentence):
            motion = segments.compose_sentence(translator.composer, glosses, sentence_options)
        durations = _measure_durations(sentence, previous, motion)
        signs = tuple(
            replace(sign, start=sign.start - motion.first_index, end=sign.end - motion.first_index)
            for sign in motion.clip.signs
        )
        measured.append(_MeasuredSentence(sentence, glosses, sentence_options, durations, signs))
        warnings += motion.warnings
        previous = motion
        min_seconds = max(min_seconds, sentence.start_seconds) + durations.signing / max_speed
        if min_seconds > MAX_SECONDS + _MAX_OVERRUN_SECONDS:
            raise LimitError(f"The signing exceeds the limit of {MAX_SECONDS // 3600} hours.")
    if not measured:
        raise SignavoxError("unsignable", f"No sentence can be signed. {warnings[0]}")
    timings = schedule_sentences([s.durations for s in measured], options.speed, max_speed)
    planned = [
        PlannedSentence(**vars(sentence), timing=timing)
        for sentence, timing in zip(measured, timings, strict=True)
    ]
    return SigningPlan(translator.composer, planned, omitted, list(dict.fromkeys(warnings)))


def _measure_durations(
    sentence: TimedSentence,
    previous: segments.SentenceMotion | None,
    motion: segments.SentenceMotion,
) -> SentenceDurations:
    transition_frames = segments.count_transition_frames(previous, motion) if previous else 0
    return SentenceDurations(
        sentence.start_seconds,
        sentence.end_seconds,
        preparation=motion.first_index / FPS,
        transition=(transition_frames + 1) / FPS,
        signing=(motion.last_index - motion.first_index) / FPS,
        retraction=(len(motion.clip.frames) - 1 - motion.last_index) / FPS,
    )


def _retime_signs(sentence: PlannedSentence, fps: float) -> Iterator[SignSpan]:
    timing = sentence.timing
    for sign in sentence.signs:
        start, end = (
            math.ceil((timing.start + index / FPS / timing.speed) * fps - 1e-6)
            for index in (sign.start, sign.end)
        )
        yield replace(sign, start=start, end=max(end, start + 1))
