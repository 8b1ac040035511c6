"""Per-key rate limits. The rates are low enough that no quota refills during a test."""

from contextlib import ExitStack

import httpx
import pytest
from redis import Redis

from signavox.client import Client, TryAgain
from signavox.cluster import rate_limits as redis_rate_limits
from signavox.limits import Limits
from signavox.server.runner import serve_in_thread
from signavox.session import rate_limits
from signavox.settings import Settings
from support import LONG_LEASE_SETTINGS, TIMEOUT_SECONDS, compose_frames, start_redis, wait_until
from websocket_client import connect_session

API_KEYS = [f"key-{number}" for number in range(9)]
LOW_LIMITS = {
    "api_keys": API_KEYS,
    "max_key_requests_per_minute": 3,
    "max_key_sessions": 1,
    "braid": False,
}


@pytest.fixture(scope="module")
def unused_keys():
    return iter(API_KEYS)


@pytest.fixture
def auth_headers(unused_keys):
    return {"Authorization": f"Bearer {next(unused_keys)}"}


@pytest.fixture(scope="module")
def cluster():
    with start_redis() as redis, pytest.MonkeyPatch.context() as monkeypatch, ExitStack() as stack:
        monkeypatch.setattr(redis_rate_limits, "_REDIS_TIMEOUT_SECONDS", TIMEOUT_SECONDS)
        settings = Settings(port=0, redis=redis.url, **LOW_LIMITS, **LONG_LEASE_SETTINGS)
        yield redis, *(stack.enter_context(serve_in_thread(settings)) for _ in range(2))


def post_gloss(url, headers):
    body = {"text": "Hello"}
    return httpx.post(f"{url}/v1/gloss", json=body, headers=headers, timeout=TIMEOUT_SECONDS)


def hits_session_limit(url, headers):
    with connect_session(url, headers=headers) as session:
        return "max_key_sessions" in session.ready.get("message", "")


async def test_rate_limit_allows_a_burst_and_reports_exact_retry_after(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(rate_limits, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    rate_limiter = rate_limits.RateLimiter(Limits(max_key_requests_per_minute=6))
    for key in ["key"] * 6 + ["other"] + [""] * 9:
        await rate_limiter.acquire_request(key)
    for elapsed_seconds, expected_retry_after in ((0, 10), (9.5, 1)):
        now[0] += elapsed_seconds
        with pytest.raises(TryAgain) as exc_info:
            await rate_limiter.acquire_request("key")
        assert exc_info.value.retry_after == expected_retry_after
    now[0] += 0.5
    await rate_limiter.acquire_request("key")


def test_standalone_server_counts_sessions_commits_and_requests(translator):
    frames = compose_frames(translator, "HELLO")
    headers, other_headers = ({"Authorization": f"Bearer {key}"} for key in API_KEYS[:2])
    with serve_in_thread(Settings(port=0, **LOW_LIMITS)) as url:
        with connect_session(url, headers=headers) as session:
            assert session.exchange_turn(frames).done["status"] == "completed"
            assert hits_session_limit(url, headers)
            assert not hits_session_limit(url, other_headers)
            session.send_frames(frames)
            for message_type, fields in (
                ("turn.commit", {}),
                ("response.create", {"glosses": "HELLO"}),
            ):
                session.send(message_type, **fields)
                error = session.receive()
                assert (error["code"], error["fatal"]) == ("rate_limited", False)
                assert 1 < error["retry_after"] <= 20
            with connect_session(url, session.build_resume_query(), headers=headers) as resumed:
                assert resumed.ready["resumed"]
        with Client(url, API_KEYS[0]) as client, pytest.raises(TryAgain) as exc_info:
            client.gloss("Hello")
        assert (exc_info.value.code, exc_info.value.retry_after > 1) == ("rate_limited", True)
        assert httpx.get(f"{url}/readyz", headers=headers).is_success


def test_rate_limit_is_shared_by_gateways(cluster, auth_headers):
    redis, first_url, second_url = cluster
    responses = [post_gloss(url, auth_headers) for url in [first_url, second_url] * 2 + [first_url]]
    assert [response.status_code for response in responses] == [200, 200, 200, 429, 429]
    assert 1 < int(responses[3].headers["Retry-After"]) <= 20
    with Redis.from_url(redis.url) as client:
        assert all(client.pttl(name) > 0 and b"key-" not in name for name in client.scan_iter())


def test_session_limit_is_shared_by_gateways_and_allows_migration(cluster, auth_headers):
    redis, first_url, second_url = cluster
    with connect_session(first_url, headers=auth_headers) as session:
        assert hits_session_limit(second_url, auth_headers)
        with connect_session(
            second_url, session.build_resume_query(), headers=auth_headers
        ) as resumed:
            assert resumed.ready["resumed"]
    with Redis.from_url(redis.url) as client:
        count_keys = client.keys("signavox:seats:*")
        assert count_keys
        wait_until(lambda: not any(int(n) for name in count_keys for n in client.hvals(name)))
    assert not hits_session_limit(first_url, auth_headers)


def test_session_counts_are_restored_after_redis_restarts(cluster, auth_headers):
    redis, first_url, second_url = cluster
    with connect_session(first_url, headers=auth_headers):
        redis.kill()
        redis.start()
        with Redis.from_url(redis.wait_until_listening().url) as client:
            wait_until(lambda: client.keys("signavox:session:*"))
        wait_until(lambda: "Redis" not in httpx.get(f"{second_url}/readyz").text)
        assert hits_session_limit(second_url, auth_headers)


@pytest.mark.parametrize("failure_mode", ["suspend", "kill"])
def test_gateway_falls_back_to_local_rate_limit_without_redis(
    cluster, auth_headers, failure_mode, monkeypatch
):
    redis, first_url, _ = cluster
    monkeypatch.setattr(redis_rate_limits, "_REDIS_TIMEOUT_SECONDS", 0.01)
    getattr(redis.process, failure_mode)()
    assert [post_gloss(first_url, auth_headers).status_code for _ in range(4)] == [
        200,
        200,
        200,
        429,
    ]
