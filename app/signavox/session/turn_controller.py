"""A session's user turns, from its binary messages to their commit.

Motion is never stored. A client keeps the frames that are not acknowledged, and resends them after
a reconnection. A turn's end offset is stored with the history, so no frame is in two turns.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import NamedTuple, Protocol

import numpy as np

from signavox.dialogue.words import TurnSign
from signavox.errors import LimitError, SignavoxError
from signavox.motion.frame import FPS, Frames
from signavox.protocol.messages import (
    ConversationOptions,
    ErrorMessage,
    InputAcknowledged,
    InputOptions,
    InputWarning,
    ServerMessage,
    TurnDelayed,
    TurnDiscarded,
    TurnPartial,
    TurnUnderstood,
)
from signavox.recognition.nonmanuals import compute_brow_height
from signavox.recognition.turn_recognizer import Recognition
from signavox.session.app_state import AppState
from signavox.session.client_socket import ClientSocket, check_message_size
from signavox.session.conversation import ConversationState
from signavox.session.input_decoder import InputDecoder
from signavox.session.input_pipeline import (
    MIN_RECORDING_SECONDS,
    InputChunk,
    InputPipeline,
    TurnAction,
)
from signavox.session.serializer import SessionSerializer
from signavox.session.store import SessionRecord
from signavox.session.turn_buffer import TurnBuffer
from signavox.session.user_turn import RecognitionConverter, UserTurn, convert_typed_turn
from signavox.translate import Utterance

# Between detected turns, a client keeps this many chunks, or up to twice as many. A resent turn
# then follows about as much input as the encoder's receptive field covers.
_CONTEXT_CHUNK_COUNT = 24
# How often a delayed turn checks for the end of a response that it may not interrupt.
_BLOCKED_RETRY_SECONDS = 0.2
# While the gateway is backlogged, up to this much of a recording waits for its commit's admission,
# so that it cannot delay live input.
_MAX_DEFERRED_BYTES = 384 << 10


class TurnHost(Protocol):
    """What a `TurnController` needs from its session."""

    socket: ClientSocket
    api_key: str
    lock: asyncio.Lock  # held while a message is handled

    @property
    def is_responding(self) -> bool: ...

    def report_errors(self) -> AbstractAsyncContextManager[None]: ...

    async def send_messages(self, *messages: ServerMessage) -> None: ...

    async def cancel_response(self) -> None: ...

    def send_last_response(self) -> None: ...


class _DelayedTurn(NamedTuple):
    """A detected turn whose commit was rejected with a transient error."""

    recognition: Recognition
    buffer: TurnBuffer
    end_offset: int
    deadline: float


class TurnController:
    """Call the coroutines with `host.lock` held."""

    def __init__(
        self,
        app_state: AppState,
        host: TurnHost,
        conversation: ConversationState,
        serializer: SessionSerializer,
        record: SessionRecord,
        is_resumed: bool,
    ) -> None:
        self._app_state, self._host, self._memory = app_state, host, record.memory
        self._conversation, self._serializer = conversation, serializer
        self._input = InputPipeline(
            app_state.recognizer, self._create_decoder(conversation.options)
        )
        self._input.may_start_mid_turn = is_resumed
        # Offsets count the bytes of all binary messages, including rejected ones.
        self._received_offset = self._context_offset = serializer.input_progress.offset
        self._idle_chunk_count = 0
        self._sends_acknowledgments = False
        self._delayed_turn: _DelayedTurn | None = None
        self._retry_task: asyncio.Task[None] | None = None
        self._deferred_chunks: list[InputChunk] = []
        self._converter = RecognitionConverter(app_state.translator.lexicon, app_state.router)

    @property
    def has_open_turn(self) -> bool:
        has_buffered_rows = self._input.is_turn_open and self._input.buffered_row_count
        duration_seconds = self._conversation.turn_buffer.duration_seconds
        return bool(
            duration_seconds or has_buffered_rows or self._delayed_turn or self._deferred_chunks
        )

    @property
    def min_batch_bytes(self) -> int:
        """Binary messages have no effect until they total this size, or a text message follows."""
        is_first_message = self._input.is_turn_open and not self.has_open_turn
        return 0 if is_first_message else self._input.missing_chunk_bytes

    def set_face(self, weights: dict[str, float]) -> None:
        self._input.brow_height = compute_brow_height(weights)

    async def set_options(self, options: ConversationOptions) -> None:
        previous = self._conversation.options
        if any(getattr(options, n) != getattr(previous, n) for n in InputOptions.model_fields):
            await self._process_deferred_chunks()
            self._replace_decoder(options)
        self._conversation.options = options

    def check_offset(self, offset: int) -> None:
        if offset < self._received_offset:
            message = f"offset is {offset}, but {self._received_offset} bytes were received."
            raise SignavoxError("invalid_message", message)

    def resume_input(self, offset: int, is_after_gap: bool) -> None:
        """The client resends its unacknowledged frames, and the next one is at `offset`."""
        self._received_offset, self._sends_acknowledgments = offset, True
        self._input.may_start_mid_turn = is_after_gap

    async def receive_frames(self, messages: Sequence[bytes]) -> None:
        """Append consecutive binary `messages` to the turn. Each invalid one gets an error."""
        start_offset = self._received_offset
        try:
            rows = self._parse_frames(messages)
        except SignavoxError:
            if len(messages) == 1:
                self._received_offset += len(messages[0])
                raise
            for message in messages:
                async with self._host.report_errors():
                    await self.receive_frames([message])
                await asyncio.sleep(0)
            return
        self._received_offset += rows.nbytes
        self._deferred_chunks += self._input.split_chunks(rows, start_offset)
        if not self._can_defer_chunks(messages):
            await self._process_deferred_chunks()

    async def commit_signed_turn(self) -> None:
        if self._delayed_turn:
            return await self._commit_delayed_turn(self._delayed_turn)
        conversation, warnings = self._conversation, list[InputWarning]()

        async def recognize_turn() -> UserTurn | None:
            """Sends nothing, since a client that does not read would hold the admitted slot."""
            if self._deferred_chunks:
                for chunk in self._take_deferred_chunks():
                    update = await self._app_state.input_batcher.process_chunk(self._input, chunk)
                    warnings.extend(m for m in update.messages if isinstance(m, InputWarning))
                    conversation.append_frames(await self._fit_frames(update.rows))
                self._replace_decoder(conversation.options)
            return self._convert_recognition(self._input.build_recognition)

        if not self._deferred_chunks:
            self._replace_decoder(conversation.options)
            self._check_has_frames()
        buffer, on_accepted = conversation.turn_buffer, self._input.start_next_turn
        await self._commit_turn(recognize_turn, buffer, self._received_offset, on_accepted)
        for warning in warnings:
            await self._host.socket.send_message(warning)
        return None

    async def commit_typed_turn(self, utterance: Utterance) -> None:
        app_state, frames = self._app_state, np.empty((1, 0), np.float32)
        await app_state.rate_limiter.acquire_request(self._host.api_key)
        async with self._host.socket.abort_on_disconnect():
            sentences = (await app_state.jobs.gloss_utterance(utterance)).sentences
            if not sentences:
                raise SignavoxError("empty_turn", "The turn's `text` or `glosses` has no signs.")
            if app_state.reads_motion:
                composition = await app_state.jobs.compose_sentences(sentences)
                frames = composition.clip.frames

        def build_turn() -> tuple[UserTurn, TurnBuffer]:
            buffer, lexicon = TurnBuffer(app_state.limits), app_state.translator.lexicon
            buffer.append_frames(frames, FPS)
            return convert_typed_turn(sentences, utterance.text, lexicon), buffer

        user_turn, buffer = await app_state.executor.run_job(build_turn)

        async def get_turn() -> UserTurn:
            return user_turn

        await self._commit_turn(
            get_turn, buffer, self._received_offset, self.discard_input, is_counted=True
        )

    async def clear_turn(self) -> None:
        self.discard_input()
        await self._acknowledge_turn(self._received_offset)

    def discard_input(self) -> None:
        self._release_delayed_turn()
        self._deferred_chunks = []
        self._conversation.clear_turn()
        self._input.discard_turn(self._create_decoder(self._conversation.options))

    def clear_recent_turns(self) -> None:
        self._update_progress(recent_turns=())

    def close(self) -> None:
        self._release_delayed_turn()

    def _create_decoder(self, options: ConversationOptions) -> InputDecoder:
        return InputDecoder(options, self._app_state.reads_motion)

    def _replace_decoder(self, options: ConversationOptions) -> None:
        self._conversation.append_frames(self._input.replace_decoder(self._create_decoder(options)))

    def _check_has_frames(self) -> None:
        if not self._conversation.turn_buffer.duration_seconds:
            message = "The turn has no frames. Send some before turn.commit."
            raise SignavoxError("empty_turn", message)

    def _parse_frames(self, messages: Sequence[bytes]) -> Frames:
        check_message_size(max(map(len, messages)), self._app_state.limits)
        rows, options = self._input.decoder.parse_messages(messages), self._conversation.options
        if options.turn_detection == "none":
            row_count = len(rows) + self._input.buffered_row_count
            row_count += sum(len(chunk.rows) for chunk in self._deferred_chunks)
            self._conversation.turn_buffer.check_duration(row_count / options.fps)
        return rows

    def _can_defer_chunks(self, messages: Sequence[bytes]) -> bool:
        options, row_bytes = self._conversation.options, self._input.decoder.row_bytes
        app_state = self._app_state
        is_recording = max(map(len, messages)) >= MIN_RECORDING_SECONDS * options.fps * row_bytes
        return (
            is_recording
            and (options.turn_detection, options.reply) == ("none", "auto")
            and sum(chunk.rows.nbytes for chunk in self._deferred_chunks) <= _MAX_DEFERRED_BYTES
            and (app_state.input_batcher.is_backlogged or app_state.turn_queue.is_backlogged)
        )

    def _take_deferred_chunks(self) -> list[InputChunk]:
        chunks, self._deferred_chunks = self._deferred_chunks, []
        return chunks

    async def _process_deferred_chunks(self) -> None:
        for chunk in self._take_deferred_chunks():
            if self._host.socket.closed:
                return
            await self._process_chunk(chunk)

    async def _fit_frames(self, rows: Frames) -> Frames:
        decoder = self._input.decoder
        if decoder.fits_landmarks:
            return await asyncio.to_thread(decoder.fit_frames, rows)
        return decoder.fit_frames(rows)

    async def _process_chunk(self, chunk: InputChunk) -> None:
        conversation, pipeline = self._conversation, self._input
        update = await self._app_state.input_batcher.process_chunk(pipeline, chunk)
        for notice in update.messages:
            has_glosses = isinstance(notice, TurnPartial) and notice.glosses
            if self._app_state.uses_recognizer_signs or not has_glosses:
                await self._host.socket.send_message(notice)
            if has_glosses:
                conversation.speculate_reply(self._build_open_signs)
        if not pipeline.is_turn_open:
            return await self._acknowledge_idle_chunk(chunk.end_offset)
        frames = await self._fit_frames(update.rows)
        if conversation.options.turn_detection == "none":
            return conversation.append_frames(frames)
        # Errors are reported per chunk, so that the next turn keeps its first frames.
        async with self._host.report_errors():
            is_at_limit = await self._append_detected_frames(frames)
            await self._apply_turn_action(is_at_limit, chunk.end_offset)
        return None

    async def _build_open_signs(self) -> list[TurnSign]:
        """Unlike the other coroutines, it takes `host.lock` itself."""
        async with self._host.lock:
            user_turn = self._convert_recognition(self._input.build_recognition)
        return user_turn.signs if user_turn else []

    async def _append_detected_frames(self, frames: Frames) -> bool:
        """Return whether the turn is at `max_turn_seconds`, which is also sent as an error."""
        try:
            self._conversation.append_frames(frames)
        except LimitError as error:
            await self._host.send_messages(ErrorMessage.from_exception(error))
            return True
        return False

    async def _apply_turn_action(self, is_at_limit: bool, end_offset: int) -> None:
        conversation, pipeline, host = self._conversation, self._input, self._host
        action = pipeline.decide_turn(conversation.options, host.is_responding, is_at_limit)
        if isinstance(action, Recognition) and self._delayed_turn:
            # Further input waits in the socket, so a session holds at most two turns.
            await self._wait_for_delayed_turn()
            action = pipeline.decide_turn(conversation.options, host.is_responding, is_at_limit)
        if action is TurnAction.INTERRUPT:
            await host.cancel_response()
            action = pipeline.decide_turn(conversation.options, False, is_at_limit)
        if action is TurnAction.CONTINUE:
            return
        try:
            with suppress(LimitError):
                conversation.append_frames(pipeline.decoder.flush_frames())
            if isinstance(action, Recognition):
                await self._commit_detected_turn(action, end_offset)
            else:
                await self._acknowledge_turn(end_offset)
                await host.socket.send_message(TurnDiscarded())
        finally:
            conversation.clear_turn()
            pipeline.start_next_turn()

    async def _commit_detected_turn(self, recognition: Recognition, end_offset: int) -> None:
        self._check_has_frames()
        deadline = time.monotonic() + self._app_state.limits.resume_seconds
        turn = _DelayedTurn(recognition, self._conversation.turn_buffer, end_offset, deadline)
        self._delayed_turn = turn
        if error := await self._attempt_delayed_turn(turn):
            self._retry_task = asyncio.create_task(self._retry_in_background(error))
            await self._host.socket.send_message(
                TurnDelayed(code=error.code, message=error.message)
            )

    async def _commit_delayed_turn(self, turn: _DelayedTurn) -> None:
        async def convert_turn() -> UserTurn | None:
            return self._convert_recognition(lambda: turn.recognition)

        await self._commit_turn(
            convert_turn,
            turn.buffer,
            turn.end_offset,
            on_accepted=self._release_delayed_turn,
        )

    async def _attempt_delayed_turn(self, turn: _DelayedTurn) -> ErrorMessage | None:
        """Return a transient error, after which `turn` is still delayed. Raise any other."""
        try:
            await self._commit_delayed_turn(turn)
        except SignavoxError as error:
            message = ErrorMessage.from_exception(error)
            if self._delayed_turn and message.retry_after and time.monotonic() < turn.deadline:
                return message
            self._release_delayed_turn()
            await self._acknowledge_turn(turn.end_offset)
            raise
        return None

    async def _retry_delayed_turn(self) -> float:
        """Return the seconds until the next attempt, if the turn is still delayed."""
        is_blocked = self._host.is_responding and not self._conversation.options.interrupt
        async with self._host.report_errors():
            if self._delayed_turn and not is_blocked:
                error = await self._attempt_delayed_turn(self._delayed_turn)
                return (error and error.retry_after) or 0
        return _BLOCKED_RETRY_SECONDS

    async def _retry_in_background(self, error: ErrorMessage) -> None:
        delay_seconds = error.retry_after or 0
        while self._delayed_turn:
            await asyncio.sleep(delay_seconds)
            async with self._host.lock:
                delay_seconds = await self._retry_delayed_turn()

    async def _wait_for_delayed_turn(self) -> None:
        while self._delayed_turn:
            delay_seconds = await self._retry_delayed_turn()
            async with self._host.socket.abort_on_disconnect():
                await asyncio.sleep(delay_seconds)

    def _release_delayed_turn(self) -> None:
        if self._retry_task and self._retry_task is not asyncio.current_task():
            self._retry_task.cancel()
        self._delayed_turn = self._retry_task = None

    def _convert_recognition(self, get_recognition: Callable[[], Recognition]) -> UserTurn | None:
        """Return None, without calling `get_recognition`, if the worker recognizes turns."""
        if not self._app_state.uses_recognizer_signs:
            return None
        return self._converter.convert_recognition(get_recognition())

    async def _commit_turn(
        self,
        build_turn: Callable[[], Awaitable[UserTurn | None]],
        buffer: TurnBuffer,
        end_offset: int,
        on_accepted: Callable[[], None],
        is_counted: bool = False,
    ) -> None:
        """Commit `buffer`, which need not be the open turn's. A rejection changes nothing.

        `is_counted` is true if the request has already counted toward the rate limit.
        """
        conversation, host = self._conversation, self._host
        if not is_counted:
            await self._app_state.rate_limiter.acquire_request(host.api_key)
        self._memory.check_growth(sum(block.nbytes for block in buffer.blocks))
        open_buffer, last_response_id = conversation.turn_buffer, conversation.last_response_id
        message = None
        async with conversation.admit_turn():
            if buffer is not open_buffer:
                self._select_buffer(buffer)
            try:
                message = await conversation.commit_turn(await build_turn(), host.cancel_response)
            finally:
                # With no await, so that the history is never saved without the progress.
                is_accepted = conversation.turn_buffer is not buffer
                if buffer is not open_buffer:
                    self._select_buffer(open_buffer)
                active = conversation.active_response
                has_response = active is not None and active.id > last_response_id
                if is_accepted:
                    self._record_turn(message, end_offset, has_response)
                    on_accepted()
                if has_response:
                    host.send_last_response()
        await self._acknowledge_turn(end_offset)
        if not has_response:
            await host.send_messages(message)

    def _select_buffer(self, buffer: TurnBuffer) -> None:
        self._conversation.clear_turn()  # and the worker's prefill of the previous buffer
        self._conversation.turn_buffer = buffer

    def _record_turn(
        self, message: TurnUnderstood | None, end_offset: int, has_response: bool
    ) -> None:
        """`message` is None if the model failed on the turn."""
        self._update_progress(offset=end_offset)
        if message:
            progress = self._serializer.input_progress
            message.turn_id = progress.last_turn_id + 1
            if not has_response:
                self._serializer.input_progress = progress.append_recent_turn(message)
            self._update_progress(last_turn_id=message.turn_id)

    def _update_progress(self, **fields: object) -> None:
        self._serializer.input_progress = self._serializer.input_progress.model_copy(update=fields)

    async def _acknowledge_turn(self, end_offset: int) -> None:
        """The frames before `end_offset` are committed or discarded, unless a turn is delayed."""
        if self._delayed_turn:
            return
        self._update_progress(offset=end_offset)
        self._context_offset, self._idle_chunk_count = end_offset, 0
        if self._sends_acknowledgments:
            await self._host.send_messages(InputAcknowledged(offset=end_offset))

    async def _acknowledge_idle_chunk(self, end_offset: int) -> None:
        """This offset is not stored, since a client states where its resent frames start."""
        self._idle_chunk_count += 1
        if self._idle_chunk_count >= _CONTEXT_CHUNK_COUNT:
            message = InputAcknowledged(offset=self._context_offset)
            self._context_offset, self._idle_chunk_count = end_offset, 0
            if self._sends_acknowledgments and not self._delayed_turn:
                await self._host.socket.send_message(message)
