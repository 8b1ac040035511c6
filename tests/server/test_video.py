import io
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from http.client import HTTPConnection

import av
import httpx
import pytest

from signavox.formats import video

REQUEST = {"text": "Hello \U0001f600", "size": "64x48", "fps": 5}


def post_video(server, **fields):
    return httpx.post(f"{server}/v1/video", json=REQUEST | fields, timeout=60)


@pytest.fixture
def blocked_writer(monkeypatch):
    """Replace the writer with one that reports progress until it is released or cancelled."""

    class BlockedWriter:
        started, released, exited = threading.Event(), threading.Event(), threading.Event()

        def write_video(self, stream, path, suffix, options):
            self.path = path
            self.started.set()
            try:
                while not self.released.wait(0.01):
                    options.report_progress(0, 1)
                path.write_bytes(b"video")
            finally:
                self.exited.set()

    writer = BlockedWriter()
    monkeypatch.setattr(video, "write_video", writer.write_video)
    yield writer
    writer.released.set()


@pytest.mark.parametrize(
    ("format", "media_type", "codec"),
    [
        ("mp4", "video/mp4", "h264"),
        ("webm", "video/webm", "vp9"),
        ("mov", "video/quicktime", "prores"),
    ],
)
def test_response_is_the_requested_video(server, format, media_type, codec):
    response = post_video(server, format=format, background="red")
    assert response.headers["content-type"] == media_type
    assert "cannot be signed" in json.loads(response.headers["signavox-warnings"])[0]
    composed = httpx.post(f"{server}/v1/compose", json={"text": "Hello", "fps": 5}).json()
    with av.open(io.BytesIO(response.content)) as container:
        assert container.streams.video[0].name == codec
        images = [frame.to_image() for frame in container.decode()]
    assert (len(images), images[0].size) == (len(composed["frames"]), (64, 48))
    assert images[0].getpixel((1, 1)) == pytest.approx((255, 0, 0), abs=6)


def test_full_queue_rejects_videos_and_does_not_delay_other_routes(server, blocked_writer):
    with ThreadPoolExecutor(5) as executor:
        futures = [executor.submit(post_video, server) for _ in range(5)]
        rejection = next(as_completed(futures, timeout=30)).result()
        assert httpx.post(f"{server}/v1/compose", json={"text": "Hi"}, timeout=30).is_success
        blocked_writer.released.set()
    assert (rejection.status_code, "max_pending_videos" in rejection.text) == (503, True)
    assert sorted(future.result().status_code for future in futures) == [200] * 4 + [503]


def test_disconnection_cancels_rendering_and_removes_the_file(server, blocked_writer):
    body = json.dumps(REQUEST)
    connection = HTTPConnection(server.removeprefix("http://"))
    connection.request("POST", "/v1/video", body, {"Content-Type": "application/json"})
    assert blocked_writer.started.wait(30)
    connection.close()
    assert blocked_writer.exited.wait(30)
    deadline = time.monotonic() + 30
    while blocked_writer.path.parent.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({"format": "gif"}, "'mp4', 'webm' or 'mov'"),
        ({"size": "big"}, "size must be WIDTHxHEIGHT"),
        ({"size": "1920x1080"}, "max_video_pixels is 921600"),
        ({"background": "transparent"}, "background transparent needs .webm or .mov"),
        ({"text": "Hello. " * 12, "fps": 120, "speed": 0.25}, "max_video_frames is 3000"),
        ({"text": None, "glosses": "HELLO", "captions": "english"}, "needs text"),
    ],
)
def test_invalid_request_is_rejected(server, fields, expected_message):
    response = post_video(server, **fields)
    assert response.status_code == 422
    assert expected_message in response.json()["error"]["message"]
