import json

import httpx
import numpy as np
import pytest

from signavox.server.runner import serve_in_thread
from signavox.settings import load_settings
from support import compose_frames
from websocket_client import connect_session


@pytest.fixture(scope="module")
def http(server):
    with httpx.Client(base_url=server, timeout=60) as client:
        yield client


def test_composing_glossed_sentences_equals_composing_text(http):
    text = "I don't have 25 cats. Where is Bob?"
    gloss_result = http.post("/v1/gloss", json={"text": text}).json()
    sentences = gloss_result["sentences"]
    assert gloss_result["glosses"] == [
        gloss for sentence in sentences for gloss in sentence["glosses"]
    ]
    assert {"NOT", "25", "fs-BOB"} <= set(gloss_result["glosses"])
    composed = http.post("/v1/compose", json={"text": text}).json()
    text_spans = [sign["text_span"] for sign in composed["signs"]]
    assert text_spans == gloss_result["text_spans"]
    assert text[slice(*text_spans[gloss_result["glosses"].index("fs-BOB")])] == "Bob"
    composed["signs"] = [sign | {"text_span": None} for sign in composed["signs"]]
    assert http.post("/v1/compose", json={"sentences": sentences}).json() == composed
    assert [sign["gloss"] for sign in composed["signs"]] == gloss_result["glosses"]
    assert {len(weights) for weights in composed["face"].values()} == {len(composed["frames"])}
    assert (composed["fps"], composed["transition"], composed["warnings"]) == (25, "braid", [])


@pytest.mark.parametrize("glosses", ["hello fs-J-O", ["HELLO", "fs-JO"]])
def test_glosses_accept_a_string_or_a_list(http, translator, glosses):
    request = {"glosses": glosses, "transition": "interpolate"}
    frames = http.post("/v1/compose", json=request).json()["frames"]
    np.testing.assert_allclose(frames, compose_frames(translator, "HELLO fs-JO"), atol=1e-5)


@pytest.mark.parametrize("file_format", ["npz", "glb", "vrma", "bvh", "pose"])
def test_file_response_has_a_warnings_header(http, file_format):
    response = http.post("/v1/compose", json={"text": "hello 世\r\n界", "format": file_format})
    assert response.headers["content-disposition"].endswith(f'.{file_format}"')
    assert "世" in json.loads(response.headers["signavox-warnings"])[0]
    assert len(response.content) > 1000


def test_warnings_header_is_truncated(http):
    glosses = [f"ZZ{number}" for number in range(80)]
    response = http.post("/v1/compose", json={"glosses": glosses, "format": "npz"})
    *included, summary = json.loads(response.headers["signavox-warnings"])
    assert summary.startswith(f"{80 - len(included)} more")


def test_lexicon_search_pagination_and_sign_lookup(http, translator):
    assert http.get("/v1/lexicon?q=Thanks").json()["signs"][0]["gloss"] == "THANK-YOU"
    number = http.get("/v1/lexicon?q=twenty five").json()["signs"][0]
    assert (number["gloss"], number["source"]) == ("25", "number")
    first_page = http.get("/v1/lexicon?limit=5").json()
    assert first_page["total"] == len(translator.lexicon.entries)
    assert http.get("/v1/lexicon?offset=3&limit=2").json()["signs"] == first_page["signs"][3:]
    sign = http.get("/v1/lexicon/ix-1p").json()
    expected = translator.lexicon.get_sign("IX-1p").frames
    np.testing.assert_allclose(sign["frames"], expected, atol=1e-5)


def test_skeleton_maps_frame_columns_to_joints_and_bones(http):
    skeleton = http.get("/v1/skeleton").json()
    assert {len(column) for column in skeleton.values()} == {55}
    joint = skeleton["joints"].index("right_index1")
    row = [skeleton[key][joint] for key in ("parents", "vrm_bones", "frame_columns")]
    assert row == [21, "rightIndexProximal", 116]


def test_health_metrics_and_openapi_routes(http):
    assert [http.get(path).status_code for path in ("/healthz", "/readyz", "/docs")] == [200] * 3
    assert "signavox_sessions" in http.get("/metrics").text
    assert "/v1/compose" in http.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("route", "body", "status", "code", "expected_message"),
    [
        ("compose", "{", 422, "invalid_request", "JSON"),
        ("compose", "{}", 422, "invalid_request", "exactly one"),
        ("compose", '{"text": "a", "glosses": "A"}', 422, "invalid_request", "exactly one"),
        ("compose", '{"text": "a", "format": "fbx"}', 422, "invalid_request", "format"),
        ("compose", '{"text": "a", "speed": NaN}', 422, "limit_exceeded", "speed"),
        ("compose", '{"glosses": "wh[A"}', 422, "invalid_glosses", "wh"),
        ("compose", '{"sentences": [{"glosses": []}]}', 422, "unsignable", "no glosses"),
        ("compose", '{"glosses": "A\\ud800"}', 422, None, ""),
        ("gloss", '{"text": "a \\ud800"}', 422, None, ""),
        ("gloss", json.dumps({"text": "a" * 5001}), 422, "limit_exceeded", "max_text_characters"),
        ("gloss", " " * (2 << 20), 413, "request_too_large", "max_request_bytes"),
        ("lexicon/ZYX", None, 404, "unknown_gloss", "ZYX"),
        ("lexicon?limit=1001", None, 422, "invalid_request", "limit"),
        ("unknown-route", None, 404, "not_found", ""),
    ],
    ids=lambda value: str(value)[:24],
)
def test_error_response_format(http, route, body, status, code, expected_message):
    headers = {"content-type": "application/json"}
    method = "POST" if body else "GET"
    response = http.request(method, f"/v1/{route}", content=body, headers=headers)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (status, code or "invalid_request")
    assert expected_message in error["message"]


def test_body_limit_applies_without_content_length(http):
    assert http.post("/v1/gloss", content=iter([b" " * 600_000] * 2)).status_code == 413


def test_api_keys_protect_rest_and_websocket(monkeypatch):
    monkeypatch.setenv("SIGNAVOX_API_KEYS", "first, second")
    with serve_in_thread(load_settings(port=0)) as server:
        headers = {"Authorization": "Bearer second"}
        assert httpx.get(f"{server}/v1/skeleton", headers=headers).status_code == 200
        assert httpx.get(f"{server}/v1/skeleton").json()["error"]["code"] == "unauthorized"
        assert httpx.get(f"{server}/readyz").status_code == 200
        with (
            connect_session(server, headers={"Authorization": "Bearer third"}) as invalid_key,
            connect_session(server, headers=headers) as header_auth,
            connect_session(
                server, subprotocols=["signavox.v1", "bearer.first"]
            ) as subprotocol_auth,
        ):
            assert invalid_key.ready["code"] == "unauthorized"
            assert header_auth.ready["type"] == subprotocol_auth.ready["type"] == "session.ready"
