"""The paper's two-stage refinement of a stroke span by a vision model on numbered frames."""

import base64
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from signavox.avatar import render
from signavox.formats import video_reader
from signavox.gloss.llm.client import ChatEndpoint
from signavox.motion.frame import FPS, Frames
from signavox_training.data.recordings.trimming import MIN_STROKE_FRAMES

API_KEY_ENV_VAR = "SIGNAVOX_VIDEO_LLM_KEY"
_MAX_IMAGES, _IMAGE_SIZE = 16, (384, 384)
_TIMEOUT_SECONDS = 300
_CONTEXT_FRAMES = 4
# A span shorter than this fraction of the window is assumed to truncate the sign.
_MIN_SPAN_FRACTION = 1 / 3

_PROMPT_PREFIX = (
    "These are frames of a video of the American Sign Language sign {gloss}, in order. "
    "Each shows its frame number, from {first} to {last}. "
)
_SPAN_FORMAT = 'Answer with JSON only: {{"start": <frame number>, "end": <frame number>}}'
_FIND_SPAN_PROMPT = (
    "Find the first and the last frame of the sign itself. Leave out the raising of the hands "
    "before it and their lowering after it. " + _SPAN_FORMAT
)
_REFINE_SPAN_PROMPT = (
    "The sign is thought to run from frame {start} to frame {end}. Correct these, so that all "
    "of the sign is kept and no frame of preparation, rest or lowering is. " + _SPAN_FORMAT
)
_SELECT_FRAME_PROMPT = (
    "The sign is one still handshape. Choose the frame that shows it fully formed and sharpest. "
    'Answer with JSON only: {{"frame": <frame number>}}'
)

# Maps frame indices to images.
type ImageProvider = Callable[[Sequence[int]], Iterable[Image.Image]]


class InvalidResponseError(Exception):
    """The model's response does not contain valid frame numbers."""


@dataclass(frozen=True)
class VideoLLM:
    url: str  # of an OpenAI-compatible API, up to and including /v1
    model: str

    def __post_init__(self) -> None:
        # Validate the URL and the key once, instead of failing on every clip.
        self._create_endpoint()

    def _create_endpoint(self) -> ChatEndpoint:
        return ChatEndpoint(self.url, self.model, os.environ.get(API_KEY_ENV_VAR))

    def refine_span(
        self, gloss: str, coarse_span: slice, get_images: ImageProvider
    ) -> tuple[slice, list[str]]:
        """Return the refined span, with a report note if the second response is invalid."""
        span = self._request_span(_FIND_SPAN_PROMPT, gloss, coarse_span, get_images)
        prompt = _REFINE_SPAN_PROMPT.replace("{start}", str(span.start + 1))
        prompt = prompt.replace("{end}", str(span.stop))
        start = max(span.start - _CONTEXT_FRAMES, coarse_span.start)
        window = slice(start, min(span.stop + _CONTEXT_FRAMES, coarse_span.stop))
        try:
            return self._request_span(prompt, gloss, window, get_images), []
        except InvalidResponseError as error:
            return span, [f"The VideoLLM's first-stage span is used: {error}"]

    def select_frame(self, gloss: str, window: slice, get_images: ImageProvider) -> slice:
        (index,) = self._request_indices(_SELECT_FRAME_PROMPT, ["frame"], gloss, window, get_images)
        return slice(index, index + 1)

    def _request_span(
        self, prompt: str, gloss: str, window: slice, get_images: ImageProvider
    ) -> slice:
        first, last = self._request_indices(prompt, ["start", "end"], gloss, window, get_images)
        window_length = window.stop - window.start
        min_length = max(min(MIN_STROKE_FRAMES, window_length), _MIN_SPAN_FRACTION * window_length)
        if last + 1 - first < min_length:
            message = f"span {first + 1} to {last + 1} is shorter than {min_length:.3g} frames."
            raise InvalidResponseError(message)
        return slice(first, last + 1)

    def _request_indices(
        self, prompt: str, keys: list[str], gloss: str, window: slice, get_images: ImageProvider
    ) -> list[int]:
        """Return the response's frame index for each of `keys`. The model's numbers are 1-based."""
        image_count = min(window.stop - window.start, _MAX_IMAGES)
        indices = np.linspace(window.start, window.stop - 1, image_count).round().astype(int)
        urls = map(_encode_numbered_image, get_images(indices.tolist()), indices, strict=False)
        images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
        first, last = window.start + 1, window.stop
        text = (_PROMPT_PREFIX + prompt).format(gloss=gloss, first=first, last=last)
        messages = [{"role": "user", "content": [*images, {"type": "text", "text": text}]}]
        send_request = self._create_endpoint().request_completion_sync
        response = send_request(messages, _TIMEOUT_SECONDS, top_p=0.95, max_tokens=64).text
        # Small models wrap JSON in prose or code fences, and zero-pad numbers like the labels.
        patterns = (rf'(?i)\b{key}(?:_frame)?"?\s*:\s*"?#?(\d{{1,6}})' for key in keys)
        matches = [re.findall(pattern, response) for pattern in patterns]
        if not all(values and first <= int(values[-1]) <= last for values in matches):
            message = f"expected {' and '.join(keys)} from {first} to {last}, got {response[:80]!r}"
            raise InvalidResponseError(message)
        return [int(values[-1]) - 1 for values in matches]


def render_frame_images(
    path: Path, frames: Frames, frame_indices: Sequence[int], offset_seconds: float = 0
) -> Iterator[Image.Image]:
    """Decode ascending 25 fps `frame_indices` if `path` is a video, or else render the avatar.

    `frames` start `offset_seconds` into the video.
    """
    if path.suffix.lower() not in video_reader.SUFFIXES:
        yield from (render.draw(frames[index], size=_IMAGE_SIZE) for index in frame_indices)
        return
    import av

    pending_indices, start_seconds = deque(frame_indices), None
    with av.open(str(path)) as container:
        for frame in container.decode(video=0):
            seconds = frame.time or 0.0
            start_seconds = seconds + offset_seconds if start_seconds is None else start_seconds
            while pending_indices and (seconds - start_seconds) * FPS >= pending_indices[0] - 0.5:
                pending_indices.popleft()
                # Phones store frames unrotated, with the rotation as metadata.
                image = frame.to_image().rotate(frame.rotation, expand=True)
                image.thumbnail(_IMAGE_SIZE)
                yield image
            if not pending_indices:
                return


def _encode_numbered_image(image: Image.Image, frame_index: int) -> str:
    """Return `image` as a JPEG data URL, labeled with its 1-based frame number."""
    image = image.convert("RGB")
    label, font_size = f"frame #{frame_index + 1:02}", image.height // 11
    ImageDraw.Draw(image).text(
        (8, 6), label, fill="red", font_size=font_size, stroke_width=2, stroke_fill="white"
    )
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
