import pytest

from signavox.lexicon.lexicon import Lexicon
from signavox_starter import LEXICON_DIR


@pytest.fixture(scope="session")
def starter():
    return Lexicon.from_directories([LEXICON_DIR])


@pytest.fixture
def load_overlay(tmp_path):
    """A function that loads the starter lexicon overlaid with `content`, as text or bytes."""

    def load_content(content):
        if isinstance(content, str):
            content = f"format 1\n{content}".encode()
        (tmp_path / "custom.signs").write_bytes(content)
        return Lexicon.from_directories([LEXICON_DIR, tmp_path])

    return load_content
