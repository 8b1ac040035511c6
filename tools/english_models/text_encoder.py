"""Exports all-MiniLM-L6-v2 to ONNX, with int8 matrices and a 4-bit embedding table.

python -m tools.english_models.text_encoder
"""

import json
from functools import partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import onnx
import torch
from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from scipy.cluster.vq import kmeans2, vq
from transformers import AutoModel, AutoTokenizer

from signavox.models.text_encoder import (
    EMBEDDING_SIZE,
    LAYER_COUNT,
    MAX_TOKEN_COUNT,
    MODEL_PATH,
    VOCABULARY_PATH,
)
from signavox_training.tasks.export.quantization import quantize_graph

_MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"
_HEAD_COUNT = 12
_CODEBOOK_SIZE = 256


class _GraphBuilder:
    """Builds the BERT graph for unpadded batches, which need no attention mask."""

    def __init__(self, weights: dict[str, np.ndarray], peaks: dict[str, np.ndarray]) -> None:
        self._weights = weights
        self._peaks = peaks
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def build_graph(self) -> onnx.GraphProto:
        states = self._add_embeddings("token_ids")
        outputs = []
        for index in range(LAYER_COUNT):
            states = self._add_layer(states, f"encoder.layer.{index}")
            name = f"layer_{index + 1}"
            self._nodes.append(helper.make_node("Identity", [states], [name]))
            shape: list[str | int] = ["batch", "length", EMBEDDING_SIZE]
            outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        inputs = [
            helper.make_tensor_value_info("token_ids", TensorProto.INT64, ["batch", "length"])
        ]
        return helper.make_graph(self._nodes, "text_encoder", inputs, outputs, self._constants)

    def _add_node(
        self, operator: str, *operands: str | np.ndarray, domain: str = "", **attributes: float
    ) -> str:
        output = f"{operator}_{len(self._nodes)}"
        inputs = []
        for index, operand in enumerate(operands):
            inputs.append(operand if isinstance(operand, str) else f"{output}/{index}")
            if not isinstance(operand, str):
                self._constants.append(numpy_helper.from_array(operand, inputs[-1]))
        node = helper.make_node(operator, inputs, [output], domain=domain)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self._nodes.append(node)
        return output

    def _add_embeddings(self, token_ids: str) -> str:
        add = self._add_node
        table = self._weights["embeddings.word_embeddings.weight"]
        mean = table.mean(axis=0)
        codes, codebook, scales = _quantize_table(table - mean)
        indices = add("Cast", add("Gather", codes, token_ids), to=TensorProto.INT64)
        words = add("Reshape", add("Gather", codebook, indices), np.array([0, 0, EMBEDDING_SIZE]))
        words = add("Mul", words, add("Gather", scales, token_ids))
        offsets = self._weights["embeddings.position_embeddings.weight"][:MAX_TOKEN_COUNT] + mean
        offsets += self._weights["embeddings.token_type_embeddings.weight"][0]
        positions = add("Slice", offsets, np.array([0]), add("Shape", token_ids, start=1))
        return self._add_norm(add("Add", words, positions), "embeddings")

    def _add_layer(self, states: str, prefix: str) -> str:
        add = self._add_node
        projections = [f"{prefix}.attention.self.{name}" for name in ("query", "key", "value")]
        packed = self._add_linear(states, *projections)
        queries, keys, values = (
            add("Slice", packed, *np.array([[start], [start + EMBEDDING_SIZE], [2]]))
            for start in range(0, 3 * EMBEDDING_SIZE, EMBEDDING_SIZE)
        )
        context = add(
            "MultiHeadAttention",
            queries,
            keys,
            values,
            domain="com.microsoft",
            num_heads=_HEAD_COUNT,
        )
        update = self._add_linear(context, f"{prefix}.attention.output.dense")
        states = self._add_norm(add("Add", states, update), f"{prefix}.attention.output")
        hidden = add("Gelu", self._add_linear(states, f"{prefix}.intermediate.dense"))
        update = self._add_linear(hidden, f"{prefix}.output.dense")
        return self._add_norm(add("Add", states, update), f"{prefix}.output")

    def _add_linear(self, states: str, *prefixes: str) -> str:
        weight, bias = (
            np.concatenate([self._weights[f"{prefix}.{name}"] for prefix in prefixes])
            for name in ("weight", "bias")
        )
        # SmoothQuant: move part of each outlier channel's range from the input into the weights.
        scales = np.sqrt(self._peaks[prefixes[0]] / np.abs(weight).max(axis=0))
        states = self._add_node("Mul", states, 1 / scales)
        return self._add_node("Add", self._add_node("MatMul", states, (weight * scales).T), bias)

    def _add_norm(self, states: str, prefix: str) -> str:
        weight, bias = (self._weights[f"{prefix}.LayerNorm.{n}"] for n in ("weight", "bias"))
        return self._add_node("LayerNormalization", states, weight, bias, epsilon=1e-12)


def _quantize_table(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return one byte for each pair of columns, the codebook of pairs, and each row's scale."""
    scales = table.std(axis=1, keepdims=True)
    pairs = (table / scales).reshape(-1, 2)
    codebook, _ = kmeans2(pairs[::53], _CODEBOOK_SIZE, iter=30, minit="points", rng=0)
    codes = vq(pairs, codebook)[0].astype(np.uint8).reshape(len(table), -1)
    return codes, codebook, scales


def _measure_input_peaks(model: torch.nn.Module) -> dict[str, np.ndarray]:
    """Return each linear layer's largest input magnitudes on the shipped memory's English."""
    peaks: dict[str, np.ndarray] = {}

    def record_peaks(name: str, _: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        peaks[name] = inputs[0].abs().flatten(0, -2).amax(0).numpy()

    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            module.register_forward_pre_hook(partial(record_peaks, name))
    lines = (files("signavox_starter.memory") / "pairs.jsonl").read_text("utf-8").splitlines()
    texts = [pair["english"] for pair in map(json.loads, lines) if "english" in pair][::4]
    tokenizer = AutoTokenizer.from_pretrained(_MODEL_NAME)
    with torch.inference_mode():
        model(**tokenizer(texts, padding=True, return_tensors="pt"))
    return peaks


def export_text_encoder() -> None:
    source = AutoModel.from_pretrained(_MODEL_NAME)
    weights = {name: tensor.numpy() for name, tensor in source.state_dict().items()}
    graph = _GraphBuilder(weights, _measure_input_peaks(source))
    opsets = [helper.make_opsetid("", 21)]
    model = helper.make_model(graph.build_graph(), opset_imports=opsets, ir_version=10)
    quantize_graph(model)
    onnx.save(model, MODEL_PATH)
    VOCABULARY_PATH.write_bytes(Path(hf_hub_download(_MODEL_NAME, "vocab.txt")).read_bytes())


if __name__ == "__main__":
    export_text_encoder()
