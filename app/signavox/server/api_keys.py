"""Matches credentials to API keys, and throttles the client addresses that guess them."""

import hmac
import math
import time
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import LRUCache

from signavox.errors import SignavoxError, TryAgain
from signavox.session.gcra import Gcra

_MAX_TRACKED_ADDRESSES = 50_000
# A header and both subprotocol forms. One handshake could otherwise try thousands of keys.
_MAX_CREDENTIALS = 3


class _FailureRecord(NamedTuple):
    arrival_time: float = 0  # GCRA theoretical arrival time
    credentials_hash: int | None = None


class KeyAuthenticator:
    """Past its limit, an address can use only the keys that it has already authenticated with.

    Accepting any other valid key would tell a guesser which guess was right.
    """

    def __init__(self, api_keys: Sequence[str], max_failures_per_minute: int) -> None:
        self._expected_credentials = [
            (credential, api_key) for api_key in api_keys for credential in _encode_key(api_key)
        ]
        self._max_failures, self._gcra = max_failures_per_minute, Gcra(max_failures_per_minute)
        self._failures = LRUCache[str, _FailureRecord](_MAX_TRACKED_ADDRESSES)
        self._known_clients = LRUCache[tuple[str, str], bool](_MAX_TRACKED_ADDRESSES)

    def authenticate_client(self, address: str, credentials: Sequence[str]) -> str:
        """Return the API key of the first valid credential, or "" if the server has no keys."""
        if not self._expected_credentials:
            return ""
        record, now = self._failures.get(address, _FailureRecord()), time.monotonic()
        retry_after = self._gcra.compute_retry_after(record.arrival_time, now)
        api_key, failed_credentials = None, []
        for credential in credentials[:_MAX_CREDENTIALS]:
            match = self._match_credential(credential)
            if match is not None and (retry_after <= 0 or (address, match) in self._known_clients):
                api_key, self._known_clients[address, match] = match, True
                break
            failed_credentials.append(credential)
        # A client that retries a revoked key is not guessing.
        credentials_hash = hash(tuple(failed_credentials))
        if retry_after <= 0 and failed_credentials and credentials_hash != record.credentials_hash:
            arrival_time = self._gcra.add_events(record.arrival_time, now, len(failed_credentials))
            self._failures[address] = _FailureRecord(arrival_time, credentials_hash)
        if api_key is not None:
            return api_key
        if retry_after > 0 and credentials:
            raise TryAgain(
                "rate_limited",
                "This address has sent too many invalid API keys; the limit "
                f"max_invalid_keys_per_minute is {self._max_failures}.",
                math.ceil(retry_after),
            )
        raise SignavoxError("unauthorized", "The API key is missing or invalid.")

    def _match_credential(self, credential: str) -> str | None:
        matching_keys = [
            api_key
            for expected, api_key in self._expected_credentials
            if hmac.compare_digest(expected, credential.encode())
        ]
        return matching_keys[0] if matching_keys else None


def _encode_key(api_key: str) -> tuple[bytes, bytes]:
    """The base64url form allows characters that a subprotocol forbids, such as `=` and `/`."""
    key_bytes = api_key.encode()
    return b"bearer." + key_bytes, b"bearer64." + urlsafe_b64encode(key_bytes).rstrip(b"=")
