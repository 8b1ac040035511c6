"""A loopback server on an ephemeral port, for end-to-end evaluation of a bundle."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from signavox.client import Client
from signavox.server.runner import serve_in_thread
from signavox.settings import load_settings
from signavox.translate import Translator


def create_translator(lexicon: list[Path] | None = None) -> Translator:
    """Return a translator with the signs that `serve_bundle` serves, given the same `lexicon`."""
    return Translator(load_settings(lexicon=lexicon).lexicon)


@contextmanager
def serve_bundle(bundle: Path | None, lexicon: list[Path] | None = None) -> Iterator[Client]:
    settings = load_settings(host="127.0.0.1", port=0, api_keys=[], bundle=bundle, lexicon=lexicon)
    with serve_in_thread(settings.model_copy(update={"redis": None})) as url, Client(url) as client:
        yield client
