"""Accuracy on names and numbers, composed by the server and projected with tracking noise."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from signavox.client import Client
from signavox_training.evaluate.landmark_noise import project_with_noise
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.connection import recognize_clips
from signavox_training.evaluate.responses.scripted import ResponseMetrics, compute_success_rate

# Both lists are model-written.
_GIVEN_NAMES_TEXT = """
Aaliyah Aaron Abdullah Ahmed Aiko Amara Ananya Anna Arjun Astrid Bjorn Camille Carlos Chidi Chloe
Colleen Deepak Diego Dmitri Elena Emma Fatima Felix Giuseppe Hannah Hassan Hiroshi Ingrid Isaac
Isabella Jamal Javier Jennifer Jiho Joao Kateryna Kwame Lakshmi Leilani Liam Matthew Mehmet Mei
Minh Mohammed Naveen Niamh Noor Olga Oluwaseun Otto Pierre Priya Quentin Rebecca Sanjay Sofia Sven
Tariq Thabo Uma Vivian Wei William Xavier Ximena Yasmin Yusuf Zainab Zoe
"""
_SURNAMES_TEXT = """
Abebe Andersson Bennett Chen Cohen Costa Dubois Fernandez Fitzgerald Garcia Gonzalez Gupta Haddad
Hoffmann Hussein Ivanov Jackson Jansen Kaya Khan Kim Kowalski Lee Lopez Mensah Miller Moore Mueller
Murphy Nakamura Nguyen Novak Okafor Papadopoulos Park Patel Quinn Reddy Rossi Santos Schmidt Silva
Singh Smith Suzuki Tanaka Tran Vasquez Virtanen Wang Williams Wright Yamamoto Yilmaz Zhang
"""
_GIVEN_NAMES, _SURNAMES = _GIVEN_NAMES_TEXT.upper().split(), _SURNAMES_TEXT.upper().split()
# Other notations of the same signs, which count as exact.
_EQUIVALENT_NOTATIONS = [
    (r"YEAR-", ""),
    (r"TIME (\d+)$", r"\1:00"),
    (r"TIME (?=\d+:)", ""),
    (r"^(\d+) DOLLAR$", r"$\1"),
]


class SpellingCase(NamedTuple):
    category: str
    glosses: str


def make_spelling_cases(seed: int = 0) -> list[SpellingCase]:
    """Return 100 names and 100 numbers, all distinct."""
    rng = Random(seed)

    def sample_number() -> str:
        digit_count = rng.randint(1, 4)
        return str(rng.randrange(10 ** (digit_count - 1), 10**digit_count))

    def sample_year() -> str:
        return f"YEAR-{rng.randint(1930, 2030)}"

    def sample_digits() -> str:
        digits = rng.choices("0123456789", k=rng.randint(2, 5))
        repeated_index = rng.randrange(len(digits))
        return " ".join(digits[: repeated_index + 1] + digits[repeated_index:])

    samplers: dict[str, tuple[int, Callable[[], str]]] = {
        "one-word names": (70, lambda: f"fs-{rng.choice(_GIVEN_NAMES + _SURNAMES)}"),
        "two-word names": (30, lambda: f"fs-{rng.choice(_GIVEN_NAMES)} fs-{rng.choice(_SURNAMES)}"),
        "numbers": (40, sample_number),
        "digit sequences": (15, sample_digits),
        "years": (15, sample_year),
        "dates": (10, lambda: f"{rng.randint(1, 12)} {rng.randint(1, 28)} {sample_year()}"),
        "times": (10, lambda: f"{rng.randint(1, 12)}:{rng.randrange(0, 60, 15):02}"),
        "prices": (10, lambda: f"${rng.randint(1, 60)}{rng.choice(['', '', '.50', '.99'])}"),
    }
    cases: list[SpellingCase] = []
    for category, (count, sample_glosses) in samplers.items():
        end = len(cases) + count
        while len(cases) < end:
            if (case := SpellingCase(category, sample_glosses())) not in cases:
                cases.append(case)
    return cases


def is_exact_spelling(expected: str, actual: str) -> bool:
    for pattern, replacement in _EQUIVALENT_NOTATIONS:
        expected, actual = (re.sub(pattern, replacement, text) for text in (expected, actual))
    return actual == expected


def compute_spelling_metrics(
    client: Client, cases: Sequence[SpellingCase], seed: int = 0
) -> tuple[ResponseMetrics, list[str]]:
    """Return the accuracy, overall and by category, and a description of each failure."""

    def compose_clip(case: SpellingCase) -> LandmarkClip:
        composed = client.compose(glosses=case.glosses)
        # A case has the same noise in every subset.
        rng = np.random.default_rng([seed, *case.glosses.encode()])
        landmarks, aspect = project_with_noise(composed.frames, rng)
        return LandmarkClip(landmarks, composed.fps, aspect)

    matches_by_category, failures = defaultdict(list), []
    for case, result in zip(cases, recognize_clips(client, map(compose_clip, cases)), strict=True):
        actual = " ".join(result.glosses)
        is_exact = is_exact_spelling(case.glosses, actual)
        for category in ("names and numbers", case.category):
            matches_by_category[category].append(is_exact)
        if not is_exact:
            failures.append(f"expected {case.glosses!r}, recognized {actual!r}")
    metrics: ResponseMetrics = {}
    for category, matches in matches_by_category.items():
        metrics |= compute_success_rate(f"{category} recognized exactly", matches)
    return metrics, failures
