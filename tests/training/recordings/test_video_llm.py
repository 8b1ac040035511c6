import base64
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import av
import numpy as np
import pytest
from PIL import Image

from signavox_training.data.recordings import clip_cache, extraction
from signavox_training.data.recordings.extraction import ExtractionConfig
from signavox_training.data.recordings.index import IndexRow
from signavox_training.data.recordings.video_llm import (
    API_KEY_ENV_VAR,
    VideoLLM,
    render_frame_images,
)


class MockChatHandler(BaseHTTPRequestHandler):
    """Serves `server.responses` in order: completion text, an HTTP status, or a raw body."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        response = self.server.responses.pop(0)
        if response is None:
            return
        self.send_response(response if isinstance(response, int) else 200)
        self.end_headers()
        completion = {"choices": [{"message": {"content": str(response)}}]}
        self.wfile.write(
            response if isinstance(response, bytes) else json.dumps(completion).encode()
        )


@pytest.fixture
def mock_server():
    with HTTPServer(("127.0.0.1", 0), MockChatHandler) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def clip_analyzer(tmp_path, clip_factory, mock_server, monkeypatch):
    """A function that analyzes an untrimmed 64-frame clip with the given model responses."""
    # Avatar rendering is slow and has its own test.
    blank = Image.new("RGB", (200, 200), "white")
    monkeypatch.setattr(
        extraction, "render_frame_images", lambda *args, **_: [blank] * len(args[-1])
    )
    np.save(tmp_path / "a.npy", clip_factory("NAME")[0])
    (tmp_path / clip_cache.CACHE_DIRECTORY_NAME).mkdir()
    model = VideoLLM(f"http://127.0.0.1:{mock_server.server_port}/v1/", "eyes")

    def analyze_clip(*responses, gloss="NAME"):
        mock_server.responses = list(responses)
        clip = (IndexRow(file="a.npy", gloss=gloss), gloss)
        config = ExtractionConfig(trim=False, video_llm=model)
        return clip_cache.process_clip(tmp_path, tmp_path, config, clip).analysis

    return analyze_clip


def test_two_stage_refinement_narrows_span(clip_analyzer, mock_server, monkeypatch):
    monkeypatch.setenv(API_KEY_ENV_VAR, "made-up")
    fenced_json = 'Sure:\n```json\n{"start": 023, "end": "#42"}```'
    analysis = clip_analyzer('{"start": 20, "end": 46}', fenced_json)
    assert (analysis.start, analysis.end, analysis.notes) == (22, 42, [])
    path, key, body = mock_server.requests[1]
    assert (path, key, body["temperature"]) == ("/v1/chat/completions", "Bearer made-up", 0)
    *images, prompt = body["messages"][0]["content"]
    assert "from 16 to 50" in prompt["text"]
    jpeg = base64.b64decode(images[0]["image_url"]["url"].partition(",")[2])
    assert np.asarray(Image.open(io.BytesIO(jpeg)))[:40, :, 1].min() < 100


def test_single_frame_is_selected_for_letter(clip_analyzer):
    analysis = clip_analyzer('{"frame": 30}', gloss="fs-A")
    assert (analysis.start, analysis.end) == (29, 30)


def test_invalid_second_response_falls_back_to_first_span(clip_analyzer):
    analysis = clip_analyzer('{"start": 20, "end": 46}', '{"start": 1, "end": 64}')
    assert (analysis.start, analysis.end) == (19, 46)


@pytest.mark.parametrize(
    "response",
    [
        "A man waves.",
        '{"start": 40, "end": 20}',
        '{"start": 1, "end": 2}',
        '{"start": 0, "end": 99}',
    ],
)
def test_invalid_response_falls_back_to_coarse_span(clip_analyzer, response):
    analysis = clip_analyzer(response)
    assert (analysis.start, analysis.end, analysis.is_final) == (0, 64, True)
    assert "was not used" in analysis.notes[0]


@pytest.mark.parametrize("failure", [500, 401, None, b"<html>", b'{"choices": []}'])
def test_failed_request_falls_back_and_is_retried(clip_analyzer, failure):
    analysis = clip_analyzer(failure)
    assert (analysis.start, analysis.end, analysis.is_final) == (0, 64, False)
    assert clip_analyzer(*['{"start": 20, "end": 46}'] * 2).start == 19


def test_images_are_decoded_from_video_or_rendered(tmp_path, clip_factory):
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        stream = file.add_stream("mpeg4", 50, width=64, height=48)
        for gray_level in range(0, 200, 10):
            image = Image.new("RGB", (64, 48), (gray_level,) * 3)
            file.mux(stream.encode(av.VideoFrame.from_image(image)))
        file.mux(stream.encode())
    frames = clip_factory("NAME")[0]
    images = render_frame_images(tmp_path / "a.mp4", frames, [1, 8])
    assert [np.mean(image) for image in images] == pytest.approx([20, 160], abs=14)
    (image,) = render_frame_images(tmp_path / "a.mp4", frames, [1], offset_seconds=0.2)
    assert np.mean(image) == pytest.approx(120, abs=14)
    rest_image, sign_image = render_frame_images(tmp_path / "a.npy", frames, [0, 30])
    assert rest_image != sign_image
