"""Kiosk mode, with the mock tracker and a controlled clock."""

import numpy as np
import pytest
from playwright.sync_api import expect

from browser_mocks import (
    MOCK_CAMERA_SCRIPT,
    STEPPED_VIDEO_SCRIPT,
    make_rest_rows,
    mock_tracker,
    play_rows,
    project_frames,
)
from support import compose_frames

# The idle timeout and the camera's retry interval elapse only through `fireTimer(delay)`.
MANUAL_TIMERS_SCRIPT = """
const [nativeSetTimeout, timerCallbacks] = [setTimeout, new Map()];
window.setTimeout = (callback, delay) =>
  [5000, 777000].includes(delay)
    ? void timerCallbacks.set(delay, callback)
    : nativeSetTimeout(callback, delay);
window.fireTimer = (delay) => void timerCallbacks.get(delay)();
window.cameraErrorName = "NotFoundError";
"""


@pytest.fixture(scope="module")
def camera_flags():
    return ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"]


def test_kiosk_recovers_its_camera_and_erases_each_visit(open_tab, translator):
    script = MOCK_CAMERA_SCRIPT + STEPPED_VIDEO_SCRIPT + MANUAL_TIMERS_SCRIPT
    path = "/?kiosk&absent_seconds=2&idle_seconds=777"
    tab = open_tab(path, script=script, set_up=mock_tracker, stage=False)
    page = tab.page
    tab.pause_replies()
    expect(page.locator("#converse-error")).to_have_text("No camera was found.")
    page.evaluate("window.cameraErrorName = null, fireTimer(5000)")
    hello_rows = project_frames(compose_frames(translator, "HELLO"))

    def start_visit():
        expect(page.locator("#connection")).to_have_text("Connected")
        tab.wait_until("sentMessages.at(-1).input === 'landmarks'")
        play_rows(tab, make_rest_rows(0.2))
        expect(page.locator("#camera-state")).to_contain_text("Ready")
        play_rows(tab, np.concatenate([make_rest_rows(1), hello_rows, make_rest_rows(2)]))
        tab.wait_for_reply(1)
        tab.seek_to(1e9)
        # Response ids and the choice of reply both restart with the history.
        assert page.evaluate("signavox.player.clip.id") == 1
        expect(page.locator("#transcript q")).to_have_text(["Hello.", "Hello. How are you?"])

    def assert_visits_erased(visit_count):
        assert len(tab.get_sent_messages("session.end")) == visit_count
        assert page.evaluate("signavox.player.clip") is None
        assert "HELLO" not in page.text_content("#stage")
        expect(page.locator("#transcript")).to_be_empty()

    start_visit()
    expect(page.locator("#converse-error")).to_be_empty()
    for selector in ("#canvas", "#self-view", ".user-turn q", ".reply-turn q"):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
    assert page.locator(":is(a, button, input, select):not(#transcript *):visible").count() == 0

    # A visitor who is out of view briefly keeps the conversation.
    for _ in range(2):
        play_rows(tab, np.concatenate([np.zeros((45, 258)), make_rest_rows(0.2)]))
    expect(page.locator(".reply-turn")).to_have_count(1)
    play_rows(tab, np.zeros((51, 258)))
    assert_visits_erased(1)

    start_visit()
    page.evaluate("fireTimer(777000)")
    assert_visits_erased(2)
