"""A minimal WebSocket client, written from the protocol's documentation without `signavox`."""

import json
import struct
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

NOTICE_TYPES = ("turn.partial", "turn.discarded", "input.warning")


@dataclass
class MessageLog:
    """Received messages in order. Binary messages are parsed to the type `block`."""

    messages: list

    @property
    def done(self):
        return self.messages[-1]

    @property
    def frames(self):
        return np.concatenate([block["frames"] for block in self.filter_by_type("block")])

    @property
    def block_indices(self):
        return [block["index"] for block in self.filter_by_type("block")]

    def __add__(self, other):
        return MessageLog(self.messages + other.messages)

    def filter_by_type(self, message_type):
        return [message for message in self.messages if message["type"] == message_type]

    def assert_same_as(self, expected):
        """Assert that no block or caption is missing, duplicated, reordered or different."""
        assert self.block_indices == expected.block_indices
        assert self.filter_by_type("response.sign") == expected.filter_by_type("response.sign")
        assert self.done == expected.done
        np.testing.assert_allclose(self.frames, expected.frames, atol=1e-3)


class RawSession:
    """Messages about the open turn are not returned, but collected in `notices`."""

    def __init__(self, socket):
        self.socket, self.notices = socket, []
        self.ready = self.receive()

    def send(self, message_type, **fields):
        self.socket.send(json.dumps({"type": message_type, **fields}))

    def send_frames(self, frames):
        self.socket.send(np.asarray(frames, "<f4").tobytes())

    def send_turn(self, frames):
        self.send_frames(frames)
        self.send("turn.commit")

    def receive(self, timeout=20):
        data = self.socket.recv(timeout)
        if isinstance(data, str):
            message = json.loads(data)
            if message["type"] not in NOTICE_TYPES:
                return message
            self.notices.append(message)
            return self.receive(timeout)
        response_id, index, boundary, frame_count = struct.unpack("<IHBB", data[:8])
        frames = np.frombuffer(data[8:], "<f4").reshape(frame_count, 206)
        header = {"id": response_id, "index": index, "boundary": boundary}
        return {"type": "block", "frames": frames, **header}

    def receive_until(self, message_type="response.done"):
        messages = [self.receive()]
        while messages[-1]["type"] != message_type:
            messages.append(self.receive())
        return MessageLog(messages)

    def update_options(self, **options):
        self.send("session.update", **options)
        return self.receive()

    def receive_pending(self):
        """Return the messages that everything sent so far has caused."""
        self.send("session.update")
        return MessageLog(self.receive_until("session.updated").messages[:-1])

    def exchange_turn(self, frames):
        """Send a turn, and receive its complete response."""
        self.send_turn(frames)
        return self.receive_until()

    def start_turn(self, frames):
        """Send a turn, and receive its response up to the first block."""
        self.send_turn(frames)
        return self.receive_until("block")

    def build_resume_query(self, response_id=None, block_index=0):
        cursor = "" if response_id is None else f"&response={response_id}&block={block_index}"
        return f"?session={self.ready['session_id']}{cursor}"

    def receive_close_code(self):
        """Discard messages until the server closes the socket."""
        try:
            while True:
                self.receive()
        except ConnectionClosed as error:
            return error.rcvd.code


@contextmanager
def connect_session(server, query="", headers=None, subprotocols=None, **options):
    url = f"ws{server.removeprefix('http')}/v1/converse{query}"
    with connect(url, additional_headers=headers, subprotocols=subprotocols, max_queue=None) as ws:
        session = RawSession(ws)
        if options:
            assert session.update_options(**options)["type"] == "session.updated"
        yield session
