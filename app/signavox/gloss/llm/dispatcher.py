"""Concurrent LLM requests, with a concurrency limit, a timeout and an LRU cache."""

import asyncio
import logging
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, cast

from cachetools import LRUCache

from signavox.gloss.llm.client import (
    ChatCompletion,
    ChatEndpoint,
    ChatMessages,
    LLMRequestError,
    RetryingClient,
)
from signavox.gloss.llm.prompt import IncompleteCompletionError, InvalidCompletionError
from signavox.gloss.llm.settings import MODEL_LOAD_TIMEOUT_SECONDS, LLMSettings

_logger = logging.getLogger(__name__)

_CACHE_SIZE = 10_000
_MAX_PENDING_REQUESTS = 256


class PreparedRequest[Result](NamedTuple):
    messages: ChatMessages
    max_tokens: int
    # Raises `InvalidCompletionError`.
    validate_completion: Callable[[ChatCompletion], Result]


type RequestBuilder[Source, Result] = Callable[[Source], PreparedRequest[Result]]


def create_endpoint(settings: LLMSettings) -> ChatEndpoint:
    api_key = settings.llm_key.get_secret_value() if settings.llm_key else None
    return ChatEndpoint(
        settings.llm_url or "", settings.llm_model or "", api_key, settings.llm_options
    )


class LLMDispatcher:
    """Thread-safe: mutable state is accessed only from a dedicated event loop thread."""

    def __init__(self, settings: LLMSettings) -> None:
        self._settings = settings
        self._client = RetryingClient(create_endpoint(settings), settings)
        self._cache: LRUCache[Hashable, Any] = LRUCache(_CACHE_SIZE)
        self._pending_count = 0
        self._shielded_task: asyncio.Task[Any] | None = None
        self._loop = asyncio.new_event_loop()
        # Retrieval can block for hundreds of milliseconds, which would delay the loop's timeouts.
        self._build_executor = ThreadPoolExecutor(1, "signavox-retrieval")
        threading.Thread(
            target=_run_loop, args=[self._loop], name="signavox-llm", daemon=True
        ).start()
        weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)

    def submit_sources[Source: Hashable, Result](
        self, sources: Sequence[Source], build_request: RequestBuilder[Source, Result]
    ) -> Future[dict[Source, Result | str]]:
        """Map each source to its result or an error message, within `llm_timeout_seconds`.

        A source is its own cache key, so each `build_request` needs a distinct source type.
        """
        coroutine = self._translate_sources(sources, build_request)
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def _translate_sources[Source: Hashable, Result](
        self, sources: Sequence[Source], build_request: RequestBuilder[Source, Result]
    ) -> dict[Source, Result | str]:
        results = {source: self._cache[source] for source in sources if source in self._cache}
        queue = [source for source in reversed(dict.fromkeys(sources)) if source not in results]
        if self._pending_count >= _MAX_PENDING_REQUESTS:
            return results | dict.fromkeys(queue, f"{_MAX_PENDING_REQUESTS} requests are pending.")
        timeout_seconds = self._settings.llm_timeout_seconds
        deadline = self._loop.time() + timeout_seconds

        # At most `llm_concurrency` tasks per request, so long requests cannot starve others.
        async def drain_queue() -> None:
            while queue:
                source = queue.pop()
                async with self._client.semaphore:
                    coroutine = self._translate_source(source, build_request, deadline)
                    task = asyncio.create_task(coroutine)
                    results[source] = await self._shield_oldest_task(task)

        self._pending_count += 1
        try:
            async with asyncio.timeout_at(deadline), asyncio.TaskGroup() as group:
                for _ in range(min(len(queue), self._settings.llm_concurrency)):
                    group.create_task(drain_queue())
        except TimeoutError:
            _logger.warning("LLM request timed out (llm_timeout_seconds=%g).", timeout_seconds)
        finally:
            self._pending_count -= 1
        timeout_error = f"the request timed out after {timeout_seconds:g} s."
        return dict.fromkeys(sources, timeout_error) | results

    def _shield_oldest_task[T](self, task: asyncio.Task[T]) -> asyncio.Future[T]:
        """Let one request at a time outlive its caller's timeout.

        Ollama aborts a model load when the connection that triggered it closes.
        """
        if self._shielded_task and not self._shielded_task.done():
            return task
        self._shielded_task = task
        timeout_seconds = max(MODEL_LOAD_TIMEOUT_SECONDS, self._settings.llm_timeout_seconds + 1)
        timer = self._loop.call_later(timeout_seconds, task.cancel)
        task.add_done_callback(lambda _: timer.cancel())
        return asyncio.shield(task)

    async def _translate_source[Source: Hashable, Result](
        self, source: Source, build_request: RequestBuilder[Source, Result], deadline: float
    ) -> Result | str:
        result: Result | str
        # Another request may have cached `source` while this one waited for the semaphore.
        if source in self._cache:
            return cast("Result | str", self._cache[source])
        try:
            messages, max_tokens, validate_completion = await self._loop.run_in_executor(
                self._build_executor, build_request, source
            )
            completion = await self._client.request_completion(messages, max_tokens, deadline)
            result = validate_completion(completion)
        except InvalidCompletionError as error:
            result = f"the completion is invalid: {error}."
            if isinstance(error, IncompleteCompletionError):
                return result
        except LLMRequestError as error:
            _logger.warning("LLM request failed: %s", error)
            return str(error)
        except Exception as error:
            # Fall back to the rules. Log only the type, as the message may contain user text.
            _logger.error("The LLM engine failed with %s.", type(error).__name__)
            return f"the LLM engine failed ({type(error).__name__})."
        self._cache[source] = result
        return result


def _run_loop(loop: asyncio.AbstractEventLoop) -> None:
    loop.run_forever()
    loop.close()
