"""Measures rendering speed, and the lag, time and memory of `signavox subtitles --video`."""

import argparse
import itertools
import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import webvtt

from signavox.formats.write import write_motion
from signavox.translate import Translator, Utterance

SPEECH_PATH = Path(__file__).with_name("speech.txt")
SIZE = (1280, 720)
CUE_CHARACTERS = 60
VIDEO_FPS, VIDEO_LOOP_SECONDS = 30, 10
SIGNAVOX = [sys.executable, "-c", "from signavox.cli import main; main()"]


def measure_rendering(directory: Path, formats: list[str]) -> None:
    text = " ".join(SPEECH_PATH.read_text().split()[:20])
    clip, _ = Translator().synthesize_clip(Utterance(text=text))
    print(f"{clip.duration_seconds:.1f} s of signing at {SIZE[0]}x{SIZE[1]}, {clip.fps:g} fps")
    print("| format | CPU time per frame | speed, by wall clock |\n|---|---|---|")
    for format in formats:
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        write_motion(clip, directory / f"rendering.{format}", size=SIZE)
        cpu_ms = 1000 * (time.process_time() - cpu_start) / len(clip.frames)
        speed = clip.duration_seconds / (time.perf_counter() - wall_start)
        print(f"| {format} | {cpu_ms:.0f} ms | {speed:.1f}x real time |")


def write_subtitles(path: Path, seconds: float, words_per_minute: float) -> None:
    """Repeat the speech without any pause, in cues that ignore sentence boundaries."""
    document, start = webvtt.WebVTT(), 0.0
    for text in itertools.cycle(textwrap.wrap(SPEECH_PATH.read_text(), CUE_CHARACTERS)):
        end = start + 60 * len(text.split()) / words_per_minute
        if end > seconds:
            break
        times = (str(webvtt.Timestamp.from_seconds(value)) for value in (start, end))
        document.captions.append(webvtt.Caption(next(times), next(times), text))
        start = end
    document.save_as_srt(path)


def write_source_video(path: Path, seconds: float) -> None:
    """Write a moving test pattern with sensor-like noise and a tone, by looping a short clip."""
    loop_path = path.with_stem("loop")
    pattern = f"testsrc2=s={SIZE[0]}x{SIZE[1]}:r={VIDEO_FPS}:d={VIDEO_LOOP_SECONDS}"
    graph = f"{pattern},noise=alls=4:allf=t[out0];sine=r=48000:d={VIDEO_LOOP_SECONDS}[out1]"
    with av.open(graph, format="lavfi") as reader, av.open(loop_path, "w") as writer:
        video = writer.add_stream("h264", VIDEO_FPS, {"preset": "veryfast", "bf": "0"})
        video.cctx.width, video.cctx.height = SIZE
        audio = writer.add_stream("aac", 48_000, layout="mono")
        for frame in reader.decode():
            if isinstance(frame, av.VideoFrame):
                frame.pict_type = av.video.frame.PictureType.NONE
                writer.mux(video.encode(frame))
            elif isinstance(frame, av.AudioFrame):
                writer.mux(audio.encode(frame))
        writer.mux([*video.encode(), *audio.encode()])
    with av.open(loop_path) as template, av.open(path, "w") as writer:
        streams = [writer.add_stream_from_template(stream) for stream in template.streams]
        for offset in range(0, round(seconds), VIDEO_LOOP_SECONDS):
            with av.open(loop_path) as reader:
                for packet in reader.demux():
                    if packet.pts is not None and packet.pts >= 0 and packet.time_base:
                        packet.pts = packet.dts = packet.pts + round(offset / packet.time_base)
                        packet.stream = streams[packet.stream_index]
                        writer.mux(packet)


def measure_command(*arguments: str | Path) -> None:
    wall_start = time.perf_counter()
    process = subprocess.Popen([*SIGNAVOX, *arguments])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"signavox {arguments[0]} failed.")
    print(
        f"wall time {time.perf_counter() - wall_start:.0f} s, "
        f"CPU time {usage.ru_utime + usage.ru_stime:.0f} s, "
        f"peak memory {usage.ru_maxrss / 1024:.0f} MiB"
    )


def measure_subtitles(directory: Path, args: argparse.Namespace) -> None:
    subtitle_path, report_path = directory / "speech.srt", directory / "report.json"
    write_subtitles(subtitle_path, 60 * args.minutes, args.words_per_minute)
    arguments: list[str | Path] = ["subtitles", subtitle_path, "--report", report_path]
    if args.only == "lag":
        arguments += ["-o", directory / "signing.npz"]
    elif args.only == "memory":
        arguments += ["-o", directory / "signing.mp4", "--fps", "2", "--size", "128x128"]
    else:
        write_source_video(source_path := directory / "source.mp4", 60 * args.minutes)
        arguments += ["--video", source_path, "-o", args.output or directory / "overlay.mp4"]
    print(f"{args.minutes:g} minutes at {args.words_per_minute:g} words a minute", flush=True)
    measure_command(*arguments)
    sentences = json.loads(report_path.read_text())["sentences"]
    signing_seconds = sum(sentence["end"] - sentence["start"] for sentence in sentences)
    sign_count = sum(len(sentence["glosses"]) for sentence in sentences)
    print(f"{sign_count / signing_seconds:.1f} signs a second while signing")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["rendering", "lag", "memory", "overlay"])
    parser.add_argument("--formats", nargs="+", default=["mp4", "webm", "mov"])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--words-per-minute", type=float, default=160)
    parser.add_argument("--output", type=Path, help="keep the overlaid video in this file")
    args = parser.parse_args()
    with TemporaryDirectory() as directory:
        if args.only in (None, "rendering"):
            measure_rendering(Path(directory), args.formats)
        if args.only != "rendering":
            measure_subtitles(Path(directory), args)


if __name__ == "__main__":
    main()
