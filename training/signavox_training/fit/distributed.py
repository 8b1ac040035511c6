"""Device selection, and data parallelism under `torchrun`."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import distributed, nn

# Must exceed the time for which other ranks block while rank 0 prepares data or validates.
_PROCESS_GROUP_TIMEOUT = timedelta(hours=6)


def get_rank() -> int:
    return int(os.environ.get("RANK", 0)) if get_world_size() > 1 else 0


def get_world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    """Whether this is rank 0, the only process that writes files."""
    return get_rank() == 0


def get_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def _ensure_process_group() -> bool:
    """Initialize the process group on first use. Returns False if the world size is 1."""
    if get_world_size() > 1 and not distributed.is_initialized():
        if is_cuda := get_device().type == "cuda":
            torch.cuda.set_device(get_device())
        backend = "nccl" if is_cuda else "gloo"
        distributed.init_process_group(backend, timeout=_PROCESS_GROUP_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return get_world_size() > 1


@contextmanager
def run_on_main_process_first() -> Iterator[None]:
    """Run the block on rank 0, for example to populate a cache, and then on the other ranks."""
    if _ensure_process_group() and not is_main_process():
        distributed.barrier()
    yield
    if _ensure_process_group() and is_main_process():
        distributed.barrier()


def broadcast_parameters(model: nn.Module) -> None:
    """Copy rank 0's parameters and buffers to every rank."""
    if _ensure_process_group():
        for tensor in model.state_dict().values():
            distributed.broadcast(tensor, 0)


def average_gradients(model: nn.Module) -> None:
    """Replaces DistributedDataParallel, which cannot handle heads called outside `forward`."""
    if not _ensure_process_group():
        return
    parameters = list(model.parameters())
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    # A parameter that no rank used keeps `grad=None`, so that weight decay skips it.
    usage = gradients[0].new_tensor([p.grad is not None for p in parameters])
    buffer = torch.cat([*(gradient.flatten() for gradient in gradients), usage])
    distributed.all_reduce(buffer)
    *means, usage = buffer.div_(get_world_size()).split([*map(torch.numel, parameters), len(usage)])
    for parameter, mean, is_used in zip(parameters, means, usage.tolist(), strict=True):
        parameter.grad = mean.view_as(parameter) if is_used else None
