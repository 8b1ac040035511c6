"""`signavox serve` with admission control disabled, on SignaVox's runner or a PyTorch baseline."""

import argparse
import sys
from contextlib import ExitStack
from typing import Any
from unittest.mock import patch

from signavox.engine.inference_engine import InferenceEngine
from signavox.models.bundle import Bundle
from signavox.models.devices import get_default_thread_count
from signavox.models.runner import ModelRunner
from signavox.server import app
from signavox.server.runner import create_server
from signavox.settings import load_settings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("backend", choices=("signavox", "eager", "compiled", "int8"))
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--flow-steps", type=int, help="For PyTorch. Default: the bundle's.")
    args = parser.parse_args()

    def create_baseline_runner(bundle: Bundle, *_: Any) -> ModelRunner[Any]:
        import torch
        from torch_baselines import BATCHED_BACKENDS, create_eager_runner

        torch.set_num_threads(get_default_thread_count())
        if args.backend in BATCHED_BACKENDS:
            return BATCHED_BACKENDS[args.backend](bundle, args.flow_steps)
        runner = create_eager_runner(bundle, args.flow_steps)
        runner.max_batch_size = 1
        return runner

    with ExitStack() as patches:
        patches.enter_context(patch.object(InferenceEngine, "capacity", sys.maxsize))
        if args.backend != "signavox":
            patches.enter_context(patch.object(app, "create_runner", create_baseline_runner))
        create_server(load_settings(port=args.port)).serve_forever()


if __name__ == "__main__":
    main()
