"""Origin and Host checks. Every request goes to loopback; only headers name other hosts."""

import httpx
import pytest
from websockets.exceptions import InvalidStatus

from signavox.errors import SignavoxError
from signavox.server.app import create_app
from signavox.server.runner import serve_in_thread
from signavox.settings import Settings, load_settings
from signavox.translate import Translator
from websocket_client import connect_session

ALLOWED_ORIGIN, OTHER_ORIGIN = "https://allowed.example", "https://other.example"
ALLOW_HEADER = "Access-Control-Allow-Origin"


@pytest.fixture(scope="module")
def cors_server():
    origins = "HTTPS://Allowed.example:443/, capacitor://localhost"
    with serve_in_thread(Settings(port=0, allow_anonymous=True, allowed_origins=origins)) as url:
        yield url


@pytest.fixture(scope="module")
def http():
    with httpx.Client() as client:
        yield client


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "localhost.example"])
def test_non_loopback_host_requires_keys_or_allow_anonymous(host, tmp_path):
    def is_rejected(**overrides):
        # No socket is bound: if the check passes, loading the empty bundle directory fails.
        with pytest.raises(SignavoxError) as exc_info:
            create_app(Settings(bundle=tmp_path, **{"host": host} | overrides))
        return "SIGNAVOX_ALLOW_ANONYMOUS" in exc_info.value.message

    assert is_rejected()
    assert is_rejected(api_keys=" , ")
    for overrides in ({"api_keys": "key"}, {"allow_anonymous": True}, {"host": "::1"}):
        assert not is_rejected(**overrides)


@pytest.mark.parametrize(
    "origin", ["allowed.example", f"{ALLOWED_ORIGIN}/page", "https://*.example", "null"]
)
def test_malformed_allowed_origin_is_rejected(origin):
    with pytest.raises(SignavoxError, match="allowed_origins"):
        load_settings(allowed_origins=origin)


@pytest.mark.parametrize(
    ("origin", "headers", "expected_status"),
    [
        ("http://server.example:8000", {"Host": "Server.example:8000"}, 200),
        ("http://[::1]:8000", {"Host": "[::1]:8000"}, 200),
        ("https://server.example", {"Host": "server.example"}, 200),
        ("https://server.example", {"Host": "server.example:443"}, 200),
        ("https://server.example:8443", {"Host": "server.example"}, 200),
        ("https://server.example", {"X-Forwarded-Host": "server.example, inner"}, 200),
        ("https://server.example", {"Forwarded": 'proto=https;host="server.example"'}, 200),
        ("https://server.example", {"Sec-Fetch-Site": "same-origin"}, 200),
        (ALLOWED_ORIGIN, {}, 200),
        ("capacitor://localhost", {}, 200),
        (OTHER_ORIGIN, {"Host": "server.example", "Sec-Fetch-Site": "cross-site"}, 403),
        (f"{ALLOWED_ORIGIN}.other.example", {}, 403),
        ("http://allowed.example", {}, 403),
        ("http://localhost:3000", {"Host": "localhost:8000"}, 403),
        ("http://localhost:3000", {"Host": "localhost"}, 403),
        ("null", {}, 403),
        ("http://[", {}, 403),
    ],
)
def test_origin_check(cors_server, http, origin, headers, expected_status):
    response = http.get(f"{cors_server}/v1/model", headers={"Origin": origin, **headers})
    assert response.status_code == expected_status


def test_websocket_handshake_requires_an_allowed_origin(server, cors_server):
    for url, origin in ((server, server), (cors_server, ALLOWED_ORIGIN)):
        with connect_session(url, headers={"Origin": origin}) as session:
            assert session.ready["type"] == "session.ready"
    for url, origin in ((server, ALLOWED_ORIGIN), (cors_server, OTHER_ORIGIN)):
        with (
            pytest.raises(InvalidStatus) as exc_info,
            connect_session(url, headers={"Origin": origin}),
        ):
            pass
        assert exc_info.value.response.status_code == 403
        assert b"forbidden_origin" in exc_info.value.response.body


def test_cors_headers_cover_allowed_origins_and_error_responses(
    server, cors_server, http, monkeypatch
):
    preflight_headers = {
        "Origin": ALLOWED_ORIGIN,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    response = http.options(f"{server}/v1/gloss", headers=preflight_headers)
    assert (response.status_code, response.headers.get(ALLOW_HEADER)) == (403, None)
    response = http.options(f"{cors_server}/v1/gloss", headers=preflight_headers)
    assert (response.status_code, response.headers[ALLOW_HEADER]) == (200, ALLOWED_ORIGIN)
    monkeypatch.setattr(Translator, "gloss_text", lambda *_: 1 / 0)
    headers = {"Origin": ALLOWED_ORIGIN}
    response = httpx.post(f"{cors_server}/v1/gloss", json={"text": "Hi"}, headers=headers)
    assert (response.status_code, response.headers[ALLOW_HEADER]) == (500, ALLOWED_ORIGIN)
    assert "X-Request-ID" in response.headers["Access-Control-Expose-Headers"]
    assert len(response.headers["X-Request-ID"]) == 32


@pytest.mark.parametrize(
    ("host", "expected_status"),
    [
        ("localhost:9", 200),
        ("app.localhost", 200),
        ("[::1]:8000", 200),
        ("rebound.example:8000", 403),
        ("localhost.rebound.example", 403),
        ("127.0.0.1.rebound.example", 403),
    ],
)
def test_server_without_keys_checks_the_host_header(server, http, host, expected_status):
    same_origin_headers = {"Origin": f"http://{host}", "X-Forwarded-Host": "localhost"}
    for headers in ({}, same_origin_headers):
        response = http.get(f"{server}/v1/model", headers={"Host": host, **headers})
        assert response.status_code == expected_status
