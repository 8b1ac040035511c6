"""Paces a response's blocks to the client's playback, and mirrors them for left-handed avatars."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace

import numpy as np

from signavox.motion.clip import mirror_blendshape_name
from signavox.motion.frame import BLOCK_FRAMES, FPS, Frames
from signavox.motion.mirror import mirror_frames
from signavox.session.response import ResponseBlock, ResponseState

_MAX_MIRROR_AHEAD_BLOCKS = 8


class MirrorBatcher:
    """Batches the requests of one event loop iteration, since per-call overhead dominates."""

    def __init__(self) -> None:
        self._requests: dict[asyncio.Future[list[ResponseBlock]], Sequence[ResponseBlock]] = {}

    async def mirror_blocks(self, blocks: Sequence[ResponseBlock]) -> list[ResponseBlock]:
        loop = asyncio.get_running_loop()
        if not self._requests:
            loop.call_soon(self._run_batch)
        future: asyncio.Future[list[ResponseBlock]] = loop.create_future()
        self._requests[future] = blocks
        return await future

    def _run_batch(self) -> None:
        requests, self._requests = self._requests, {}
        try:
            frames = [block.frames for blocks in requests.values() for block in blocks]
            offsets = np.cumsum(list(map(len, frames)))
            mirrored_frames = iter(np.split(mirror_frames(np.concatenate(frames)), offsets))
            for future, blocks in requests.items():
                result = [_mirror_block(block, next(mirrored_frames)) for block in blocks]
                if not future.cancelled():
                    future.set_result(result)
        except Exception as error:
            for future in requests:
                if not future.done():
                    future.set_exception(error)


def _mirror_block(block: ResponseBlock, mirrored_frames: Frames) -> ResponseBlock:
    captions = []
    for caption in block.captions:
        face = {mirror_blendshape_name(name): weight for name, weight in caption.face.items()}
        captions.append(caption.model_copy(update={"face": face}))
    return replace(block, frames=mirrored_frames, captions=captions)


class ResponseStreamer:
    """Reads responses and never modifies them. `response_updated` signals that one has changed."""

    def __init__(
        self,
        response_updated: asyncio.Event,
        save_blocks: Callable[[ResponseState], Awaitable[None]],
        mirror_batcher: MirrorBatcher,
    ) -> None:
        self._wakeup, self._save_blocks = response_updated, save_blocks
        self._mirror_batcher = mirror_batcher
        self._is_paced = True

    def set_pacing(self, enabled: bool) -> None:
        self._is_paced = enabled
        self._wakeup.set()

    async def stream_blocks(
        self, response: ResponseState, first_index: int
    ) -> AsyncIterator[tuple[int, ResponseBlock]]:
        """Yield each block from `first_index` with its index, once it is due and has been saved."""
        saved_blocks: deque[ResponseBlock] = deque()
        async for index in self._pace_indices(response, first_index):
            if not saved_blocks:
                blocks = response.blocks[index:]
                await self._save_blocks(response)
                if response.options.dominant_hand == "left":
                    blocks = blocks[:_MAX_MIRROR_AHEAD_BLOCKS]
                    blocks = await self._mirror_batcher.mirror_blocks(blocks)
                saved_blocks.extend(blocks)
            if index >= len(response.blocks):
                return  # A concurrent cancellation discarded the unsent blocks.
            yield index, saved_blocks.popleft()

    async def _pace_indices(self, response: ResponseState, first_index: int) -> AsyncIterator[int]:
        """Yield each index once its block exists and is within `lead_seconds` of playback."""
        index, playback_start = first_index, None
        while index < len(response.blocks) or response.status is None:
            delay_seconds = None
            if index < len(response.blocks):
                playback_start = playback_start or time.monotonic()
                playback_time = playback_start + (index - first_index) * BLOCK_FRAMES / FPS
                delay_seconds = playback_time - response.options.lead_seconds - time.monotonic()
                if delay_seconds <= 0 or not self._is_paced:
                    yield index
                    index += 1
                    continue
            self._wakeup.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay_seconds):
                    await self._wakeup.wait()
