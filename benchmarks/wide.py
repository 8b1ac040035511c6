"""Measures every route, format and command at 1x and 10x size: see docs/benchmarks.md#scaling."""

import argparse
import os
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np
from input_generator import InputGenerator
from wide_commands import generate_command_cases
from wide_costs import Case
from wide_evaluation import generate_evaluation_cases
from wide_formats import generate_format_cases
from wide_routes import generate_route_cases
from wide_text import generate_text_cases
from wide_training import generate_training_cases


def run_case(case: Case) -> str:
    """Return the table row for `case`."""
    base = case.measure_cost(case.base_size or 1)
    if case.base_size is None:
        return f"| {case.label} | {base.cpu_seconds:#.3g} | | | {base.peak_bytes / 1e6:.1f} | |"
    scaled = case.measure_cost(10 * case.base_size)
    return (
        f"| {case.label.format(case.base_size)} | {base.cpu_seconds:#.3g} "
        f"| {scaled.cpu_seconds:#.3g} | {scaled.cpu_seconds / base.cpu_seconds:.1f} "
        f"| {base.peak_bytes / 1e6:.1f} | {scaled.peak_bytes / 1e6:.1f} |"
    )


def main() -> None:
    groups = {
        "routes": generate_route_cases,
        "formats": generate_format_cases,
        "text": generate_text_cases,
        "commands": generate_command_cases,
        "training": generate_training_cases,
        "evaluation": generate_evaluation_cases,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=groups)
    parser.add_argument("--match", default="", help="run only the cases with this in their label")
    parser.add_argument("--seed", type=int, default=0, help="seed for the generated inputs")
    args = parser.parse_args()
    # Commands use cached bytecode, as after `pip install`, and have no busy-waiting threads.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", SIGNAVOX_THREADS="1")
    print("| operation | CPU s | at 10x | ratio | MB | at 10x |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as directory, chdir(directory):
        inputs = InputGenerator(np.random.default_rng(args.seed))
        for name in [args.only] if args.only else groups:
            print(f"| **{name}** | | | | | |")
            for case in groups[name](inputs):
                if args.match in case.label:
                    print(run_case(case), flush=True)


if __name__ == "__main__":
    main()
