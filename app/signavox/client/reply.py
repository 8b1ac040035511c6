"""A streamed response, as the client receives it."""

from collections.abc import AsyncIterator, Awaitable, Callable

import numpy as np

from signavox.compose.blinks import add_blinks
from signavox.compose.nonmanuals import build_face_track
from signavox.lexicon.glosses import extract_fingerspelled_word
from signavox.lexicon.numerals import is_numeral
from signavox.motion.clip import Clip, SignSource, SignSpan
from signavox.motion.frame import FPS, FRAME_SIZE
from signavox.protocol import messages
from signavox.protocol.messages import Block, ResponseDone, ResponseSign, TurnUnderstood

# Receives messages from the socket until the predicate is true.
type WaitUntil = Callable[[Callable[[], object]], Awaitable[None]]
# The face returns to neutral during the final retraction.
_RETRACTION_FRAMES = 8


class AsyncReply:
    """An async iterable of blocks. A caption is added to `signs` before its first block."""

    def __init__(
        self,
        start: messages.ResponseStart,
        understood: TurnUnderstood | None,
        wait_until: WaitUntil,
    ) -> None:
        self.id, self.warnings = start.response_id, start.warnings
        self.source, self.answer = start.source, start.answer
        self.understood = understood  # None for a response created by `say`
        self.blocks: list[Block] = []
        self.signs: list[ResponseSign] = []
        self.done: ResponseDone | None = None
        self._wait_until = wait_until

    def mark_failed(self) -> None:
        """Finish with the blocks received so far, if the server cannot resume the response."""
        self.done = ResponseDone(
            response_id=self.id,
            status="failed",
            frames=sum(len(block.frames) for block in self.blocks),
            glosses=[sign.gloss for sign in self.signs],
        )

    async def wait_for_block(self, index: int) -> Block | None:
        """Wait for block `index`, or return None if the response ends before it."""
        await self._wait_until(lambda: index < len(self.blocks) or self.done)
        return self.blocks[index] if index < len(self.blocks) else None

    async def __aiter__(self) -> AsyncIterator[Block]:
        index = 0
        while block := await self.wait_for_block(index):
            yield block
            index += 1

    async def clip(self) -> Clip:
        """Wait for the complete response. Each sign's span extends to the next sign's start."""
        await self._wait_until(lambda: self.done)
        assert self.done is not None
        no_frames = np.empty((0, FRAME_SIZE), np.float32)
        frames = np.concatenate([no_frames, *(block.frames for block in self.blocks)])
        frames = frames[: self.done.frames]
        signs = [sign for sign in self.signs if sign.start < len(frames)]
        start_frames = [sign.start for sign in signs]
        spans = tuple(
            SignSpan(sign.gloss, sign.start, end, _infer_sign_source(sign.gloss))
            for sign, end in zip(signs, [*start_frames[1:], len(frames)], strict=False)
        )
        sign_indices = np.searchsorted(start_frames, np.arange(len(frames)), side="right") - 1
        sign_indices[-_RETRACTION_FRAMES:] = -1
        faces = [sign.face for sign in signs]
        blinks = [*(sign.blink for sign in signs), self.done.blink]
        blink_starts = [frame for frame in blinks if frame is not None]
        face = add_blinks(build_face_track(faces, sign_indices), blink_starts, len(frames))
        return Clip(frames, FPS, spans, face)


def _infer_sign_source(gloss: str) -> SignSource:
    if is_numeral(gloss):
        return "number"
    return "fingerspelled" if extract_fingerspelled_word(gloss) else "lexicon"
