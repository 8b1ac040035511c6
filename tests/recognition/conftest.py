import pytest

from signavox.models.bundle import Bundle
from signavox.recognition.recognizer import load_recognizer
from signavox_starter import BUNDLE_DIR


@pytest.fixture(scope="session")
def recognizer(translator):
    return load_recognizer(Bundle.from_directory(BUNDLE_DIR), translator.lexicon, False)
