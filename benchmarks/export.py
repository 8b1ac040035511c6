"""Measures the CPU time, file size and peak memory of encoding each data format."""

import argparse
import gc
import time
import timeit
import tracemalloc
from functools import partial
from statistics import median

import numpy as np

from signavox.formats.write import MEDIA_TYPES, encode
from signavox.motion.clip import Clip
from signavox.translate import Translator, Utterance

TEXT = "Hello, my name is Ann. What is your name? Thank you, good friend."
LONG_FRAME_COUNT = 10 * 60 * 120


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--long", action="store_true", help="encode 10 minutes at 120 fps")
    args = parser.parse_args()
    clip, _ = Translator().synthesize_clip(Utterance(text=TEXT))
    gc.freeze()  # as the server does
    if args.long:
        clip = clip.resample_to_fps(120)
        indices = np.arange(LONG_FRAME_COUNT) % len(clip.frames)
        face = {name: weights[indices] for name, weights in clip.face.items()}
        clip = Clip(clip.frames[indices], clip.fps, face=face)
    repeats = 3 if args.long else 50
    print(f"{len(clip.frames)} frames at {clip.fps:g} fps, {len(clip.signs)} signs, {repeats} runs")
    print("| format | first, ms | median, ms | file, MB | peak memory, MB |\n|---|---|---|---|---|")
    for format in MEDIA_TYPES:
        # CPU time is less sensitive to system load than wall-clock time.
        timer = timeit.Timer(partial(encode, clip, format), "gc.enable()", time.process_time)
        durations = [1000 * seconds for seconds in timer.repeat(repeats, 1)]
        tracemalloc.start()
        size_bytes = len(encode(clip, format))
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(
            f"| {format} | {durations[0]:.1f} | {median(durations):.1f} "
            f"| {size_bytes / 1e6:.2f} | {peak_bytes / 1e6:.0f} |"
        )


if __name__ == "__main__":
    main()
