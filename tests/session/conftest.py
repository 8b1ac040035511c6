"""`server` and `server_factory` are parametrized over both transports. Servers run on threads."""

from contextlib import ExitStack, contextmanager

import pytest

from signavox.server.runner import create_worker_server, serve_in_thread
from signavox.settings import Settings
from support import LONG_LEASE_SETTINGS, compose_frames, start_redis, wait_until_ready


@pytest.fixture(scope="session", params=["in-process", "redis"])
def server_factory(request):
    """A context manager that starts a server with setting overrides, and yields its URL."""

    @contextmanager
    def run_server(**overrides):
        with ExitStack() as stack:
            if request.param == "redis":
                overrides |= {
                    "redis": stack.enter_context(start_redis()).url,
                    **LONG_LEASE_SETTINGS,
                }
            settings = Settings(port=0, **overrides)
            if settings.redis:
                stack.enter_context(serve_in_thread(settings, create_worker_server))
            yield wait_until_ready(stack.enter_context(serve_in_thread(settings)))

    return run_server


@pytest.fixture(scope="session")
def server(server_factory):
    with server_factory() as url:
        yield url


@pytest.fixture(scope="session")
def turn(translator):
    return compose_frames(translator, "HELLO")
