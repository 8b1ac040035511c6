"""A clip whose frames are produced on demand, so that a long video renders in constant memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from signavox.lexicon.sentence import Sentence
from signavox.motion.clip import Clip, SignSpan
from signavox.motion.frame import FRAME_SIZE


class Caption(NamedTuple):
    start_seconds: float
    end_seconds: float
    text: str


@dataclass(frozen=True)
class ClipStream:
    fps: float
    frame_count: int
    signs: tuple[SignSpan, ...]
    # The English of each sentence while it is signed.
    english: tuple[Caption, ...]
    # Yields consecutive clips without `signs`, which have `frame_count` frames in total.
    generate_chunks: Callable[[], Iterator[Clip]]

    @classmethod
    def from_clip(cls, clip: Clip, sentences: Sequence[Sentence] = ()) -> Self:
        """Wrap `clip`. The `sentences` that it was composed from supply `english`."""
        english, end = [], 0
        for sentence in sentences:
            start, end = end, end + len(sentence.glosses)
            if start < end and sentence.text:
                end_frame = clip.signs[end].start if end < len(clip.signs) else len(clip.frames)
                start_seconds = clip.signs[start].start / clip.fps
                english.append(Caption(start_seconds, end_frame / clip.fps, sentence.text))
        return cls(clip.fps, len(clip.frames), clip.signs, tuple(english), lambda: iter([clip]))

    @property
    def duration_seconds(self) -> float:
        return self.frame_count / self.fps

    def to_clip(self) -> Clip:
        frames = np.empty((self.frame_count, FRAME_SIZE), np.float32)
        face, end = {}, 0
        for chunk in self.generate_chunks():
            start, end = end, end + len(chunk.frames)
            frames[start:end] = chunk.frames
            for name, weights in chunk.face.items():
                if name not in face:
                    face[name] = np.zeros(self.frame_count, np.float32)
                face[name][start:end] = weights
        return Clip(frames, self.fps, self.signs, face)
