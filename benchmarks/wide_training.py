"""The `signavox-train` commands of wide.py, with their startup."""

import re
from collections.abc import Iterator
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

from input_generator import InputGenerator
from server_process import SIGNAVOX
from wide_costs import Case, Cost, measure_command

# The settings that determine a run's duration. Sampling `steps` have fewer digits.
_DURATION_PATTERN = re.compile(r"\b(steps|composed_sentences) = \d{3,}")


def write_short_preset(name: str, step_count: int) -> Path:
    """Copy the shipped preset `name`, with `step_count` steps in each stage."""
    text = (files("signavox_training.presets") / f"{name}.toml").read_text("utf-8")
    path = Path(f"{name.replace('/', '-')}-{step_count}.toml")
    path.write_text(_DURATION_PATTERN.sub(rf"\1 = {step_count}", text), "utf-8")
    return path


def generate_training_cases(inputs: InputGenerator) -> Iterator[Case]:
    run_cli = partial(measure_command, f"{SIGNAVOX}-train")

    def measure_import(clip_count: int, gloss_count: int) -> Cost:
        index_path = inputs.write_sign_index(clip_count, gloss_count)
        return run_cli("import", index_path, "-o", index_path.stem, "--jobs", 1)

    @cache
    def build_corpus(dialogue_count: int) -> Cost:
        source_path = inputs.write_dialogues(dialogue_count)
        return run_cli("dialogues", source_path, "-o", f"corpus-{dialogue_count}", "--workers", 1)

    @cache
    def train_model(step_count: int, batch_size: int) -> Cost:
        build_corpus(100)
        paths = "--corpus", "corpus-100", "--run", f"run-{step_count}-{batch_size}"
        return run_cli("signavox", *paths, "--steps", step_count, "--batch-size", batch_size)

    def measure_planning(exchange_count: int) -> Cost:
        paths = "--dialogues", inputs.write_exchanges(exchange_count), "--run", f"p{exchange_count}"
        return run_cli("signavox", *paths, "--steps", 2)

    def measure_braid(sentence_count: int) -> Cost:
        index_path = inputs.write_sentence_index(sentence_count)
        paths = "--run", f"b{sentence_count}", "--fits", "fits"
        return run_cli(
            "braid", index_path, *paths, "--preset", write_short_preset("braid/starter", 2)
        )

    def measure_recognizer(clip_count: int) -> Cost:
        index_path = inputs.write_sign_index(clip_count, clip_count // 2)
        paths = "--run", f"r{clip_count}", "-o", f"bundle-{clip_count}"
        preset = write_short_preset("recognition/fine-tune", 2)
        return run_cli("recognizer", index_path, *paths, "--preset", preset)

    def measure_sign_fit(gloss_count: int) -> Cost:
        index_path = inputs.write_sign_index(3 * gloss_count, gloss_count)
        return run_cli("fit-signs", index_path, "-o", f"fitted-{gloss_count}.signs")

    def measure_sign_tuning(gloss_count: int) -> Cost:
        index_path = inputs.write_sign_index(3 * gloss_count, gloss_count)
        return run_cli("tune-signs", index_path, "-o", "tuned.signs", "--steps", 10)

    def measure_sign_check(gloss_count: int) -> Cost:
        directory = inputs.write_landmark_index(gloss_count, uses_recording_names=True).parent
        paths = "--recordings", directory, "--asl-lex", inputs.write_asl_lex_table()
        command = "env", f"XDG_CACHE_HOME={directory.resolve()}", f"{SIGNAVOX}-train", "check-signs"
        glosses = inputs.glosses[:gloss_count]
        return measure_command(*command, *glosses, *paths, allows_findings=True)

    def measure_export() -> Cost:
        preset = write_short_preset("braid/starter", 2)
        paths = "--run", "exported-run", "--fits", "fits", "--preset", preset
        run_cli("braid", inputs.write_sentence_index(2), *paths)
        return run_cli("export", "--run", "exported-run", "-o", "exported-bundle")

    yield Case("`--help`", None, lambda _: run_cli("--help"))
    yield Case("`import`, {} signs", 20, lambda n: measure_import(n, n))
    yield Case("`import`, {} takes of one sign", 20, lambda n: measure_import(n, 1))
    yield Case("`dialogues`, {} of 4 turns", 10, build_corpus)
    yield Case("`signavox`, {} steps", 2, lambda n: train_model(n, 8))
    yield Case("`signavox`, batches of {}", 8, lambda n: train_model(2, n))
    yield Case("`signavox` with planning, {} exchanges", 5, measure_planning)
    yield Case("`braid`, {} sentences", 8, measure_braid)
    # Synthesizing the lexicon's signs dominates at any small size, so it runs once.
    yield Case("`recognizer`, 80 takes", None, lambda _: measure_recognizer(80))
    yield Case("`fit-signs`, {} signs", 1, measure_sign_fit)
    yield Case("`tune-signs`, 2 signs, 10 steps", None, lambda _: measure_sign_tuning(2))
    yield Case("`check-signs`, {} signs", 10, measure_sign_check)
    yield Case("`export` of a BRAID run", None, lambda _: measure_export())
