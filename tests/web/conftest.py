import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from signavox.server.page import STATIC_DIR
from support import report_missing_dependency

TIMEOUT_SECONDS = 60
expect.set_options(timeout=TIMEOUT_SECONDS * 1000)
# The views work without the avatar, and software rendering dominates a test's run time.
_DISABLE_STAGE_SCRIPT = """
const nativeGetContext = HTMLCanvasElement.prototype.getContext;
HTMLCanvasElement.prototype.getContext = function (...args) {
  return this.id === "canvas" ? null : nativeGetContext.apply(this, args);
};
"""
# Records the JSON messages that are sent, each with the number of earlier binary messages.
_RECORD_SOCKET_SCRIPT = """
Object.assign(window, { sentMessages: [], sentFrameMessageCount: 0 });
const nativeSend = WebSocket.prototype.send;
WebSocket.prototype.send = function (data) {
  window.latestSocket = this;
  if (typeof data !== "string") sentFrameMessageCount++;
  else sentMessages.push({ ...JSON.parse(data), frameMessageCount: sentFrameMessageCount });
  nativeSend.call(this, data);
};
"""
# A request that the content security policy fails to block must not reach a real host.
_LOOPBACK_ONLY_FLAGS = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@pytest.fixture(scope="module")
def camera_flags():
    """Chromium flags, which a test module overrides to provide a fake camera."""
    return []


@pytest.fixture(scope="session")
def static_directory():
    if not STATIC_DIR.is_dir():
        report_missing_dependency(f"{STATIC_DIR} does not exist: pip install builds it")
    return STATIC_DIR


# Not session-scoped: Playwright occupies this thread's event loop, which async tests need.
@pytest.fixture(scope="module")
def browser(static_directory, camera_flags):
    if not (chromium_path := shutil.which("chromium")):
        report_missing_dependency("chromium is not on PATH")
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", *_LOOPBACK_ONLY_FLAGS, *camera_flags]
        yield playwright.chromium.launch(executable_path=chromium_path, args=flags)


class BrowserTab:
    """A Playwright page that records console errors and requested URLs."""

    def __init__(self, page, server):
        self.page, self.server = page, server
        self.allowed_origins = [server]
        self.errors, self.expected_errors, self.urls = [], [], []
        page.on("console", lambda entry: entry.type == "error" and self.errors.append(entry.text))
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on("request", lambda request: self.urls.append(request.url))
        page.on("websocket", lambda socket: self.urls.append("http" + socket.url[2:]))

    def wait_until(self, expression):
        """Poll `expression`. `wait_for_function` needs eval, which the page's CSP blocks."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self.page.evaluate(f"Boolean({expression})"):
            assert time.monotonic() < deadline, (expression, self.errors)
            self.page.wait_for_timeout(30)

    def get_sent_messages(self, message_type=None):
        sent_messages = self.page.evaluate("sentMessages")
        return [message for message in sent_messages if message_type in (None, message["type"])]

    def inject_messages(self, *messages):
        """Deliver `messages` to the page, as if the server had sent them."""
        script = "data => latestSocket.dispatchEvent(new MessageEvent('message', { data }))"
        for message in messages:
            self.page.evaluate(script, message.model_dump_json())

    def pause_replies(self):
        """Replies load paused, so that they have unplayed frames however slowly the test runs."""
        self.page.evaluate("() => { signavox.play = signavox.show }")

    def wait_for_reply(self, reply_count):
        """Wait until the transcript has `reply_count` replies, and the last one has all frames."""
        expect(self.page.locator(".reply-turn")).to_have_count(reply_count)
        self.wait_until("signavox.player.clip?.streaming === false")

    def seek_to(self, position):
        self.page.evaluate(f"signavox.player.seek({position})")

    def get_clip(self):
        return self.page.evaluate("JSON.parse(JSON.stringify(signavox.player.clip))")

    def pause_at(self, position):
        self.page.evaluate(f"signavox.player.pause(), signavox.player.seek({position})")
        self.wait_until("signavox.stage.isIdle")

    def assert_no_errors_or_external_requests(self):
        for error in self.errors:
            assert any(expected in error for expected in self.expected_errors), error
        allowed_prefixes = (f"blob:{self.server}/", *(f"{url}/" for url in self.allowed_origins))
        assert [url for url in self.urls if not url.startswith(allowed_prefixes)] == []


@pytest.fixture
def open_tab(browser, server):
    """A `BrowserTab` factory. Teardown fails on a console error or a cross-origin request."""
    tabs = []

    def create_tab(
        path="/", *, server=server, script=None, set_up=None, size=(760, 480), stage=True, **options
    ):
        # A low resolution, because WebGL uses a software renderer.
        viewport = {"width": size[0], "height": size[1]}
        page = browser.new_page(viewport=viewport, device_scale_factor=0.5, **options)
        page.set_default_timeout(TIMEOUT_SECONDS * 1000)
        tabs.append(tab := BrowserTab(page, server))
        page.add_init_script(_RECORD_SOCKET_SCRIPT)
        if not stage:
            page.add_init_script(_DISABLE_STAGE_SCRIPT)
            tab.expected_errors.append("WebGLRenderer")
        if script:
            page.add_init_script(script)
        if set_up:
            set_up(page)
        page.goto(server + path)
        return tab

    yield create_tab
    for tab in tabs:
        tab.page.context.close()
    for tab in tabs:
        tab.assert_no_errors_or_external_requests()


@pytest.fixture
def flaky_socket_script():
    """A script that closes the WebSocket once, when `shouldDisconnect(direction, data)` is true.

    That message is dropped.
    """
    return """
    window.WebSocket = class extends WebSocket {
      constructor(...args) {
        super(...args);
        this.addEventListener("message", (event) => {
          if (this.injectDisconnect("in", event.data)) event.stopImmediatePropagation();
        });
      }
      send(data) {
        if (this.injectDisconnect("out", data)) return;
        super.send(data);
      }
      injectDisconnect(direction, data) {
        if (!window.shouldDisconnect?.(direction, data)) return false;
        window.shouldDisconnect = null;
        this.close();
        return true;
      }
    };
    """
