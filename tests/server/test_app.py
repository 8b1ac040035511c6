import json
import logging
import shutil

import pytest

from signavox.server.app import create_app
from signavox.settings import Settings
from signavox_starter import BUNDLE_DIR


@pytest.mark.parametrize("braid_enabled", [True, False])
def test_missing_braid_model_is_logged(tmp_path, caplog, braid_enabled):
    bundle_directory = shutil.copytree(BUNDLE_DIR, tmp_path / "bundle")
    manifest = json.loads((bundle_directory / "manifest.json").read_text())
    (bundle_directory / "manifest.json").write_text(json.dumps(manifest | {"braid": None}))
    with caplog.at_level(logging.INFO, "signavox"):
        create_app(Settings(bundle=bundle_directory, braid=braid_enabled))
    assert ("no BRAID" in caplog.text) == braid_enabled
