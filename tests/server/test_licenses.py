import json
import logging

import pytest
from fastapi.testclient import TestClient

from signavox.errors import SignavoxError
from signavox.licenses import UNSTATED_LICENSE, allows_commercial_use, join_licenses
from signavox.models.bundle import Bundle
from signavox.server.app import create_app
from signavox.server.components import check_conversation_model_license
from signavox.server.worker_app import create_worker_app
from signavox.settings import Settings
from signavox_starter import BUNDLE_DIR
from support import FORMAT_2_BUNDLE

# The license in the manifest of a model that release 0.2.0 trained on a BRAID corpus.
CORPUS_LICENSE = "That of the dialogues and signs, and that of BRAID: CC BY-NC 4.0"


@pytest.fixture
def make_bundle(tmp_path):
    """A function that writes the starter's manifest, with one model's license replaced."""

    def write_manifest(provenance_path, license_text):
        directory = FORMAT_2_BUNDLE if "planning" in provenance_path else BUNDLE_DIR
        provenance = manifest = json.loads((directory / "manifest.json").read_text())
        for key in provenance_path.split("."):
            provenance = provenance[key]
        provenance["licence"] = license_text
        (tmp_path / "manifest.json").write_text(json.dumps(manifest))
        return Bundle.from_directory(tmp_path)

    return write_manifest


@pytest.mark.parametrize(
    ("expected", "license_texts"),
    [
        (True, ["Apache-2.0", "MIT License", "CC0 1.0 Universal", "cc-by-sa-4.0"]),
        (True, ["Apache-2.0; BRAID: CC BY 4.0", "Commercial use allowed"]),
        (False, ["CC BY-NC 4.0", "cc_by_nc_sa", "CC BY 4.0; NonCommercial", CORPUS_LICENSE]),
        (False, ["C-UDA 1.0", "Research only", "MIT, not for commercial use"]),
        (False, ["Commercial use is prohibited", "No commercial use allowed"]),
        (None, ["", "unknown", UNSTATED_LICENSE, "Apache-2.0; unknown", "MIT with exceptions"]),
        (None, ["CC BY-ND 4.0", "Acme Inc, all rights reserved"]),
    ],
)
def test_license_text_is_classified(expected, license_texts):
    actual = {text: allows_commercial_use(text) for text in license_texts}
    assert actual == dict.fromkeys(license_texts, expected)


def test_joined_licenses_are_distinct():
    assert join_licenses(["MIT; CC0", "CC0", "CC BY 4.0", "MIT"]) == "MIT; CC0; CC BY 4.0"


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        (
            {},
            {"conversation_model": True, "recognizer": False, "flow_heads": False, "braid": False},
        ),
        ({"commercial_use": True}, {"conversation_model": True, "recognizer": True}),
        ({"braid": False}, {"conversation_model": True, "recognizer": True}),
    ],
)
def test_model_route_and_log_list_the_loaded_components(caplog, overrides, expected):
    with caplog.at_level(logging.INFO, "signavox"):
        app = create_app(Settings(**overrides))
    with TestClient(app, "http://localhost") as http:
        model = http.get("/v1/model").json()
        transition = http.post("/v1/compose", json={"glosses": "YES"}).json()["transition"]
        served_recognizer = http.app_state["app_state"].recognizer.metadata
    components = {component["name"]: component for component in model["components"]}
    assert {name: c["allows_commercial_use"] for name, c in components.items()} == expected
    assert model["licence"] == components["conversation_model"]["license"] == "Apache-2.0"
    assert served_recognizer.allows_commercial_use == expected["recognizer"]
    assert (transition == "braid") == ("braid" in expected)
    assert ("SIGNAVOX_COMMERCIAL_USE=true" in caplog.text) == (not overrides)
    for name, component in components.items():
        assert (f"{name} ({component['license']})" in caplog.text) == (not expected[name])
        assert (allows_commercial_use(component["license"]) is False) == (not expected[name])


@pytest.mark.parametrize(
    ("license_text", "expected"),
    [("CC BY 4.0", True), ("CC BY-NC 4.0", False), (UNSTATED_LICENSE, False)],
)
def test_commercial_use_allows_braid_only_with_a_commercial_license(
    make_bundle, license_text, expected
):
    bundle = make_bundle("braid.provenance", license_text)
    assert Settings(commercial_use=True).allows_braid(bundle) == expected
    assert Settings().allows_braid(bundle)
    assert not Settings(braid=False).allows_braid(bundle)


@pytest.mark.parametrize("create_application", [create_app, create_worker_app])
@pytest.mark.parametrize("path", ["signavox.provenance", "signavox.planning.reader_provenance"])
def test_commercial_use_rejects_a_non_commercial_model(make_bundle, create_application, path):
    bundle = make_bundle(path, CORPUS_LICENSE)
    redis_url = f"unix://{bundle.directory}/unused.sock"
    with pytest.raises(SignavoxError, match=r"SIGNAVOX_COMMERCIAL_USE .* CC BY-NC 4\.0"):
        create_application(Settings(bundle=bundle.directory, commercial_use=True, redis=redis_url))
    check_conversation_model_license(bundle, Settings(braid=False))


def test_commercial_use_logs_an_unrecognized_model_license(make_bundle, caplog):
    bundle = make_bundle("signavox.provenance", UNSTATED_LICENSE)
    check_conversation_model_license(bundle, Settings(commercial_use=True))
    assert UNSTATED_LICENSE in caplog.text
