"""Times `/v1/compose` by input size, and against spoken-to-signed on the same clips."""

import csv
import itertools
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from subprocess import PIPE

import httpx
import numpy as np
from cache_directory import CACHE_DIR
from server_process import start_server

BASELINE_NAME = "spoken-to-signed 0.4.0"
_SIGN_COUNT, _ROUND_COUNT, _CLIP_COUNT = 8, 15, 16
_TRANSITIONS = ("braid", "interpolate")
_FINGERSPELLED_WORDS = ("fs-BOSTON", "fs-ALICIA")
_INDEX_COLUMNS = "path", "spoken_language", "signed_language", "start", "end", "words", "glosses"

# Runs in a subprocess, without HTTP. Its arguments are the sign and letter lexicon directories.
_BASELINE_SCRIPT = """
import io, sys, time
from spoken_to_signed.gloss_to_pose import CSVPoseLookup, gloss_to_pose
from spoken_to_signed.gloss_to_pose.lookup.fingerspelling_lookup import FingerspellingPoseLookup

results, sys.stdout = sys.stdout, io.StringIO()  # suppresses progress output
letter_lookup = FingerspellingPoseLookup()
CSVPoseLookup.__init__(letter_lookup, sys.argv[2])
lookup = CSVPoseLookup(sys.argv[1], backup=letter_lookup)
for line in sys.stdin:
    start = time.perf_counter()
    gloss_to_pose([(word, word) for word in line.split()], lookup, "en", "ase")
    milliseconds = 1000 * (time.perf_counter() - start)
    assert all(token.coverage != "unmatched" for token in lookup.last_coverage)
    print(milliseconds, file=results, flush=True)
"""


def install_baseline() -> Path:
    """Return the interpreter of a separate virtual environment, since requirements conflict."""
    bin_directory = CACHE_DIR / "peer" / "bin"
    if not (bin_directory / "text_to_gloss").exists():
        venv.create(bin_directory.parent, with_pip=True, clear=True)
        command = [str(bin_directory / "pip"), "install", "-q", BASELINE_NAME.replace(" ", "==")]
        subprocess.run(command, check=True, stdout=sys.stderr)
    return bin_directory / "python"


def _export_lexicon(http: httpx.Client, glosses: list[str], directory: Path) -> str:
    """Write `glosses` to `directory` in the baseline's lexicon format."""
    directory.mkdir()
    with (directory / "index.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow([*_INDEX_COLUMNS, "priority"])
        for index, gloss in enumerate(glosses):
            response = http.post("/v1/compose", json={"glosses": [gloss], "format": "pose"})
            (directory / f"{index}.pose").write_bytes(response.raise_for_status().content)
            word = gloss.removeprefix("fs-")
            writer.writerow([f"{index}.pose", "en", "ase", 0, 0, word, word, 0])
    return str(directory)


@contextmanager
def _start_baseline(
    interpreter: Path, http: httpx.Client, signs: list[str]
) -> Iterator[Callable[[list[str]], float]]:
    """Yield a function that returns the baseline's latency in ms for a gloss sequence."""
    letters = {f"fs-{char}" for word in _FINGERSPELLED_WORDS for char in word.removeprefix("fs-")}
    with tempfile.TemporaryDirectory() as directory:
        command = [str(interpreter), "-c", _BASELINE_SCRIPT]
        command.append(_export_lexicon(http, signs, Path(directory, "signs")))
        command.append(_export_lexicon(http, sorted(letters), Path(directory, "letters")))
        with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True) as process:

            def time_baseline(glosses: list[str]) -> float:
                assert process.stdin is not None
                assert process.stdout is not None
                words = (gloss.removeprefix("fs-") for gloss in glosses)
                print(*words, file=process.stdin, flush=True)
                return float(process.stdout.readline())

            yield time_baseline


def _time_request(http: httpx.Client, glosses: object, transition: str, **options: object) -> float:
    body = {"glosses": glosses, "transition": transition, **options}
    start = time.perf_counter()
    http.post("/v1/compose", json=body).raise_for_status()
    return 1000 * (time.perf_counter() - start)


def _fetch_shuffled_signs(http: httpx.Client, rng: np.random.Generator) -> list[str]:
    glosses = [sign["gloss"] for sign in http.get("/v1/lexicon?limit=1000").json()["signs"]]
    return [str(gloss) for gloss in rng.permutation(glosses) if gloss.isalpha()]


def compare_with_baseline(interpreter: Path) -> Iterator[tuple[str, float, float]]:
    """Yield each case's label, SignaVox's median latency and the baseline's, in ms."""
    rng = np.random.default_rng(0)
    cases = ("8 signs", 8, ()), ("4 signs, 2 spelled words", 4, _FINGERSPELLED_WORDS)
    with start_server() as (url, _), httpx.Client(base_url=url, timeout=600) as http:
        signs = _fetch_shuffled_signs(http, rng)[:_CLIP_COUNT]
        with _start_baseline(interpreter, http, signs) as time_baseline:
            time_baseline([*signs, *_FINGERSPELLED_WORDS])  # warms its clip cache
            for label, sign_count, words in cases:
                rounds = []
                for _ in range(_ROUND_COUNT):
                    glosses = rng.choice(signs, sign_count, replace=False).tolist()
                    glosses[2:2] = words
                    latencies = [_time_request(http, glosses, name) for name in _TRANSITIONS]
                    rounds.append([time_baseline(glosses), *latencies])
                baseline_ms, *medians = map(median, zip(*rounds, strict=True))
                for transition, latency_ms in zip(_TRANSITIONS, medians, strict=True):
                    yield f"compose {label}, `{transition}`", latency_ms, baseline_ms


def main() -> None:
    rng = np.random.default_rng(0)
    with start_server() as (url, _), httpx.Client(base_url=url, timeout=600) as http:
        signs = _fetch_shuffled_signs(http, rng)[: _SIGN_COUNT * _ROUND_COUNT * len(_TRANSITIONS)]
        sentences = itertools.batched(signs, _SIGN_COUNT, strict=False)
        print(f"| signs | {' | '.join(_TRANSITIONS)} |\n|---|---|---|")
        latencies = [
            median(_time_request(http, next(sentences), transition) for _ in range(_ROUND_COUNT))
            for transition in _TRANSITIONS
        ]
        print(f"| {_SIGN_COUNT}, cold cache | {' | '.join(f'{ms:.1f} ms' for ms in latencies)} |")
        sequence = rng.choice(signs, 500).tolist()
        cases: dict[str, tuple[list[str], dict[str, object]]] = {
            **{str(count): (sequence[:count], {}) for count in (1, _SIGN_COUNT, 50, 500)},
            f"{_SIGN_COUNT}, left-handed": (sequence[:_SIGN_COUNT], {"dominant_hand": "left"}),
            f"{_SIGN_COUNT}, at 60 fps": (sequence[:_SIGN_COUNT], {"fps": 60}),
            f"{_SIGN_COUNT} words of 6 letters": ([*_FINGERSPELLED_WORDS] * (_SIGN_COUNT // 2), {}),
        }
        for label, (glosses, options) in cases.items():
            latencies = [
                min(_time_request(http, glosses, transition, **options) for _ in range(3))
                for transition in _TRANSITIONS
            ]
            print(f"| {label} | {' | '.join(f'{ms:.0f} ms' for ms in latencies)} |")


if __name__ == "__main__":
    main()
