import pytest

from signavox.compose.braid.pipeline import BraidPipeline
from signavox.models.bundle import Bundle
from signavox_starter import BUNDLE_DIR


@pytest.fixture(scope="module")
def braid():
    return BraidPipeline.from_bundle(Bundle.from_directory(BUNDLE_DIR))
