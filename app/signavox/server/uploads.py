"""The `/v1` REST routes whose request body is a motion or landmark file."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import Depends, Query, Request, Response

from signavox.errors import SignavoxError
from signavox.formats.options import (
    ArrayLayout,
    BudgetExceededError,
    HandConvention,
    ReadBounds,
    ReadBudget,
    ReadOptions,
    parse_size,
)
from signavox.protocol.messages import RecognizedTurn
from signavox.server import rest_jobs
from signavox.server.admission import (
    AppStateDep,
    ResponseReservationDep,
    UploadRoute,
    create_api_router,
)
from signavox.server.byte_budget import MAX_SMALL_BYTES
from signavox.server.request_body import cancel_on_disconnect, receive_body
from signavox.session.job_resources import JobResources
from signavox.session.jobs import MAX_SHORT_JOB_SECONDS

type _UploadJob[Result] = Callable[[Path, ReadOptions, JobResources], Result]

_FILE_CONTENT = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_FILE_BODY = {"requestBody": {"required": True, "content": _FILE_CONTENT}}
# Every file is first a short job, which finishes a small file and rejects invalid headers.
_SHORT_JOB_BUDGET = ReadBudget(max_bytes=1 << 20, max_seconds=20, max_fitted_frames=300)
_SECONDS_PER_BYTE = 50e-9

router = create_api_router(UploadRoute)


@dataclass
class _Upload:
    """A request whose body is a file, with the query parameters that describe the file."""

    request: Request
    app_state: AppStateDep
    reservation: ResponseReservationDep
    name: Annotated[str, Query(max_length=255, description="The extension selects the format.")]
    layout: ArrayLayout | None = None
    fps: Annotated[float | None, Query(gt=0)] = None
    hands: HandConvention | None = None
    size: Annotated[str | None, Query(description="The landmarks' image size, as WxH.")] = None
    mirrored: Annotated[bool, Query(description="The recording is a mirror image.")] = False
    animation: Annotated[
        str | None, Query(max_length=255, description="The name or index of a glTF animation.")
    ] = None

    async def process_file[Result](self, job: _UploadJob[Result]) -> Result:
        """Save the body to a temporary file, and run `job` on it."""
        # Only an alphanumeric extension of the untrusted `name` is used in the path.
        extension = re.search(r"\.[A-Za-z0-9]{1,16}\Z", self.name)
        with TemporaryDirectory(prefix="signavox-", ignore_cleanup_errors=True) as directory:
            path = Path(directory, "upload" + (extension[0] if extension else ""))
            try:
                options = self._build_read_options()
                with path.open("wb") as file:
                    async with (
                        receive_body(self.request, "max_upload_bytes", file.write) as byte_count,
                        cancel_on_disconnect(self.request),
                    ):
                        file.close()
                        return await self._run_job(partial(job, path), options, byte_count)
            except SignavoxError as error:
                # The message names the temporary file and CLI flags, not the query parameters.
                message = re.sub(r"--(?=fps|hands|layout|size|animation)", "", error.message)
                raise SignavoxError(error.code, message.replace(str(path), self.name)) from None

    async def _run_job[Result](
        self,
        job: Callable[[ReadOptions, JobResources], Result],
        options: ReadOptions,
        byte_count: int,
    ) -> Result:
        jobs, try_reserve = self.app_state.jobs, self.reservation.try_reserve
        bounds = replace(options.bounds, budget=_SHORT_JOB_BUDGET)
        short_job = partial(job, replace(options, bounds=bounds))
        try:
            return await jobs.run_job(short_job, 0, partial(try_reserve, MAX_SMALL_BYTES))
        except BudgetExceededError:
            self.reservation.resize(0)
        seconds = 2 * MAX_SHORT_JOB_SECONDS + byte_count * _SECONDS_PER_BYTE
        response_bytes = 2 * MAX_SMALL_BYTES + byte_count
        return await jobs.run_job(
            partial(job, options), seconds, partial(try_reserve, response_bytes)
        )

    def _build_read_options(self) -> ReadOptions:
        limits = self.app_state.limits
        bounds = ReadBounds(
            max_bytes=2 * limits.max_upload_bytes,
            max_seconds=limits.max_output_seconds,
            max_fitted_frames=int(limits.max_turn_seconds * limits.max_fps),
            allow_video=False,
        )
        return ReadOptions(
            self.layout,
            self.fps,
            self.hands,
            parse_size(self.size),
            bounds,
            mirrored=self.mirrored,
            animation=self.animation,
        )


@router.post("/convert", openapi_extra=_FILE_BODY)
async def convert_upload(upload: Annotated[_Upload, Depends()]) -> Response:
    """Convert the motion file in the request body to `fps`, `frames`, `signs` and `face`.

    `layout`, `fps`, `hands` and `size` supply metadata that the file lacks. The frame rate is
    preserved up to the limit `max_fps`. Video is rejected.
    """
    body = await upload.process_file(rest_jobs.convert_upload)
    upload.reservation.resize(len(body))
    return Response(body, media_type="application/json")


@router.post("/recognize", openapi_extra=_FILE_BODY)
async def recognize_upload(upload: Annotated[_Upload, Depends()]) -> RecognizedTurn:
    """Recognize the signs of the landmark or motion file in the request body, as one turn.

    The parameters are those of `/v1/convert`. Video is rejected.
    """
    turn = await upload.process_file(rest_jobs.recognize_upload)
    upload.reservation.resize(0)
    translator = upload.app_state.translator
    turn.english = await translator.fetch_llm_english([turn.to_sentence()]) or turn.english
    return turn
