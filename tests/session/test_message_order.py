"""Responses are well formed for any sequence of client messages and reconnections."""

from contextlib import ExitStack

from hypothesis import given, settings
from hypothesis import strategies as st

from support import make_random_frames
from websocket_client import connect_session

ACTIONS = {
    "frames": lambda session: session.send_frames(make_random_frames(0, 21)),
    "commit": lambda session: session.send("turn.commit"),
    "clear": lambda session: session.send("turn.clear"),
    "create": lambda session: session.send("response.create", glosses="HELLO. YES"),
    "cancel": lambda session: session.send("response.cancel"),
    "truncate": lambda session: session.send("response.cancel", played_frames=3),
    "delete": lambda session: session.send("response.cancel", response_id=1, played_frames=0),
    "reset": lambda session: session.send("session.reset"),
    "manual": lambda session: session.send("session.update", reply="manual"),
    "paced": lambda session: session.send("session.update", reply="auto", lead_seconds=0, fps=30),
    "left-handed": lambda session: session.send("session.update", dominant_hand="left"),
    "invalid JSON": lambda session: session.socket.send("{"),
    "partial frame": lambda session: session.socket.send(b"\0" * 7),
}
# "frames" and "commit" have three times the weight of the other actions.
WEIGHTED_ACTIONS = [*["frames", "commit"] * 2, "resume", *ACTIONS]


class ProtocolChecker:
    """Validates each server message against the preceding ones."""

    def __init__(self):
        self.response_id, self.block_count, self.is_running = 0, 0, False

    def check_pending_messages(self, session, sentinel_seed):
        session.send("session.update", seed=sentinel_seed)
        while (message := session.receive()).get("seed") != sentinel_seed:
            self.check_message(message)

    def check_message(self, message):
        match message["type"]:
            case "response.start":
                assert (self.is_running, message["response_id"]) == (False, self.response_id + 1)
                self.response_id, self.block_count = message["response_id"], 0
                self.is_running = True
            case "block":
                assert self.is_running
                assert (message["id"], message["index"]) == (self.response_id, self.block_count)
                self.block_count += 1
            case "response.done":
                assert (self.is_running, message["response_id"]) == (True, self.response_id)
                assert message["status"] != "failed"
                assert message["frames"] <= 8 * self.block_count
                self.is_running = False
            case "error":
                assert message["code"] in ("empty_turn", "invalid_message", "invalid_frames")


@settings(max_examples=40)
@given(st.lists(st.sampled_from(WEIGHTED_ACTIONS), min_size=5, max_size=25))
def test_each_response_has_one_start_ordered_blocks_and_one_done(server, actions):
    checker = ProtocolChecker()
    with ExitStack() as stack:
        session = stack.enter_context(connect_session(server))
        for index, action in enumerate(actions):
            if action != "resume":
                ACTIONS[action](session)
                continue
            checker.check_pending_messages(session, index)
            if checker.is_running:
                query = session.build_resume_query(checker.response_id, checker.block_count)
                session = stack.enter_context(connect_session(server, query))
                assert session.ready["last_response_id"] == checker.response_id
        session.send("response.cancel")
        checker.check_pending_messages(session, 99)
        session.send("session.end")
    assert not checker.is_running
