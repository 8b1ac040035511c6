"""A mock OpenAI-compatible server on the loopback interface."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def make_response(text, finish_reason="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return 200, {}, json.dumps({"choices": [choice]}).encode()


class ChatMock(ThreadingHTTPServer):
    """`respond(last_message)` gives text, chunks, (status, headers, body) or None to disconnect."""

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.respond = respond
        self.requests = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.llm = {"llm_url": self.url, "llm_model": "mock"}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "headers": self.headers, **body})
        message = body["messages"][-1]["content"]
        response = self.server.respond(json.loads(message) if message.startswith('"') else message)
        if response is None:
            return
        if isinstance(response, Iterator):
            self.send_events(response)
            return
        status, headers, content = (
            make_response(response) if isinstance(response, str) else response
        )
        # The client may have timed out.
        with suppress(ConnectionError):
            self.send_response(status)
            for name, value in {"Content-Length": str(len(content)), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    def send_events(self, chunks):
        """Stream each text of `chunks`. A None drops the connection."""
        with suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for text in chunks:
                if text is None:
                    return
                event = json.dumps({"choices": [{"delta": {"content": text}}]})
                self.wfile.write(f"data: {event}\n\n".encode())
            self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, *_):
        pass


@contextmanager
def chat_mock(respond):
    with ChatMock(respond) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()
