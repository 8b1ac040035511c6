"""The `subtitles` command."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from signavox.cli import common, video_output
from signavox.cli.translate import SeedOption, TransitionOption, load_translator
from signavox.errors import SignavoxError
from signavox.formats.video_options import OverlayPosition, VideoOptions


def sign_subtitle_file(
    source: Annotated[Path, typer.Argument(metavar="IN", help="An .srt or .vtt file.")],
    output: common.OutputOption,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Overlay the signer on this video.")
    ] = None,
    position: Annotated[
        OverlayPosition | None, typer.Option(help="The corner of --video. Default: bottom-right.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="The signer's image size, in pixels.")
    ] = None,
    background: video_output.BackgroundOption = None,
    framing: video_output.FramingOption = "signing",
    captions: video_output.CaptionsOption = "none",
    font: video_output.FontOption = None,
    speed: Annotated[float, typer.Option(help="The speed of a sentence that has time.")] = 1,
    max_speed: Annotated[
        float | None, typer.Option(help="Default: 2, or --speed if that is higher.")
    ] = None,
    offset: Annotated[float, typer.Option(help="Seconds to add to every cue's times.")] = 0,
    fps: Annotated[float | None, typer.Option(help="Default: 25, or from --video.")] = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each sentence's lag as JSON.")
    ] = None,
    dominant_hand: Literal["right", "left"] = "right",
    transition: TransitionOption = None,
    seed: SeedOption = 0,
    lexicon: common.LexiconOption = None,
    memory: common.MemoryOption = None,
    smplx_model: common.SmplxModelOption = None,
) -> None:
    """Sign a subtitle file on time, as a motion file, a video, or an overlay on a video."""
    with common.suspend_gc():
        from signavox.compose.composer import ComposeOptions
        from signavox.formats.write import check_output_path, open_output, write_stream
        from signavox.motion.frame import FPS
        from signavox.subtitles.cues import read_cues
        from signavox.subtitles.plan import DEFAULT_MAX_SPEED, plan_signing
        from signavox.subtitles.report import build_report, format_summary
        from signavox.subtitles.sentences import join_cues

        check_output_path(output, has_mesh=smplx_model is not None)
        image_size, mesh = common.parse_size_option(size), common.load_smplx_mesh(smplx_model)
        options = VideoOptions(image_size, background, framing, captions, font, mesh)
        default_fps: float = FPS
        if video:
            from signavox.formats.video import check_codec_support

            check_codec_support(".mp4")
            from signavox.formats import overlay
            from signavox.formats.overlay_source import probe_source_video

            source_video = probe_source_video(video)
            overlay.resolve_overlay_options(source_video, output, options)
            default_fps = overlay.choose_signing_fps(source_video)
        elif position:
            raise SignavoxError("invalid_option", "--position applies only with --video.")
        else:
            video_output.check_video_output(output, options)
        if report and report.resolve() in {p.resolve() for p in (source, output, video) if p}:
            message = f"--report {report} would replace an input file or the output."
            raise SignavoxError("invalid_option", message)
        sentences = join_cues(read_cues(source, offset))
        translator = load_translator(lexicon, memory, use_braid=transition != "interpolate")

    fps = default_fps if fps is None else fps
    translator.limits.check_range("fps", fps)
    transition = transition or translator.composer.default_transition
    compose_options = ComposeOptions(speed, fps, dominant_hand, transition, seed)
    max_speed = max(DEFAULT_MAX_SPEED, speed) if max_speed is None else max_speed
    with video_output.show_progress("translating") as on_progress:
        plan = plan_signing(sentences, translator, compose_options, max_speed, on_progress)
    common.print_warnings(plan.warnings)
    typer.echo(format_summary(plan))
    if report:
        with open_output(report) as report_path:
            report_path.write_text(json.dumps(build_report(plan), indent=2) + "\n")

    stream, added_seconds = plan.to_stream(fps), 0.0
    with video_output.show_progress("rendering") as on_progress:
        options = replace(options, on_progress=on_progress)
        if video:
            position = position or "bottom-right"
            added_seconds = overlay.write_overlay(stream, source_video, output, options, position)
        else:
            write_stream(stream, output, options)
    if added_seconds:
        warning = f"The signing outlasts {video}, whose last frame is held {added_seconds:.1f} s."
        common.print_warnings([warning])
