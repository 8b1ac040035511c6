"""Client for OpenAI-compatible chat completions. Errors never contain API keys or messages."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx
import orjson

from signavox.errors import SignavoxError
from signavox.gloss.llm.parameters import AdaptiveParameters, find_rejected_parameter
from signavox.gloss.llm.settings import LLMSettings

_MAX_RESPONSE_BYTES = 1 << 20
_REJECTION_STATUSES = (400, 422)
_INITIAL_BACKOFF_SECONDS = 0.2
# Caps Retry-After, so that an erroneous value cannot disable the LLM indefinitely.
_MAX_PAUSE_SECONDS = 600

type ChatMessages = Sequence[Mapping[str, Any]]
# Receives each piece of a streamed completion.
type TextListener = Callable[[str], None]


class LLMRequestError(Exception):
    """A failed request. `retry_after_seconds` is the delay that the server requested, if any."""

    def __init__(
        self, reason: str, retryable: bool = False, retry_after_seconds: float | None = None
    ) -> None:
        super().__init__(reason)
        self.retryable = retryable
        self.retry_after_seconds = retry_after_seconds


class RequestRejectedError(LLMRequestError):
    """The request body is invalid. `parameter` is the field that the endpoint named, if any."""

    def __init__(self, status: int, parameter: str | None) -> None:
        suffix = f" for the parameter {parameter}" if parameter else ""
        super().__init__(f"the endpoint returned HTTP status {status}{suffix}.")
        self.parameter = parameter


class ChatCompletion(NamedTuple):
    text: str
    is_truncated: bool
    has_reasoning: bool = False


def create_http_client() -> httpx.AsyncClient:
    """Ignore proxies and redirects, so that requests reach only the configured server."""
    return httpx.AsyncClient(
        trust_env=False,
        follow_redirects=False,
        # SSL_CERT_FILE still applies, for servers with a private certificate authority.
        verify=httpx.create_ssl_context(trust_env=True),
        timeout=None,
        limits=httpx.Limits(max_connections=None),
    )


@dataclass(frozen=True)
class ChatEndpoint:
    url: str  # up to and including /v1
    model: str
    api_key: str | None = field(default=None, repr=False)
    # Overrides for fields of the request body. None removes a field.
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._build_request_url()
        api_key = (self.api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise SignavoxError("invalid_setting", "The LLM API key must be printable ASCII.")

    def request_completion_sync(
        self, messages: ChatMessages, timeout_seconds: float, **options: Any
    ) -> ChatCompletion:
        """Blocking `request_completion`, for threads with no running event loop."""

        async def send_request() -> ChatCompletion:
            async with create_http_client() as client, asyncio.timeout(timeout_seconds):
                return await self.request_completion(client, messages, **options)

        try:
            return asyncio.run(send_request())
        except TimeoutError:
            reason = f"the request timed out after {timeout_seconds:g} s."
            raise LLMRequestError(reason, retryable=True) from None

    async def request_completion(
        self, http_client: httpx.AsyncClient, messages: ChatMessages, **options: Any
    ) -> ChatCompletion:
        """Send one request. It has no timeout unless the caller applies one."""
        parameters = {"temperature": 0.0, **options, **self.options}
        parameters = {name: value for name, value in parameters.items() if value is not None}
        return await self.send_request(http_client, messages, parameters)

    async def send_request(
        self,
        http_client: httpx.AsyncClient,
        messages: ChatMessages,
        parameters: Mapping[str, Any],
        on_text: TextListener | None = None,
    ) -> ChatCompletion:
        """As `request_completion`, with no default `parameters`. With `on_text`, it streams."""
        body = {"model": self.model, "messages": messages, "stream": on_text is not None}
        body = {k: v for k, v in {**body, **self.options, **parameters}.items() if v is not None}
        url, api_key = self._build_request_url(), (self.api_key or "").strip()
        headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        content = bytearray()
        try:
            async with http_client.stream("POST", url, json=body, headers=headers) as response:
                if not response.is_success and response.status_code not in _REJECTION_STATUSES:
                    raise _make_status_error(response)
                if on_text and "text/event-stream" in response.headers.get("Content-Type", ""):
                    return await _read_event_stream(response, on_text)
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > _MAX_RESPONSE_BYTES:
                        raise LLMRequestError(f"the response exceeds {_MAX_RESPONSE_BYTES} bytes.")
        except httpx.HTTPError as error:
            reason = f"the request failed ({type(error).__name__})."
            raise LLMRequestError(reason, retryable=True) from None
        if not response.is_success:
            raise RequestRejectedError(response.status_code, _parse_rejected_parameter(content))
        if completion := _parse_completion(content):
            if on_text and completion.text:
                on_text(completion.text)
            return completion
        # LM Studio returns status 200 for an unknown path.
        raise LLMRequestError(f"the response is not a chat completion.{_format_path_hint(url)}")

    def _build_request_url(self) -> httpx.URL:
        with suppress(httpx.InvalidURL):
            url = httpx.URL(self.url.strip())
            # httpx logs URLs, so they must not contain credentials.
            is_valid = url.host and not url.userinfo and (url.port or 0) < 1 << 16
            if is_valid and url.scheme in ("http", "https"):
                path = url.path.rstrip("/").removesuffix("/chat/completions")
                return url.copy_with(path=f"{path}/chat/completions")
        message = "The LLM URL must look like http://127.0.0.1:8080/v1, with no user or password."
        raise SignavoxError("invalid_setting", message)


async def _read_event_stream(response: httpx.Response, on_text: TextListener) -> ChatCompletion:
    """An error is not retryable once `on_text` has had text, which a retry would repeat."""
    text, has_reasoning = "", False
    with suppress(httpx.HTTPError):
        async for line in response.aiter_lines():
            if response.num_bytes_downloaded > _MAX_RESPONSE_BYTES:
                raise LLMRequestError(f"the response exceeds {_MAX_RESPONSE_BYTES} bytes.")
            if (data := line.removeprefix("data:").strip()) == "[DONE]":
                return ChatCompletion(text, False, has_reasoning)
            if line.startswith("data:") and (chunk := _parse_completion(data, "delta")):
                text, has_reasoning = text + chunk.text, has_reasoning or chunk.has_reasoning
                on_text(chunk.text)
                if chunk.is_truncated:
                    return ChatCompletion(text, True, has_reasoning and not text)
    raise LLMRequestError("the stream ended before the completion did.", retryable=not text)


def _parse_completion(content: bytearray | str, key: str = "message") -> ChatCompletion | None:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        choice = orjson.loads(content)["choices"][0]
        message = choice[key]
        if isinstance(text := message.get("content") or "", str):
            is_truncated = choice.get("finish_reason") == "length"
            # Ollama returns `reasoning`, llama.cpp `reasoning_content`, and OpenAI neither.
            has_reasoning = message.get("reasoning") or message.get("reasoning_content")
            has_reasoning = has_reasoning or "think>" in text or (is_truncated and not text.strip())
            return ChatCompletion(text, is_truncated, bool(has_reasoning))
    return None


def _parse_rejected_parameter(content: bytearray) -> str | None:
    with suppress(ValueError, AttributeError):
        body = orjson.loads(content)
        return find_rejected_parameter(body.get("error", body))
    return None


def _format_path_hint(url: httpx.URL) -> str:
    has_version = url.path.endswith("/v1/chat/completions")
    return "" if has_version else " The base URL usually ends in /v1."


def _make_status_error(response: httpx.Response) -> LLMRequestError:
    status = response.status_code
    reason = f"the endpoint returned HTTP status {status}."
    if status in (404, 405):
        reason += _format_path_hint(response.url) or " Check the URL and the model name."
    if status not in (408, 429) and status < 500:
        return LLMRequestError(reason)
    delay_seconds = _parse_retry_after(response.headers.get("Retry-After", ""))
    if delay_seconds is None and status == 429:
        delay_seconds = 1
    return LLMRequestError(reason, retryable=True, retry_after_seconds=delay_seconds)


def _parse_retry_after(header: str) -> float | None:
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return None


class RetryingClient:
    """Retries with exponential backoff, on one event loop. Hold `semaphore` during each request."""

    def __init__(self, endpoint: ChatEndpoint, settings: LLMSettings) -> None:
        self.http_client = create_http_client()
        self.semaphore = asyncio.Semaphore(settings.llm_concurrency)
        self._endpoint = endpoint
        self._parameters = AdaptiveParameters(endpoint.options)
        self._max_retries = settings.llm_retries
        self._paused_until = 0.0

    async def request_completion(
        self,
        messages: ChatMessages,
        max_tokens: int,
        deadline: float,
        on_text: TextListener | None = None,
    ) -> ChatCompletion:
        """Fail immediately if a Retry-After pause would end after `deadline` (event loop time)."""
        loop, retry_count = asyncio.get_running_loop(), 0
        while True:
            while (pause_seconds := self._paused_until - loop.time()) > 0:
                if self._paused_until >= deadline:
                    raise LLMRequestError("the endpoint's Retry-After pause exceeds the timeout.")
                await asyncio.sleep(pause_seconds)
            try:
                return await self._send_adapted_request(messages, max_tokens, on_text)
            except LLMRequestError as error:
                if error.retry_after_seconds is not None:
                    # The pause applies to all requests to this endpoint.
                    resume_time = loop.time() + min(error.retry_after_seconds, _MAX_PAUSE_SECONDS)
                    self._paused_until = max(self._paused_until, resume_time)
                if (
                    not error.retryable
                    or retry_count == self._max_retries
                    or loop.time() > deadline
                ):
                    raise
            await asyncio.sleep(_INITIAL_BACKOFF_SECONDS * 2**retry_count)
            retry_count += 1

    async def _send_adapted_request(
        self, messages: ChatMessages, max_tokens: int, on_text: TextListener | None
    ) -> ChatCompletion:
        """Resend after a rejection or a truncation, as long as the parameters change."""
        while True:
            parameters = self._parameters.build_parameters(max_tokens)
            try:
                completion = await self._endpoint.send_request(
                    self.http_client, messages, parameters, on_text
                )
            except RequestRejectedError as error:
                self._parameters.record_rejection(error.parameter, parameters)
                if self._parameters.build_parameters(max_tokens) == parameters:
                    raise
                continue
            if completion.has_reasoning:
                self._parameters.record_reasoning()
            is_adapted = self._parameters.build_parameters(max_tokens) != parameters
            if not (completion.is_truncated and is_adapted) or (on_text and completion.text):
                return completion
