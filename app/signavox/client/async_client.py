"""The asyncio client: calls the REST routes and opens conversations."""

import asyncio
import json
import warnings
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, Unpack

import httpx
import numpy as np
import orjson
from pydantic_core import to_json

from signavox.client.arguments import DEFAULT_URL, ComposeArguments, FileArguments, SessionOptions
from signavox.client.conversation import AsyncConversation
from signavox.errors import SignavoxError, TryAgain
from signavox.formats.write import DataFormat
from signavox.motion.clip import Clip, SignSpan
from signavox.protocol.messages import RecognizedTurn
from signavox.protocol.schemas import GlossResponse


@dataclass(frozen=True)
class Composed(Clip):
    """A clip, with `warnings` for any input that was not signed as requested."""

    warnings: tuple[str, ...] = ()
    text_spans: tuple[tuple[int, int] | None, ...] = ()  # the source of each of `signs`


class AsyncClient:
    """Every failure raises `SignavoxError`, with the server's `code` if the server responded."""

    def __init__(
        self, url: str = DEFAULT_URL, api_key: str | None = None, timeout: float = 60
    ) -> None:
        self._url = url.rstrip("/").removesuffix("/v1/converse")
        if not self._url.startswith(("http://", "https://", "ws://", "wss://")):
            raise SignavoxError("invalid_url", f"{url!r} must start with http:// or https://.")
        # Completes both `http` and `ws`: it starts with `://`, or with `s://` for TLS.
        self._url_suffix = self._url.removeprefix("http").removeprefix("ws")
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._timeout = timeout
        self._http_client = httpx.AsyncClient(headers=self._headers, timeout=timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._http_client.aclose()

    async def gloss(self, text: str) -> GlossResponse:
        response = await self._post_json("gloss", {"text": text})
        return GlossResponse.model_validate_json(response.content)

    async def compose(
        self, text: str | None = None, **arguments: Unpack[ComposeArguments]
    ) -> Composed:
        response = await self._post_json("compose", {"text": text, **arguments})
        body = orjson.loads(response.content)
        # Later releases may add fields to a sign.
        get_span_fields = itemgetter("gloss", "start", "end", "source")
        signs = tuple(SignSpan(*get_span_fields(sign)) for sign in body["signs"])
        face = {name: np.array(weights, np.float32) for name, weights in body["face"].items()}
        frames = np.array(body["frames"], np.float32)
        spans = (sign.get("text_span") for sign in body["signs"])
        text_spans = tuple(span and (span[0], span[1]) for span in spans)
        return Composed(frames, body["fps"], signs, face, tuple(body["warnings"]), text_spans)

    async def compose_file(
        self, format: DataFormat, text: str | None = None, **arguments: Unpack[ComposeArguments]
    ) -> bytes:
        """Return the encoded file, and emit the server's warnings with `warnings.warn`."""
        response = await self._post_json("compose", {"text": text, "format": format, **arguments})
        for warning in json.loads(response.headers.get("SignaVox-Warnings", "[]")):
            warnings.warn(warning, stacklevel=2)
        return response.content

    async def recognize(
        self, path: str | Path, **arguments: Unpack[FileArguments]
    ) -> RecognizedTurn:
        """Upload the file at `path`, and recognize it as one turn. Its extension is its format."""
        try:
            content = await asyncio.to_thread(Path(path).read_bytes)
        except OSError as error:
            raise SignavoxError("unreadable_file", f"{path}: {error.strerror}.") from error
        fields = {"name": Path(path).name, **arguments}
        query = {name: str(value) for name, value in fields.items() if value is not None}
        response = await self._post_content("recognize", content, "application/octet-stream", query)
        return RecognizedTurn.model_validate_json(response.content)

    @asynccontextmanager
    async def converse(self, **options: Unpack[SessionOptions]) -> AsyncIterator[AsyncConversation]:
        """Open a conversation. The server deletes its history when the context exits."""
        url = f"ws{self._url_suffix}/v1/converse"
        conversation = AsyncConversation(url, self._headers, self._timeout)
        await conversation.open_session()
        try:
            await conversation.update(**options)
            yield conversation
        finally:
            await conversation.end_session()

    async def _post_json(self, route: str, body: dict[str, Any]) -> httpx.Response:
        return await self._post_content(route, to_json(body), "application/json")

    async def _post_content(
        self, route: str, content: bytes, media_type: str, query: dict[str, str] | None = None
    ) -> httpx.Response:
        url, headers = f"http{self._url_suffix}/v1/{route}", {"Content-Type": media_type}
        try:
            response = await self._http_client.post(
                url, content=content, headers=headers, params=query
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SignavoxError("unreachable", f"Cannot reach {self._url}: {error!r}") from error
        if response.is_success:
            return response
        try:
            server_error = SignavoxError(**response.json()["error"])
        except ValueError, KeyError, TypeError:
            server_error = SignavoxError(
                "http_error", f"{url} returned HTTP {response.status_code}."
            )
        if (retry_after := response.headers.get("Retry-After", "")).isdecimal():
            raise TryAgain(server_error.code, server_error.message, int(retry_after))
        raise server_error
