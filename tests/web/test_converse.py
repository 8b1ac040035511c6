"""The Converse view's transcript, typed turns and connection, in Chromium."""

import numpy as np
from playwright.sync_api import expect

from browser_mocks import SERVER_OUTAGE_SCRIPT
from signavox.protocol import messages

# While `isBackoffFrozen`, a reconnection's delay never elapses.
FREEZE_BACKOFF_SCRIPT = """
const nativeSetTimeout = setTimeout;
window.setTimeout = (callback, delay) =>
  window.isBackoffFrozen && delay >= 200 ? 0 : nativeSetTimeout(callback, delay);
"""
GET_FRAME_SCRIPT = "[...signavox.player.clip.frames[signavox.player.position]]"


def open_converse_tab(open_tab, **options):
    tab = open_tab("/#converse", stage=False, **options)
    tab.pause_replies()
    return tab


def type_turn(tab, text):
    tab.page.fill("#turn", text)
    tab.page.press("#turn", "Enter")


def test_reply_is_revealed_as_signed_held_when_stopped_and_replayable(open_tab):
    tab = open_converse_tab(open_tab)
    page, reply = tab.page, tab.page.locator(".reply-turn").first
    type_turn(tab, "Hello")
    tab.wait_for_reply(1)
    assert [message["text"] for message in tab.get_sent_messages("turn.commit")] == ["Hello"]
    assert page.evaluate("sentFrameMessageCount") == 0
    expect(page.locator("#turn")).to_have_value("")
    signs = page.evaluate("signavox.player.clip.signs")
    assert [sign["gloss"] for sign in signs] == ["HELLO", "HOW", "IX-2p"]
    for sign_count, english in [(0, ""), (1, "Hello."), (2, "Hello."), (3, "Hello. How are you?")]:
        tab.seek_to(signs[sign_count - 1]["start"] if sign_count else 0)
        glosses = [sign["gloss"] for sign in signs[:sign_count]]
        expect(reply.locator("q")).to_have_text(english)
        expect(reply.locator("p")).to_have_text(" ".join(glosses))
        expect(page.locator("#captions button")).to_have_text(glosses)
    reply.get_by_role("button", name="IX-2p").click()
    expect(reply.locator(".gloss-detail")).to_have_text("IX-2p: you (pointing)")

    # An answer during the last sign leaves the question in the transcript.
    held_frame, position = page.evaluate(GET_FRAME_SCRIPT), signs[-1]["start"]
    type_turn(tab, "Hello")
    tab.wait_for_reply(2)
    expect(reply.locator("q")).to_have_text("Hello. How are you?")
    expect(reply.locator("small")).to_be_empty()
    assert tab.get_sent_messages("response.cancel")[0]["played_frames"] == position + 1
    np.testing.assert_allclose(page.evaluate(GET_FRAME_SCRIPT), held_frame, atol=0.1)

    stop_position = page.evaluate("signavox.player.clip.signs[0].start")
    tab.seek_to(stop_position)
    held_frame = page.evaluate(GET_FRAME_SCRIPT)
    page.click("#stop")
    assert page.evaluate(GET_FRAME_SCRIPT) == held_frame
    expect(page.locator(".reply-turn q").last).not_to_be_empty()

    reply.get_by_role("button", name="Replay").click()
    assert page.evaluate("[signavox.player.position, signavox.player.lastFrame]") == [0, position]
    expect(page.locator("#captions button")).to_have_text(["HELLO", "HOW", "IX-2p"])


def test_tapping_a_gloss_commits_an_alternative_with_the_same_markers(open_tab):
    tab = open_converse_tab(open_tab)
    page = tab.page
    type_turn(tab, "Hello")
    tab.wait_for_reply(1)
    understood = messages.TurnUnderstood(
        glosses=["IX-2p", "KNOW", "CAT"],
        confidence=0.8,
        confidences=[0.9, 0.9, 0.7],
        english="Do you know a cat?",
        alternatives=[[], [], [{"gloss": "DOG", "confidence": 0.2}]],
        marks=[{"kind": "yes_no", "start": 0, "end": 3}],
    )
    tab.inject_messages(understood, messages.ResponseStart(response_id=1))
    signed_turn = page.locator(".user-turn.signed")
    done_fields = {"response_id": 1, "status": "completed", "frames": 0, "glosses": []}
    tab.inject_messages(messages.ResponseDone(**done_fields, understood=False))
    expect(signed_turn).to_contain_text("Tap a sign to correct it.")
    for gloss, choice, expected_glosses in [
        ("CAT", "DOG", "IX-2p KNOW DOG"),
        ("KNOW", "Remove", "IX-2p CAT"),
    ]:
        signed_turn.get_by_role("button", name=gloss).click()
        signed_turn.get_by_role("button", name=choice).click()
        expect(page.locator(".corrected small").last).to_have_text(
            f"Understood: {expected_glosses}"
        )
        assert tab.get_sent_messages("turn.commit")[-1]["glosses"] == f"yes_no[{expected_glosses}]"
    expect(page.locator(".corrected q").first).to_contain_text("dog")
    expect(signed_turn).to_contain_class("superseded")


def test_turn_typed_after_a_server_restart_is_sent_at_once_in_a_new_session(open_tab):
    tab = open_converse_tab(open_tab, script=SERVER_OUTAGE_SCRIPT + FREEZE_BACKOFF_SCRIPT)
    page = tab.page
    tab.expected_errors.append("/stopped")
    type_turn(tab, "Hello")
    tab.wait_for_reply(1)
    page.evaluate("window.isBackoffFrozen = true, stopServer()")
    tab.wait_until("failedHandshakeCount")
    expect(page.locator("#connection")).to_contain_text("Reconnecting")
    page.evaluate("restartServer()")
    type_turn(tab, "Hello")
    tab.wait_for_reply(2)
    expect(page.locator(".note")).to_contain_text("The server restarted")
    expect(page.locator(".pending-turn")).to_have_count(0)
    expect(page.locator("#converse-error")).to_be_empty()
    expect(page.locator("#connection")).to_have_text("Connected")


def test_phone_layout_shows_the_transcript_and_varied_suggestions(open_tab):
    topics = ["shopping", "pets", "work", "travel"]
    model_info = {"suggestions": [f"{topic} {index}" for topic in topics for index in range(50)]}
    tab = open_converse_tab(
        open_tab,
        size=(390, 664),
        set_up=lambda page: page.route("**/v1/model", lambda route: route.fulfill(json=model_info)),
    )
    page = tab.page
    expect(page.locator("#suggestions button")).to_have_text([f"{topic} 0" for topic in topics])
    page.click("#other-suggestions")
    expect(page.locator("#suggestions button")).to_have_text([f"{topic} 1" for topic in topics])

    for reply_count in (1, 2, 3):
        type_turn(tab, "Hello")
        tab.wait_for_reply(reply_count)
        tab.seek_to(1e9)
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 390]
    for selector in ("#stage", "#connection", ".reply-turn q", "#turn", "#camera"):
        expect(page.locator(selector).last).to_be_in_viewport(ratio=0.99)
