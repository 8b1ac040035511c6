"""The trained components that a server loads, and the checks of their licenses."""

import logging

from signavox.errors import SignavoxError
from signavox.licenses import allows_commercial_use, join_licenses
from signavox.models.bundle import Bundle
from signavox.models.recognizer.manifest import RecognizerMetadata
from signavox.protocol.schemas import ModelComponent
from signavox.settings import Settings

logger = logging.getLogger(__name__)


def describe_conversation_model(bundle: Bundle) -> ModelComponent:
    model = bundle.manifest.signavox
    provenances = [model.provenance] + (
        [model.planning.reader_provenance] if model.planning else []
    )
    license_text = join_licenses(provenance.licence for provenance in provenances)
    return _make_component("conversation_model", license_text, model.provenance.data)


def list_components(
    bundle: Bundle, recognizer: RecognizerMetadata, settings: Settings
) -> list[ModelComponent]:
    provenance = recognizer.provenance
    components = [
        describe_conversation_model(bundle),
        ModelComponent(
            name="recognizer",
            license=provenance.licence,
            data=provenance.data,
            allows_commercial_use=recognizer.allows_commercial_use,
        ),
    ]
    dialogue = bundle.manifest.signavox.dialogue
    if (
        settings.allows_braid_heads(bundle)
        and dialogue
        and (heads := dialogue.braid_heads_provenance)
    ):
        components.append(_make_component("flow_heads", heads.licence, heads.data))
    if settings.allows_braid(bundle) and (braid := bundle.manifest.braid):
        components.append(_make_component("braid", braid.provenance.licence, braid.provenance.data))
    return components


def _make_component(name: str, license_text: str, data: str) -> ModelComponent:
    is_allowed = allows_commercial_use(license_text)
    return ModelComponent(
        name=name, license=license_text, data=data, allows_commercial_use=is_allowed
    )


def check_conversation_model_license(bundle: Bundle, settings: Settings) -> None:
    """With `commercial_use`, reject a non-commercial license and log an undetermined one."""
    component = describe_conversation_model(bundle)
    if not settings.commercial_use or component.allows_commercial_use:
        return
    if component.allows_commercial_use is None:
        message = "Verify that the conversation model's license allows commercial use: %s"
        logger.warning(message, component.license)
        return
    raise SignavoxError(
        "invalid_setting",
        f"SIGNAVOX_COMMERCIAL_USE is true, but the conversation model in {bundle.directory} has a "
        f"non-commercial license: {component.license}. Serve another bundle, or unset it.",
    )


def log_non_commercial_components(components: list[ModelComponent]) -> None:
    descriptions = [
        f"{component.name} ({component.license})"
        for component in components
        if component.allows_commercial_use is False
    ]
    if descriptions:
        logger.info(
            "Serving non-commercial weights: %s. SIGNAVOX_COMMERCIAL_USE=true loads none of them",
            ", ".join(descriptions),
        )
