"""Text and JSON logging, with request ids. Logs contain no user input and no secrets.

Exception messages and third-party log messages can quote either, so they are replaced by their
source location. Requests are logged by route template, because paths contain user input.
"""

import json
import logging
import re
import secrets
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import UTC, datetime
from http import HTTPMethod, HTTPStatus
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from signavox.metrics import REQUEST_DURATION_SECONDS
from signavox.settings import Settings

REQUEST_ID_HEADER = "X-Request-ID"
# The id of the current HTTP request or WebSocket connection.
current_request_id: ContextVar[str] = ContextVar("request_id", default="")

# By logger name, a pattern for the message prefix that precedes any interpolated value.
_SAFE_PREFIX_PATTERNS = {"asyncio": r"[^(<\n]*", "py.warnings": r".*?:\d+: \w+"}
# An incoming request id must be a UUID (hyphens optional), so that it cannot carry arbitrary text.
_UUID_PATTERN = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
_POLLED_ROUTES = ("/healthz", "/readyz", "/metrics")

logger = logging.getLogger(__name__)
# Log pipelines filter on this documented name.
request_logger = logging.getLogger("signavox.api.request_log")


def configure_logging(settings: Settings) -> None:
    """Replace the root handlers and exception hooks. Call only in a dedicated server process."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if settings.log_format == "json" else _TextFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("signavox").setLevel(settings.log_level.upper())
    logging.captureWarnings(True)
    sys.excepthook = lambda _, error, __: _log_uncaught_exception(error)
    threading.excepthook = lambda event: _log_uncaught_exception(event.exc_value)
    sys.unraisablehook = lambda event: _log_uncaught_exception(event.exc_value)


def _log_uncaught_exception(error: BaseException | None) -> None:
    logger.error("Uncaught exception", exc_info=error)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_build_log_entry(record))


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = _build_log_entry(record)
        del entry["logger"]
        prefix = [entry.pop("time"), entry.pop("level").upper(), entry.pop("message")]
        traceback_text = entry.pop("traceback", "")
        line = " ".join([*prefix, *(f"{name}={value}" for name, value in entry.items())])
        return f"{line}\n{traceback_text}".rstrip()


def _build_log_entry(record: logging.LogRecord) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "logger": record.name,
        "message": _redact_message(record).strip(),
    }
    if request_id := current_request_id.get():
        entry["request_id"] = request_id
    if record.exc_info and record.exc_info[1]:
        entry["traceback"] = "".join(_format_traceback(record.exc_info[1], set()))
    return entry | getattr(record, "fields", {})


def _redact_message(record: logging.LogRecord) -> str:
    if record.name.partition(".")[0] in ("signavox", "uvicorn"):
        return record.getMessage()
    pattern = _SAFE_PREFIX_PATTERNS.get(record.name)
    if pattern and (prefix := re.match(pattern, record.getMessage())):
        return prefix[0]
    return f"Redacted message from {record.pathname}:{record.lineno}"


def _format_traceback(error: BaseException, visited_ids: set[int]) -> Iterator[str]:
    """Yield the stack and type, but not the message, of each chained exception and `error`."""
    visited_ids.add(id(error))
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    grouped_errors = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for chained_error in (cause, *grouped_errors):
        if chained_error is not None and id(chained_error) not in visited_ids:
            yield from _format_traceback(chained_error, visited_ids)
    yield "Traceback (most recent call last):\n"
    yield from traceback.format_tb(error.__traceback__)
    yield f"{type(error).__module__}.{type(error).__qualname__}\n".removeprefix("builtins.")


class RequestLogMiddleware:
    """Assigns each request an id, and records the status and duration of HTTP requests."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            request_id = Headers(scope=scope).get(REQUEST_ID_HEADER, "")
            is_uuid = _UUID_PATTERN.fullmatch(request_id)
            current_request_id.set(request_id if is_uuid else secrets.token_hex(16))
        if scope["type"] != "http":
            # The WebSocket route does its own logging, so sending a block has no overhead here.
            return await self._app(scope, receive, send)
        start_time, status = time.monotonic(), HTTPStatus.INTERNAL_SERVER_ERROR.value

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = int(message["status"])
                MutableHeaders(scope=message)[REQUEST_ID_HEADER] = current_request_id.get()
            await send(message)

        try:
            return await self._app(scope, receive, send_and_record_status)
        finally:
            _log_request(scope, status, time.monotonic() - start_time)


def _log_request(scope: Scope, status: int, duration_seconds: float) -> None:
    route = getattr(scope.get("route"), "path", "other")
    REQUEST_DURATION_SECONDS.labels(route, status).observe(duration_seconds)
    method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "other"
    seconds = round(duration_seconds, 4)
    fields = {"method": method, "route": route, "status": status, "seconds": seconds}
    level = logging.DEBUG if route in _POLLED_ROUTES else logging.INFO
    request_logger.log(level, "Request", extra={"fields": fields})
