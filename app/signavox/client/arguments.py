"""Keyword argument types of the client's methods. They mirror the API's request fields."""

from collections.abc import Sequence
from typing import Literal, TypedDict

from signavox.formats.options import ArrayLayout, HandConvention
from signavox.lexicon.sentence import Sentence

DEFAULT_URL = "http://127.0.0.1:8000"


class GlossArguments(TypedDict, total=False):
    """Alternatives to English `text`."""

    glosses: str | Sequence[str]
    sentences: Sequence[Sentence]


class ComposeArguments(GlossArguments, total=False):
    transition: Literal["interpolate", "braid"]
    speed: float
    fps: float
    dominant_hand: Literal["right", "left"]
    seed: int


class FileArguments(TypedDict, total=False):
    """Metadata that an uploaded file lacks. `size` is the landmarks' image size, as WxH."""

    layout: ArrayLayout
    fps: float
    hands: HandConvention
    size: str


class SessionOptions(TypedDict, total=False):
    input: Literal["smplx", "landmarks"]
    fps: float
    hands: Literal["flat", "relaxed"]
    aspect: float
    mirrored: bool
    turn_detection: Literal["none", "hands_down"]
    end_of_turn_seconds: float
    interrupt: bool
    reply: Literal["auto", "manual"]
    lead_seconds: float
    dominant_hand: Literal["right", "left"]
    speed: float
    encoding: Literal["float32", "float16"]
    seed: int | None
