"""Reader options: properties that a file may not store, and resource limits."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from signavox.errors import LimitError, SignavoxError

HandConvention = Literal["flat", "relaxed"]
ArrayLayout = Literal["frame", "paper", "signavatars", "soke", "motion-x", "amass", "smpler-x"]
VrmaFace = Literal["presets", "arkit"]

_MIB = 1 << 20
_MAX_QUOTED_CHARACTERS = 80


class DurationLimitError(LimitError):
    """The recording's duration exceeds `ReadBounds.max_seconds`."""


class BudgetExceededError(Exception):
    """The file passed every check so far, but reading on would exceed its `ReadBudget`."""


@dataclass(frozen=True)
class ReadBudget:
    """Bounds the cost of one attempt at a file. Readers check headers before they reach it."""

    max_bytes: int
    max_seconds: float
    max_fitted_frames: int


@dataclass(frozen=True)
class ReadBounds:
    """Resource limits, each checked before the computation or allocation that it bounds."""

    max_bytes: int = 512 * _MIB
    max_seconds: float = 3600
    # Landmarks, rigs and video cost far more per frame than rotations, which are only copied.
    max_fitted_frames: int = 216_000
    allow_video: bool = True
    budget: ReadBudget | None = None

    def check_size(self, byte_count: int, subject: str) -> None:
        """Check `byte_count` bytes that are about to be decoded."""
        self.check_size_limit(byte_count, subject)
        self.check_budget(byte_count)

    def check_duration(self, frame_count: float, fps: float) -> None:
        self.check_duration_limit(frame_count, fps)
        self.check_budget(seconds=frame_count / fps)

    def check_budget(
        self, byte_count: int = 0, seconds: float = 0, fitted_frame_count: float = 0
    ) -> None:
        if (budget := self.budget) and (
            byte_count > budget.max_bytes
            or seconds > budget.max_seconds
            or fitted_frame_count > budget.max_fitted_frames
        ):
            raise BudgetExceededError

    def check_size_limit(self, byte_count: int, subject: str) -> None:
        if byte_count > self.max_bytes:
            size_mib, max_mib = byte_count / _MIB, self.max_bytes / _MIB
            raise LimitError(f"{subject} is {size_mib:.4g} MiB; the limit is {max_mib:g} MiB.")

    def check_duration_limit(self, frame_count: float, fps: float) -> None:
        if frame_count > self.max_seconds * fps:
            raise DurationLimitError(
                f"The duration is {frame_count / fps:.1f} s; the limit is {self.max_seconds:g} s."
            )

    def check_fitted_frame_count(self, frame_count: float, fps: float) -> None:
        self.check_duration_limit(frame_count, fps)
        if frame_count > self.max_fitted_frames:
            raise LimitError(
                f"The recording has {frame_count:.0f} frames; the limit for landmarks, rigs and "
                f"video is {self.max_fitted_frames}."
            )
        self.check_budget(seconds=frame_count / fps, fitted_frame_count=frame_count)


@dataclass(frozen=True)
class ReadOptions:
    layout: ArrayLayout | None = None
    fps: float | None = None
    hands: HandConvention | None = None
    size: tuple[int, int] | None = None
    bounds: ReadBounds = ReadBounds()
    # False skips the fit of landmarks to SMPL-X, and leaves the clip without frames.
    fits_landmarks: bool = True
    mirrored: bool = False  # the recording is a mirror image, as from a selfie camera
    animation: str | None = None  # the name or index of a glTF animation
    smplx_model: Path | None = None  # provides the basis of PCA hands
    # The start and end to read, in seconds. The end may exceed the duration.
    time_range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if self.layout not in (None, *get_args(ArrayLayout)):
            layouts = ", ".join(get_args(ArrayLayout))
            raise make_option_error(f"--layout must be one of {layouts}, not {self.layout!r}.")
        if self.hands not in (None, *get_args(HandConvention)):
            raise make_option_error(f"--hands must be flat or relaxed, not {self.hands!r}.")
        if self.size and min(self.size) < 1:
            raise make_option_error(f"--size must be at least 1x1, not {self.size}.")

    def select_frames(self, frame_count: int, fps: float) -> slice:
        """Return the frames of a recording that are within `time_range`."""
        if self.time_range is None:
            return slice(None)
        start, end = (math.floor(min(s * fps + 1e-6, frame_count)) for s in self.time_range)
        if not 0 <= start < end:
            raise make_option_error(
                "The range from {:g} s to {:g} s has no frames: ".format(*self.time_range)
                + f"the duration is {frame_count / fps:.2f} s."
            )
        return slice(start, end)


def quote_input(text: str) -> str:
    """Return the start of `text` as a string literal, for an error message."""
    return repr(text[:_MAX_QUOTED_CHARACTERS])


def make_option_error(message: str) -> SignavoxError:
    return SignavoxError("invalid_option", message)


def parse_size(size: str | None) -> tuple[int, int] | None:
    if size is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,4})[xX]([1-9]\d{0,4})", size)):
        message = "--size must be WIDTHxHEIGHT, as in 640x480"
        raise make_option_error(f"{message}, not {quote_input(size)}.")
    return int(match[1]), int(match[2])
