"""Counts each API key's requests and sessions across all gateways, in Redis."""

import asyncio
import contextlib
from typing import Any

from signavox.cluster.connection import ClusterConnection
from signavox.cluster.scripts import ACQUIRE_REQUEST_SCRIPT, ACQUIRE_SESSION_SCRIPT
from signavox.session.gcra import RATE_WINDOW_SECONDS
from signavox.session.rate_limits import hash_api_key

# The latency that an unresponsive Redis adds to each request, until the connection times out.
_REDIS_TIMEOUT_SECONDS = 0.25
_MICROSECONDS_PER_SECOND = 1_000_000


class RedisCounter:
    def __init__(self, connection: ClusterConnection) -> None:
        self._connection = connection
        self._session_counts: dict[str, int] = {}
        connection.register_scripts(ACQUIRE_REQUEST_SCRIPT, ACQUIRE_SESSION_SCRIPT)
        connection.callbacks.on_join.append(self._restore_session_counts)

    async def acquire_request(self, api_key: str, emission_interval_seconds: float) -> float:
        interval_us = int(emission_interval_seconds * _MICROSECONDS_PER_SECOND)
        window_us = RATE_WINDOW_SECONDS * _MICROSECONDS_PER_SECOND
        arguments = hash_api_key(api_key), interval_us, window_us
        return await self._run_script(ACQUIRE_REQUEST_SCRIPT, *arguments) / _MICROSECONDS_PER_SECOND

    async def acquire_session(
        self, api_key: str, storage_key: str, local_session_count: int, max_sessions: int
    ) -> bool:
        self._session_counts[api_key] = local_session_count
        arguments = self._connection.member_id, hash_api_key(api_key), local_session_count
        limit_arguments = storage_key, max_sessions
        return not await self._run_script(ACQUIRE_SESSION_SCRIPT, *arguments, *limit_arguments)

    def update_session_count(self, api_key: str, local_session_count: int) -> None:
        self._session_counts[api_key] = local_session_count
        arguments = self._connection.member_id, hash_api_key(api_key), local_session_count
        self._connection.enqueue_script(ACQUIRE_SESSION_SCRIPT, arguments, lambda _: None)

    def _restore_session_counts(self) -> None:
        for api_key, session_count in self._session_counts.items():
            self.update_session_count(api_key, session_count)

    async def _run_script(self, script: str, *arguments: Any) -> int:
        """Run `script`, failing open: return 0 (allow) if Redis does not respond."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REDIS_TIMEOUT_SECONDS):
                return await self._connection.run_script(script, *arguments) or 0
        return 0
