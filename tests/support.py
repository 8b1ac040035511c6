"""Shared test helpers and constants. Shared fixtures are in conftest.py."""

import importlib.util
import os
import re
import shutil
import time
from contextlib import chdir, contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx
import numpy as np
import pytest

from signavox.lexicon.layers import load_layers
from signavox.translate import Utterance

TIMEOUT_SECONDS = 60
# For in-process servers, whose leases could otherwise expire under CPU contention.
LONG_LEASE_SETTINGS = {"lease_seconds": TIMEOUT_SECONDS}

FORMAT_2_BUNDLE = Path(__file__).parent / "models" / "bundle_format_2"
SMALL_SCRIPT = Path(__file__).parent / "training" / "small_script.toml"

# Imported by path, because other modules in benchmarks/ would shadow test directories.
_spec = importlib.util.spec_from_file_location(
    "server_process", Path(__file__).parents[1] / "benchmarks" / "server_process.py"
)
processes = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(processes)


def report_missing_dependency(reason):
    """Skip the test, or fail it if the `CI` environment variable is set."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def require_redis():
    if not shutil.which("redis-server"):
        report_missing_dependency("redis-server is not installed")


def start_redis():
    require_redis()
    return processes.start_redis()


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"condition still false after {TIMEOUT_SECONDS} s"
        time.sleep(0.05)


def wait_until_ready(url):
    wait_until(lambda: httpx.get(f"{url}/readyz", timeout=TIMEOUT_SECONDS).is_success)
    return url


def make_random_frames(seed, frame_count=6, std=0.5):
    frames = np.random.default_rng(seed).normal(0, std, (frame_count, 206)).astype(np.float32)
    frames[:, 63:113] = 0
    return frames


def compose_frames(translator, glosses):
    """Compose the string `glosses` into frames that start and end in the rest pose."""
    return translator.synthesize_clip(Utterance(glosses=glosses))[0].frames


@contextmanager
def subsample_lexicon(stride=12):
    """Lexicons loaded in this block keep every `stride`th sign, letters and `SMALL_SCRIPT`'s signs.

    Preparing training data takes time proportional to the number of signs.
    """
    # POSS-1p occurs only in the translation of the script's English prompts.
    script_glosses = {"POSS-1P", *re.findall(r"[\w-]+", SMALL_SCRIPT.read_text().upper())}

    def load_subsampled_layers(directories):
        layers = load_layers(directories)
        layers.entries = {
            gloss: entry
            for index, (gloss, entry) in enumerate(layers.entries.items())
            if index % stride == 0 or gloss.startswith("fs-") or gloss.upper() in script_glosses
        }
        return layers

    with patch("signavox.lexicon.lexicon.load_layers", load_subsampled_layers):
        yield


@contextmanager
def run_server_process(executable, working_directory):
    """Run `executable serve` in a subprocess, and yield its URL and process."""
    with chdir(working_directory):
        server = processes.Process(str(executable), "serve")
    with server:
        yield server.wait_until_listening().url, server.process
