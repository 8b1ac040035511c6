"""The `speed` and `encoding` session options."""

import numpy as np
import pytest

from signavox.client import Client
from signavox.motion.frame import FRAME_SIZE
from signavox.protocol.messages import Block

REQUESTS = {
    "model": lambda conversation: conversation.ask(glosses="POSS-1p NAME fs-PRIYA"),
    "client": lambda conversation: conversation.say(glosses="MOTHER COOK fs-PILAF. THANK-YOU"),
}


def request_clip(server, source, **options):
    with Client(server) as client, client.converse(lead_seconds=3600, seed=0, **options) as session:
        return REQUESTS[source](session).clip()


@pytest.mark.parametrize("source", REQUESTS)
def test_speed_scales_the_duration_and_keeps_every_sign(server, source):
    expected = request_clip(server, source)
    for speed in (0.5, 2):
        clip = request_clip(server, source, speed=speed)
        assert [span.gloss for span in clip.signs] == [span.gloss for span in expected.signs]
        assert len(clip.frames) == pytest.approx(len(expected.frames) / speed, abs=16)


def test_float16_blocks_have_the_same_motion(server):
    expected, actual = (request_clip(server, "model", encoding=e) for e in ("float32", "float16"))
    assert actual.frames.dtype == np.float32
    np.testing.assert_array_equal(actual.frames, actual.frames.astype(np.float16))
    np.testing.assert_allclose(actual.frames, expected.frames, atol=1e-3)


def test_float16_block_has_two_little_endian_bytes_per_value():
    message = Block(1, 0, 0, np.ones((8, FRAME_SIZE), np.float32), "float16").to_bytes()
    assert message[8:] == b"\x00\x3c" * 8 * FRAME_SIZE
