"""Times a large translation memory: loading, indexing, exact matches and BM25 retrieval."""

import argparse
import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import batched
from pathlib import Path

import numpy as np

from signavox.gloss.memory.pair import TranslationPair
from signavox.gloss.memory.readers import read_pairs
from signavox.gloss.memory.translation_memory import TranslationMemory
from signavox.gloss.retrieval.retriever import ExampleRetriever, RetrievalModels
from signavox_starter.memory import TRANSLATION_MEMORY_PATH


def generate_records(source_pairs: list[TranslationPair], count: int) -> Iterator[dict[str, str]]:
    """Join two `source_pairs` with a random word, which preserves English word frequencies."""
    rng = random.Random(0)
    for _ in range(count):
        first, second = rng.sample(source_pairs, 2)
        rare_word = "".join(rng.choices("abcdefghijklmnop", k=4))
        english = f"{first.english[:-1]} {rare_word}, {second.english}"
        yield {"english": english, "gloss": f"{first.gloss} fs-{rare_word.upper()} {second.gloss}"}


@contextmanager
def print_duration(label: str) -> Iterator[None]:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    yield
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    print(f"{label}: {wall_seconds:.2f} s, {cpu_seconds:.2f} s of CPU")


def time_queries(label: str, run_query: Callable[[str], object], queries: list[str]) -> None:
    durations = []
    for query in queries:
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        run_query(query)
        durations.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    (p50, cpu_p50), (p99, cpu_p99) = np.percentile(durations, [50, 99], axis=0) * 1000
    print(f"{label}: median {p50:.2f} ms ({cpu_p50:.2f} CPU), p99 {p99:.2f} ({cpu_p99:.2f} CPU)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pair_count", type=int, nargs="?", default=100_000)
    pair_count = parser.parse_args().pair_count
    with print_duration("load the starter's pairs"):
        TranslationMemory.from_files([TRANSLATION_MEMORY_PATH])
    starter_pairs = read_pairs(TRANSLATION_MEMORY_PATH)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.jsonl")
        path.write_text("\n".join(map(json.dumps, generate_records(starter_pairs, pair_count))))
        with print_duration(f"load {pair_count} pairs"):
            memory = TranslationMemory.from_files([path])
    with print_duration("filter"):
        examples = memory.select_examples()
    with print_duration(f"index {len(examples)} pairs"):
        retriever = ExampleRetriever(examples, RetrievalModels())
    queries = [pair.english for pair in starter_pairs]
    time_queries("exact match", lambda query: list(memory.match_sentences([query])), queries)
    time_queries("six examples", retriever.retrieve_examples, queries)
    long_queries = [" ".join(batch) for batch in batched(queries, 6, strict=False)]
    time_queries("six examples for 35 words", retriever.retrieve_examples, long_queries)


if __name__ == "__main__":
    main()
