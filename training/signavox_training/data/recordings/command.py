"""The `signavox-train import` command."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from signavox.cli.common import parse_size_option, suspend_gc
from signavox.cli.motion_files import HandBasisOption, MirroredOption
from signavox.errors import SignavoxError
from signavox.formats.options import ArrayLayout, HandConvention


def import_recordings(
    index: Annotated[Path, Argument(help="CSV with the columns file and gloss.")],
    output: Annotated[Path, Option("--output", "-o", help="Output lexicon directory.")],
    source: Annotated[
        str | None, Option(help="Source of the clips. Default: the index directory's name.")
    ] = None,
    licence: Annotated[str, Option("--licence", "--license", help="Clip license.")] = "unknown",
    layout: Annotated[ArrayLayout | None, Option(help="Array layout of SMPL-X files.")] = None,
    hands: Annotated[HandConvention | None, Option(help="SMPL-X hand convention.")] = None,
    fps: Annotated[float | None, Option(help="Frame rate for rows without fps.")] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="For rows without an image size.")
    ] = None,
    mirrored: MirroredOption = False,
    smplx_model: HandBasisOption = None,
    trim: Annotated[bool, Option(help="Trim each clip to its stroke.")] = True,
    video_llm: Annotated[
        str | None, Option(help="OpenAI-compatible URL, ending in /v1, for span refinement.")
    ] = None,
    video_llm_model: Annotated[str | None, Option(help="Vision model at --video-llm.")] = None,
    json: Annotated[Path | None, Option(help="Directory for takes in the paper's JSON.")] = None,
    shard: Annotated[str | None, Option(help="Process only one shard, such as 2/8.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Process count. Default: core count.")] = None,
) -> None:
    """Build a lexicon for --lexicon from labeled recordings. Rerun to resume."""
    with suspend_gc():
        from signavox.lexicon.recorded import RecordingSource
        from signavox.models.devices import count_usable_cores
        from signavox_training.data.recordings.extraction import ExtractionConfig, FileOptions
        from signavox_training.data.recordings.pipeline import ImportPipeline
        from signavox_training.data.recordings.report import format_summary, select_accepted
        from signavox_training.data.recordings.video_llm import VideoLLM

    if bool(video_llm) != bool(video_llm_model):
        raise SignavoxError("invalid_option", "Set --video-llm and --video-llm-model together.")
    if video_llm and not video_llm.startswith(("http://", "https://")):
        raise SignavoxError("invalid_option", "--video-llm must start with http:// or https://.")
    model = VideoLLM(video_llm, video_llm_model) if video_llm and video_llm_model else None
    default_source = RecordingSource(source or index.resolve().parent.name, licence)
    file_options = FileOptions(layout, hands, fps, parse_size_option(size), mirrored, smplx_model)
    config = ExtractionConfig(file_options, trim, model)
    parsed_shard = _parse_shard(shard) if shard else None
    pipeline = ImportPipeline(index, output, default_source, config, parsed_shard, json)
    items = pipeline.run_import(jobs or count_usable_cores())
    echo("\n".join([*format_summary(items), f"Every clip is listed in {pipeline.report_path}."]))
    if shard:
        echo("When every shard has finished, run without --shard to write the lexicon.")
    elif not select_accepted(items):
        message = f"All {len(items)} clips in {index} were rejected, so no lexicon was written."
        raise SignavoxError("nothing_imported", message)


def _parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise SignavoxError("invalid_option", f"--shard must be from 1/N to N/N, got {text!r}.")
    return int(match[1]), int(match[2])
