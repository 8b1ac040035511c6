"""The format version, frame rate and sign timings that exported files store with the motion."""

from dataclasses import asdict
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, FailFast, StrictFloat, ValidationError

from signavox.errors import format_validation_error
from signavox.formats.recording import InvalidFileError
from signavox.motion.clip import Clip, SignSpan

FORMAT_VERSION = 1


class ClipMetadata(BaseModel):
    # The length constraint also makes pydantic reject a gloss that is not valid Unicode.
    model_config = ConfigDict(str_min_length=1)

    fps: StrictFloat | None = None
    # An error takes hundreds of bytes, so only the first invalid sign is reported.
    signs: Annotated[tuple[SignSpan, ...], FailFast()] = ()

    @classmethod
    def from_document(cls, document: Any) -> Self:
        if not isinstance(document, dict):
            raise InvalidFileError('The JSON must be an object, with "fps" and "frames".')
        if (version := document.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InvalidFileError(f"format_version is {version!r:.20}, expected {FORMAT_VERSION}.")
        try:
            return cls.model_validate(document)
        except ValidationError as error:
            raise InvalidFileError(format_validation_error(error.errors())) from None


def build_metadata(clip: Clip) -> dict[str, Any]:
    signs = [asdict(sign) | {"start": int(sign.start), "end": int(sign.end)} for sign in clip.signs]
    fps = int(clip.fps) if clip.fps % 1 == 0 else float(clip.fps)
    return {"format_version": FORMAT_VERSION, "fps": fps, "signs": signs}
