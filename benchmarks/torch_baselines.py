"""PyTorch runners for a CPU, eager and compiled, that SignaVox's runner is compared with."""

import os
import timeit
from collections.abc import Callable, Container, Sequence
from typing import Any

import numpy as np
import torch
from block_timing import make_decode_step
from cache_directory import CACHE_DIR
from numpy.typing import NDArray
from torch import Tensor, nn

from signavox.models.bundle import Bundle
from signavox.models.runner import GeneratedBlock
from signavox.models.signavox.autoregressive_runner import unbatch_blocks
from signavox.models.signavox.host_cache import HostCacheRunner, KeyValueCache
from signavox.models.signavox.network import BlockDecoder
from signavox.models.signavox.torch_model import load_model
from signavox.motion.frame import Frames


class TorchRunner(HostCacheRunner):
    """Modifies `model` in place, so that its linear layers use `dtype`."""

    def __init__(self, model: BlockDecoder, dtype: torch.dtype = torch.float32) -> None:
        super().__init__(model.config, torch.get_num_threads())
        for module in model.modules():
            if isinstance(module, nn.Linear):
                module.to(dtype)
        self._model, self._dtype = model, dtype

    def _run_decoder(
        self, ids: NDArray[np.int64], blocks: Frames, past: Frames, lengths: NDArray[np.int64]
    ) -> Sequence[NDArray[Any]]:
        def prefill_tokens(ids: Tensor, blocks: Tensor, past: Tensor, lengths: Tensor) -> Any:
            return self._model.prefill_tokens(ids, blocks, list(past), lengths)

        return self._run_function(prefill_tokens, ids, blocks, past, lengths)

    def sample_blocks(
        self,
        caches: Sequence[KeyValueCache],
        noise: Frames,
        mirrored_rows: Container[int] = (),
        forms: Frames | None = None,
    ) -> list[GeneratedBlock]:
        hidden = np.array([cache.hidden for cache in caches], np.float32)
        inputs = hidden, noise, *([] if forms is None else [forms])
        return unbatch_blocks(self._run_function(self._model.sample_block, *inputs))

    def _run_function(
        self, function: Callable[..., Sequence[Tensor]], *inputs: NDArray[Any]
    ) -> list[NDArray[Any]]:
        with torch.no_grad(), torch.autocast("cpu", self._dtype, self._dtype != torch.float32):
            outputs = function(*map(torch.from_numpy, inputs))
        return [(x.float() if x.is_floating_point() else x).numpy() for x in outputs]


def _load_model(bundle: Bundle, flow_steps: int | None) -> BlockDecoder:
    """`flow_steps` overrides the bundle's. A teacher and its student differ in no other cost."""
    model = load_model(bundle)
    for head in model.flows:
        head.step_count = flow_steps or head.step_count
    return model


def create_eager_runner(bundle: Bundle, flow_steps: int | None = None) -> TorchRunner:
    return TorchRunner(_load_model(bundle, flow_steps))


def create_int8_runner(bundle: Bundle, flow_steps: int | None = None) -> TorchRunner:
    """Use PyTorch's dynamic quantization, whose one scale for a batch lets rows affect each other.

    `torch.compile` cannot trace its operators, and torchao's int8 is far slower on AVX2.
    """
    model = _load_model(bundle, flow_steps)
    return TorchRunner(torch.ao.quantization.quantize_dynamic(model, {nn.Linear}))


def select_fastest_dtype() -> torch.dtype:
    """Return bfloat16 if its matrix multiplication is faster than float32's on this CPU."""

    def time_matmul(dtype: torch.dtype) -> float:
        matrix, linear = torch.ones(512, 512, dtype=dtype), torch.nn.functional.linear
        return min(timeit.repeat(lambda: linear(matrix, matrix), repeat=20, number=1))

    return min((torch.float32, torch.bfloat16), key=time_matmul)


def create_compiled_runner(bundle: Bundle, flow_steps: int | None = None) -> TorchRunner:
    """Compile with a dynamic batch size, and with frozen, prepacked weights."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(CACHE_DIR / "inductor")
    from torch._inductor import config

    config.freezing = True
    model: Any = _load_model(bundle, flow_steps)
    runner = TorchRunner(model, select_fastest_dtype())
    model.prefill_tokens = _compile_prefill(model.prefill_tokens)
    for head in model.flows:
        head.apply_euler_step = _compile_euler_step(head.apply_euler_step)
    return runner


BATCHED_BACKENDS = {"compiled": create_compiled_runner, "int8": create_int8_runner}


def select_fastest_backend(bundle: Bundle, flow_steps: int) -> str:
    """Return the key of `BATCHED_BACKENDS` with the fastest decode step on a full batch."""

    def time_backend(backend: str) -> float:
        runner = BATCHED_BACKENDS[backend](bundle, flow_steps)
        run_step = make_decode_step(runner, runner.max_batch_size)
        # The first call compiles.
        return min(timeit.repeat(run_step, repeat=4, number=1))

    return min(BATCHED_BACKENDS, key=time_backend)


# Single-row batches and multi-token prefills run eagerly. They are not part of a saturated server's
# steps, and each would trigger a recompilation.
def _compile_prefill(eager_function: Callable[..., Any]) -> Callable[..., Any]:
    compiled_function = torch.compile(eager_function, dynamic=False, fullgraph=True)

    def prefill_tokens(ids: Tensor, blocks: Tensor, past: list[Tensor], lengths: Tensor) -> Any:
        if len(ids) == 1 or ids.shape[1] > 1:
            return eager_function(ids, blocks, past, lengths)
        for tensor in (ids, blocks, lengths):
            torch._dynamo.mark_dynamic(tensor, 0)
        for tensor in past:
            torch._dynamo.mark_dynamic(tensor, [0, 2])
        return compiled_function(ids, blocks, past, lengths)

    return prefill_tokens


def _compile_euler_step(eager_function: Callable[..., Any]) -> Callable[..., Any]:
    compiled_function = torch.compile(eager_function, dynamic=False, fullgraph=True)

    def apply_euler_step(motion: Tensor, step_index: Tensor, condition: Tensor) -> Any:
        if len(motion) == 1:
            return eager_function(motion, step_index, condition)
        motion = motion.clone(memory_format=torch.contiguous_format)
        for tensor in (motion, condition):
            torch._dynamo.mark_dynamic(tensor, 0)
        return compiled_function(motion, step_index, condition)

    return apply_euler_step
