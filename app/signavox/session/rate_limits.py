"""Limits on each API key's request rate and concurrent sessions.

A gateway checks its local counters first, then the cluster's. The cluster check fails open, so an
outage relaxes a limit and never blocks a request.
"""

import hashlib
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Protocol

from signavox.errors import TryAgain
from signavox.limits import Limits
from signavox.session.gcra import Gcra


class DistributedCounter(Protocol):
    """Counts across all gateways. If the counts are unavailable, everything is allowed."""

    async def acquire_request(self, api_key: str, emission_interval_seconds: float) -> float:
        """Count a request and return 0, or return the seconds until it would be allowed."""

    async def acquire_session(
        self, api_key: str, storage_key: str, local_session_count: int, max_sessions: int
    ) -> bool:
        """Whether this gateway may have `local_session_count` sessions, including `storage_key`."""

    def update_session_count(self, api_key: str, local_session_count: int) -> None: ...


class RateLimiter:
    """A server without API keys passes `api_key=""`, which has no limits."""

    def __init__(
        self, limits: Limits, distributed_counter: DistributedCounter | None = None
    ) -> None:
        self._limits, self._counter = limits, distributed_counter
        self._gcra = Gcra(limits.max_key_requests_per_minute)
        self._arrival_times: dict[str, float] = {}  # by API key
        # By API key, then storage key. A session briefly has two while one displaces the other.
        self._socket_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    async def acquire_request(self, api_key: str) -> None:
        """Count one request, or raise `rate_limited`. A rejected request is not counted."""
        if not api_key:
            return
        arrival_time, now = self._arrival_times.get(api_key, 0), time.monotonic()
        emission_interval = self._gcra.emission_interval
        if not (retry_after := self._gcra.compute_retry_after(arrival_time, now)):
            self._arrival_times[api_key] = self._gcra.add_events(arrival_time, now)
            if self._counter is None:
                return
            if not (retry_after := await self._counter.acquire_request(api_key, emission_interval)):
                return
            self._arrival_times[api_key] -= emission_interval
        max_requests = self._limits.max_key_requests_per_minute
        raise _make_limit_error("max_key_requests_per_minute", max_requests, retry_after)

    @asynccontextmanager
    async def acquire_session(self, api_key: str, storage_key: str) -> AsyncIterator[None]:
        """Count a session for the duration of the context, or raise `rate_limited`."""
        if not api_key:
            yield
            return
        socket_counts = self._socket_counts[api_key]
        socket_counts[storage_key] += 1
        try:
            if socket_counts[storage_key] == 1:
                await self._check_session_limit(api_key, storage_key)
            yield
        finally:
            socket_counts[storage_key] -= 1
            if not socket_counts[storage_key]:
                del socket_counts[storage_key]
            if self._counter:
                self._counter.update_session_count(api_key, len(socket_counts))

    async def _check_session_limit(self, api_key: str, storage_key: str) -> None:
        local_count, limit = len(self._socket_counts[api_key]), self._limits.max_key_sessions
        is_allowed = local_count <= limit
        if is_allowed and self._counter:
            is_allowed = await self._counter.acquire_session(
                api_key, storage_key, local_count, limit
            )
        if not is_allowed:
            raise _make_limit_error("max_key_sessions", limit, retry_after=1)


def hash_api_key(api_key: str) -> str:
    """Return the digest that is stored instead of `api_key`."""
    return hashlib.sha256(api_key.encode()).hexdigest()


def _make_limit_error(limit_name: str, limit: int, retry_after: float) -> TryAgain:
    seconds = math.ceil(retry_after)
    message = f"This API key is rate limited; the limit {limit_name} is {limit}."
    return TryAgain("rate_limited", f"{message} Try again in {seconds} s.", seconds)
