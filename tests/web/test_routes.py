"""The HTTP routes that the page depends on: static assets and /v1/convert."""

import tempfile

import httpx
import numpy as np
import pytest

from signavox.formats.write import encode
from signavox.motion.clip import Clip
from signavox.server.runner import serve_in_thread
from signavox.settings import Settings
from support import make_random_frames


@pytest.fixture
def http_client(server):
    with httpx.Client(base_url=server, timeout=60) as client:
        yield client


def test_assets_have_compression_cache_and_csp_headers(http_client, static_directory):
    response = http_client.get("/")
    headers = response.headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert (headers["content-encoding"], headers["cache-control"]) == ("gzip", "no-cache")
    assert http_client.get("/", headers={"If-None-Match": headers["etag"]}).status_code == 304
    uncompressed = http_client.get("/", headers={"Accept-Encoding": "identity"})
    assert "content-encoding" not in uncompressed.headers
    assert uncompressed.content == response.content
    chunk_name = next(static_directory.glob("chunk-*")).name
    assert "immutable" in http_client.get(f"/assets/{chunk_name}").headers["cache-control"]
    notices = http_client.get("/assets/notices.txt").text
    assert all(name in notices for name in ("three 0.", "three-vrm"))
    for name in ("absent.js", "..%2Fpackage.json"):
        assert http_client.get(f"/assets/{name}").json()["error"]["code"] == "not_found"


def test_mediapipe_files_are_served_with_their_license(http_client, static_directory):
    (wasm_path,) = static_directory.glob("mediapipe/*/*.wasm")
    directory_url = f"/assets/mediapipe/{wasm_path.parent.name}"
    response = http_client.get(f"{directory_url}/{wasm_path.name}")
    assert response.content == wasm_path.read_bytes()
    assert response.headers["content-type"] == "application/wasm"
    assert "immutable" in response.headers["cache-control"]
    assert "'unsafe-eval'" not in http_client.get("/").headers["content-security-policy"]
    for suffix in (f"/{wasm_path.parent.name}/absent.js", "/%2E%2E/index.html", ""):
        assert http_client.get(f"/assets/mediapipe{suffix}").status_code == 404
    assert http_client.get(f"{directory_url}/holistic.task").content.startswith(b"PK")
    notices = http_client.get("/assets/notices.txt").text
    for package in ("@mediapipe/holistic", "@mediapipe/tasks-vision"):
        assert "Apache License" in notices.partition(package)[2][:200]


def test_convert_reads_a_large_file_and_deletes_temporary_files(http_client, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    frames = make_random_frames(0, frame_count=1000)
    data = encode(Clip(frames, 30), "npz")
    assert len(data) > Settings().max_request_bytes
    clip = http_client.post("/v1/convert", params={"name": "../My turn.NPZ"}, content=data).json()
    assert clip["fps"] == 30
    np.testing.assert_array_equal(np.float32(clip["frames"]), frames)
    assert http_client.post("/v1/convert?name=truncated.npz", content=data[:999]).status_code == 422
    assert list(tmp_path.iterdir()) == []


def test_convert_resamples_to_max_fps(http_client):
    data = encode(Clip(make_random_frames(0, frame_count=24), 240), "json")
    assert http_client.post("/v1/convert?name=fast.json", content=data).json()["fps"] == 120


@pytest.mark.parametrize(
    ("name", "data", "expected_message"),
    [
        ("a.json", b"", "a.json: It is empty"),
        ("a.pkl", b"x", "a.pkl: The file contains pickled"),
        ("turn", b"x", "turn: Files with no extension"),
        ("slow.json", encode(Clip(np.zeros((601, 206), np.float32), 1), "json"), "max_output"),
    ],
    ids=["empty", "pickled", "no_extension", "too_long"],
)
def test_convert_rejects_an_invalid_file_with_a_specific_message(
    http_client, name, data, expected_message
):
    response = http_client.post("/v1/convert", params={"name": name}, content=data)
    assert response.status_code == 422
    assert expected_message in response.json()["error"]["message"]


def test_convert_enforces_api_key_and_max_upload_bytes():
    with serve_in_thread(Settings(port=0, api_keys=["key"], max_upload_bytes=100)) as server:
        url, headers = f"{server}/v1/convert?name=a.json", {"Authorization": "Bearer key"}
        assert httpx.post(url, content=b"{}").status_code == 401
        assert httpx.post(url, content=b" " * 100, headers=headers).status_code == 422
        for body in (b" " * 101, iter([b" " * 60] * 2)):
            response = httpx.post(url, content=body, headers=headers)
            assert response.status_code == 413
            assert "max_upload_bytes is 100" in response.json()["error"]["message"]
