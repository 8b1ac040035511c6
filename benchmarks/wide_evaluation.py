"""The `signavox-train evaluate` and `encoders` commands of wide.py, with their startup."""

from collections.abc import Iterator
from functools import cache, partial

from input_generator import InputGenerator
from server_process import SIGNAVOX
from wide_costs import Case, Cost, measure_command
from wide_training import write_short_preset


def generate_evaluation_cases(inputs: InputGenerator) -> Iterator[Case]:
    run_cli = partial(measure_command, f"{SIGNAVOX}-train")
    evaluate = partial(run_cli, "evaluate")

    def measure_references(command: str, pair_count: int) -> Cost:
        return evaluate(command, inputs.write_memory(pair_count, "csv"))

    def measure_turns(command: str, turn_count: int) -> Cost:
        return evaluate(command, inputs.write_turns(turn_count))

    def measure_signers(clip_count: int) -> Cost:
        return evaluate("signers", inputs.write_landmark_index(clip_count), "--measure", "signs")

    def measure_sentences(clip_count: int) -> Cost:
        return evaluate("sentences", inputs.write_landmark_index(clip_count, 4))

    def measure_penetration(pair_count: int) -> Cost:
        return evaluate("penetration", "--pairs", pair_count, allows_findings=True)

    def measure_braid() -> Cost:
        options = "--part", "all", "--signs", 4, "--fits", "fits"
        return evaluate("braid", inputs.write_sentence_index(2), *options)

    def measure_lexicon() -> Cost:
        judge_path, real_path = inputs.write_sign_index(20, 10), inputs.write_sign_index(10, 10, 2)
        return evaluate("lexicon", "--judge", judge_path, "--real", real_path, "--steps", 10)

    @cache
    def train_encoders() -> Cost:
        run_cli("dialogues", inputs.write_dialogues(30), "-o", "test-corpus", "--workers", 1)
        preset = write_short_preset("evaluation/encoders", 2)
        return run_cli("encoders", "test-corpus", "--run", "encoders", "--preset", preset)

    def measure_corpus() -> Cost:
        train_encoders()
        return evaluate("corpus", "test-corpus", "--encoders", "encoders", "--replies", 4)

    for command in ("gloss", "english"):
        yield Case(f"`{command}`, {{}} pairs", 50, partial(measure_references, command))
    turn_counts = {"coverage": 50, "round-trip": 50, "conversations": 3, "generation": 3}
    for command, turn_count in turn_counts.items():
        yield Case(f"`{command}`, {{}} turns", turn_count, partial(measure_turns, command))
    yield Case("`signers`, {} clips", 5, measure_signers)
    yield Case("`sentences`, {} clips", 3, measure_sentences)
    yield Case("`spelling`, {} cases", 3, lambda n: evaluate("spelling", "--most", n))
    yield Case("`penetration`, {} pairs", 5, measure_penetration)
    # Fixed costs dominate these at any size that takes seconds.
    yield Case("`fit`, 5 clips", None, lambda _: evaluate("fit", inputs.write_landmark_index(5)))
    yield Case("`braid`, 2 sentences", None, lambda _: measure_braid())
    yield Case("`lexicon`, 30 clips, 10 steps", None, lambda _: measure_lexicon())
    yield Case("`encoders`, 30 dialogues, 2 steps", None, lambda _: train_encoders())
    yield Case("`corpus`, 4 replies", None, lambda _: measure_corpus())
