"""Measures startup, memory and composition with a synthetic lexicon of the paper's size.

Requires 1 GB of temporary disk space.
"""

import multiprocessing
import statistics
import string
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from signavox.lexicon.recorded import RecordingSource, SignTake, StoredSign, write_store
from signavox.lexicon.search import search_entries
from signavox.translate import Translator, Utterance

GLOSS_COUNT, TAKE_COUNT = 42_000, 92_000
SENTENCE_COUNT, SIGNS_PER_SENTENCE = 200, 10


def generate_signs() -> Iterator[StoredSign]:
    """Yield starter motions under random glosses. A quarter also have a two-word English phrase."""
    lexicon, rng = Translator().lexicon, np.random.default_rng(0)
    motions = [lexicon.get_sign(gloss).frames for gloss in list(lexicon.entries)[:200]]
    words = ("".join(row) for row in rng.choice([*string.ascii_lowercase], (GLOSS_COUNT, 9)))
    source = RecordingSource("synthetic", "CC0-1.0")
    for index, word in enumerate(sorted(words)):
        take_count = TAKE_COUNT // GLOSS_COUNT + (index < TAKE_COUNT % GLOSS_COUNT)
        takes = [SignTake(motions[i], source) for i in rng.integers(len(motions), size=take_count)]
        if index % 4:
            yield StoredSign(word.upper(), (word,), "guessed", takes)
        else:
            yield StoredSign(word.upper(), (word, f"{word} up"), "stated", takes)


def measure_median_cpu_ms[T](function: Callable[[T], object], inputs: Sequence[T]) -> float:
    durations = []
    for value in inputs:
        start = time.process_time()
        function(value)
        durations.append(time.process_time() - start)
    return 1000 * statistics.median(durations)


def measure_lexicon(lexicon_paths: list[Path]) -> dict[str, float]:
    process = psutil.Process()
    initial_rss = process.memory_info().rss
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    translator = Translator(lexicon_paths)
    metrics = {
        "open, wall ms": 1000 * (time.perf_counter() - wall_start),
        "open, CPU ms": 1000 * (time.process_time() - cpu_start),
        "RSS increase after open, MB": (process.memory_info().rss - initial_rss) / 1e6,
    }
    glosses, shape = list(translator.lexicon.entries), (SENTENCE_COUNT, SIGNS_PER_SENTENCE)
    sentences = np.random.default_rng(0).choice(glosses, shape).tolist()
    utterances = [Utterance(glosses=sentence) for sentence in sentences]
    text_utterance = Utterance(text="Hello, do you want to learn sign language?")
    time_composition = partial(measure_median_cpu_ms, translator.synthesize_clip)
    search_lexicon = partial(search_entries, translator.lexicon)
    return metrics | {
        "compose 10 signs, cold cache, ms": time_composition(utterances),
        "compose 10 signs, warm cache, ms": time_composition(utterances),
        "compose English, ms": time_composition([text_utterance] * 20),
        "search, ms": measure_median_cpu_ms(search_lexicon, ["ab"] * 20),
        "RSS increase in total, MB": (process.memory_info().rss - initial_rss) / 1e6,
    }


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory:
        write_store(Path(directory), generate_signs())
        # One process per measurement, so that they share no caches or heap.
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            starter_metrics, large_metrics = pool.map(measure_lexicon, [[], [Path(directory)]])
    print(f"{'':34}{'starter':>10}{f'+ {GLOSS_COUNT}':>10}")
    for name, value in starter_metrics.items():
        print(f"{name:34}{value:10.1f}{large_metrics[name]:10.1f}")


if __name__ == "__main__":
    main()
