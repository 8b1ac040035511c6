"""Runs BRAID's three graphs on the CPU with ONNX Runtime."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from signavox.models.bundle import BRAID_GRAPH_FILES, BraidNetworkName, Bundle
from signavox.models.signavox.onnx_runner import create_onnx_session

# Maps a network name and its positional inputs to its outputs. Thread-safe.
type BraidRunner = Callable[[BraidNetworkName, list[NDArray[Any]]], list[NDArray[Any]]]


def create_braid_runner(bundle: Bundle) -> BraidRunner:
    # One thread for each session, because requests already run concurrently.
    sessions = {
        name: create_onnx_session(bundle.verify_file(file_name), 1)
        for name, file_name in BRAID_GRAPH_FILES.items()
    }

    def run_network(name: BraidNetworkName, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        input_names = [graph_input.name for graph_input in sessions[name].get_inputs()]
        return list(sessions[name].run(None, dict(zip(input_names, inputs, strict=True))))

    return run_network
