"""Conversations over WebSockets. They share the server's cores, so blocks are not decoded."""

import asyncio
import random
import struct
import time
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import repeat

import orjson
import psutil
from load_trial import ResponseRecord
from varied_turns import INPUT_FPS, InputKind, load_turns
from websockets.asyncio.client import ClientConnection, connect

from signavox.motion.frame import Frames
from signavox.motion.landmarks.layout import LANDMARK_SIZE
from signavox.motion.landmarks.project import Camera
from signavox.protocol.messages import RETRY_AFTER_SECONDS

_COMMIT_MESSAGE, _END_MESSAGE = '{"type":"turn.commit"}', '{"type":"session.end"}'
# RFC 6455: a final binary frame, with a 16-bit length and a masking key of zero.
_LANDMARK_HEADER = struct.pack("!BBHI", 0x82, 0x80 | 126, 4 * LANDMARK_SIZE, 0)
_MAX_IDLE_CPU_PERCENT = 5
_open_socket = partial(
    connect, compression=None, ping_interval=None, proxy=None, max_queue=None, open_timeout=60
)


@dataclass(frozen=True)
class Conversations:
    """Each signs a random turn, commits it, plays the response, and repeats with no pause.

    An SMPL-X turn is one message, at its end. Landmarks arrive one frame at a time, and the camera
    keeps sending during playback. A rejected commit is retried after `retry_after`.
    """

    gateway_ports: Sequence[int]  # assigned round-robin
    input_kind: InputKind = "smplx"
    is_paced: bool = True  # if False, signing and playback take no time
    # Replaces the random turns. It is first sent before the trial, as live input would be.
    fixed_turn: Frames | None = None
    server_pid: int | None = None  # the trial starts once this process is idle
    # If True, the first SMPL-X turn takes no time, so the ramp-up exceeds the steady commit rate.
    commits_at_start: bool = False

    @asynccontextmanager
    async def open_streams(
        self, stream_indices: range, records: list[ResponseRecord]
    ) -> AsyncIterator[Callable[[int], None]]:
        turns = load_turns(self.input_kind) if self.fixed_turn is None else [self.fixed_turn]
        streams = {
            index: _Conversation(self, await self._connect(index), turns, index, records)
            for index in stream_indices
        }
        if self.fixed_turn is not None:
            await asyncio.gather(*(s.send_turn(self.fixed_turn) for s in streams.values()))
        if self.server_pid:
            await asyncio.to_thread(_wait_until_idle, psutil.Process(self.server_pid))
        tasks: list[asyncio.Task[None]] = []
        async with asyncio.TaskGroup() as group:
            yield lambda index: tasks.append(group.create_task(streams[index].run_turns()))
            for task in tasks:
                task.cancel()
        await asyncio.gather(*(stream.close() for stream in streams.values()))

    async def _connect(self, index: int) -> ClientConnection:
        port = self.gateway_ports[index % len(self.gateway_ports)]
        socket = await _open_socket(f"ws://127.0.0.1:{port}/v1/converse")
        options = {"input": self.input_kind, "fps": INPUT_FPS[self.input_kind]}
        update = {"type": "session.update", "aspect": Camera().aspect, **options}
        await socket.send(orjson.dumps(update), text=True)
        for expected_type in ("session.ready", "session.updated"):
            if orjson.loads(message := await socket.recv())["type"] != expected_type:
                raise RuntimeError(f"Expected {expected_type}, but received {message!r}")
        return socket


def _wait_until_idle(process: psutil.Process) -> None:
    while process.cpu_percent(interval=0.5) > _MAX_IDLE_CPU_PERCENT:
        pass


class _Conversation:
    def __init__(
        self,
        config: Conversations,
        socket: ClientConnection,
        turns: Sequence[Frames],
        seed: int,
        records: list[ResponseRecord],
    ) -> None:
        self._config, self._socket, self._turns, self._records = config, socket, turns, records
        self._rng = random.Random(seed)
        self._frame_seconds = 1 / INPUT_FPS[config.input_kind]
        self._last_frame_at, self._has_open_turn = 0.0, False

    async def send_turn(self, turn: Frames) -> None:
        await self._socket.send(turn.tobytes())
        self._has_open_turn = True

    async def run_turns(self) -> None:
        self._last_frame_at = time.monotonic()
        turn = self._rng.choice(self._turns)
        is_signed = self._has_open_turn or self._config.commits_at_start
        while self._config.input_kind == "smplx":
            if self._config.is_paced and not is_signed:
                await asyncio.sleep(len(turn) * self._frame_seconds)
            if not self._has_open_turn:
                await self.send_turn(turn)
            await self._play_response()
            turn, self._has_open_turn, is_signed = self._rng.choice(self._turns), False, False
        while True:
            await self._send_frames(turn)
            async with asyncio.TaskGroup() as group:
                camera = group.create_task(self._send_frames(repeat(turn[-1])))
                await self._play_response()
                camera.cancel()
            turn = self._rng.choice(self._turns)

    async def close(self) -> None:
        await self._socket.send(_END_MESSAGE)
        await self._socket.close()

    async def _send_frames(self, rows: Iterable[Frames]) -> None:
        """Write each message directly, since `send` costs about as much as the server's receive."""
        for row in rows:
            await asyncio.sleep(self._last_frame_at + self._frame_seconds - time.monotonic())
            self._last_frame_at += self._frame_seconds
            self._socket.transport.write(_LANDMARK_HEADER + row.tobytes())

    async def _play_response(self) -> None:
        while True:
            # A live turn ends on the camera's clock, even if backpressure delayed its frames.
            is_live = self._config.input_kind == "landmarks"
            record = ResponseRecord(self._last_frame_at if is_live else time.monotonic())
            self._records.append(record)
            await self._socket.send(_COMMIT_MESSAGE)
            if (retry_after := await self._receive_response(record)) is None:
                break
            await asyncio.sleep(retry_after * self._rng.uniform(1, 2))
        if self._config.is_paced and record.arrival_times:
            await asyncio.sleep(record.playback_end - time.monotonic())

    async def _receive_response(self, record: ResponseRecord) -> float | None:
        """Return `retry_after` if the commit was rejected."""
        while True:
            message = await self._socket.recv()
            if isinstance(message, bytes):
                record.arrival_times.append(time.monotonic())
            elif message.startswith('{"type":"response.done"'):
                record.mark_ended(orjson.loads(message)["status"])
                return None
            elif message.startswith('{"type":"error"'):
                error = orjson.loads(message)
                if error["fatal"] or error["code"] not in RETRY_AFTER_SECONDS:
                    raise RuntimeError(f"Unexpected server message: {message}")
                record.mark_ended("rejected")
                return float(error["retry_after"])
