"""Int8 quantization of matrix products, with one activation scale for each row.

ONNX Runtime's dynamic quantization uses one scale for the whole batch, so one session's values
would affect the output of the other sessions in the batch.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

type _Constants = dict[str, np.ndarray]

# Weights have 7 bits: without VNNI, pairs of products are summed in 16 bits, and 8 would overflow.
_MAX_WEIGHT, _MAX_ACTIVATION = 63, 127
# Smaller matrices get no speedup, and include the motion input and output projections.
_MIN_MATRIX_SIZE = 32_768

_SHARED_CONSTANTS: _Constants = {
    "int8/last_axis": np.array([-1], np.int64),
    "int8/step": np.array(1 / _MAX_ACTIVATION, np.float32),
    "int8/one": np.array(1, np.float32),
    "int8/zero": np.array(128, np.uint8),
}


def quantize_graph(model: onnx.ModelProto) -> None:
    """Quantize, in place, every product with a constant matrix of at least `_MIN_MATRIX_SIZE`."""
    constants = dict(_SHARED_CONSTANTS)
    used_names = _rewrite_graph(model.graph, constants)
    tensors = [numpy_helper.from_array(v, k) for k, v in constants.items() if k in used_names]
    model.graph.initializer.extend(tensors)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))


def read_matrix(constants: _Constants, name: str) -> np.ndarray:
    """Return the matrix `name` of a quantized graph in float32, whether or not it is quantized."""
    if name in constants:
        return constants[name]
    return np.asarray(constants[f"{name}/int8"] * constants[f"{name}/scales"], np.float32)


def _rewrite_graph(graph: onnx.GraphProto, constants: _Constants) -> set[str]:
    """Rewrite recursively, move initializers to `constants`, and return all node input names."""
    constants |= {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    quantizer = _MatMulQuantizer(graph, constants)
    nodes: list[onnx.NodeProto] = []
    used_names: set[str] = set()
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                used_names |= _rewrite_graph(attribute.g, constants)
        if node.op_type == "Transpose" and node.input[0] in constants:
            # The exporter does not fold the transposes of weights that all flow steps share.
            permutation = helper.get_node_attr_value(node, "perm")
            constants[node.output[0]] = constants[node.input[0]].transpose(permutation)
            continue
        weight = constants.get(node.input[1]) if node.op_type in ("MatMul", "Gemm") else None
        is_large = weight is not None and weight.ndim == 2 and weight.size >= _MIN_MATRIX_SIZE
        nodes += quantizer.quantize_node(node) if is_large else [node]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output))
    return used_names | {name for node in nodes for name in node.input}


class _MatMulQuantizer:
    """Builds the int8 replacements for one graph's `MatMul` and `Gemm` nodes."""

    def __init__(self, graph: onnx.GraphProto, constants: _Constants) -> None:
        self._constants = constants
        self._shapes = {
            value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in graph.value_info
        }
        # Each row needs a zero point. Inputs with the same leading dimensions share the tensor.
        self._zero_points: dict[object, str] = {}

    def quantize_node(self, node: onnx.NodeProto) -> list[onnx.NodeProto]:
        rows, name, *bias = node.input
        weight, output = self._constants[name], node.output[0]
        if any(attribute.name == "transB" and attribute.i for attribute in node.attribute):
            weight, name = weight.T, f"{name}/transposed"
        weight_scales = np.maximum(np.abs(weight).max(axis=0), 1e-12) / _MAX_WEIGHT
        self._constants[f"{name}/int8"] = np.rint(weight / weight_scales).astype(np.int8)
        self._constants[f"{name}/scales"] = weight_scales
        quantized, scales, product = (f"{output}/{n}" for n in ("integers", "steps", "product"))
        scaled = f"{output}/unbiased" if bias else output
        operands = [quantized, f"{name}/int8", "int8/one", f"{name}/scales", "int8/zero"]
        return [
            *self._quantize_rows(rows, len(weight), quantized, scales),
            # With `scales` as an operand, rounding would differ between batch size 1 and larger.
            helper.make_node("MatMulIntegerToFloat", operands, [product], domain="com.microsoft"),
            helper.make_node("Mul", [product, scales], [scaled]),
            *([helper.make_node("Add", [scaled, *bias], [output])] if bias else []),
        ]

    def _quantize_rows(
        self, rows: str, row_size: int, output: str, scales: str
    ) -> list[onnx.NodeProto]:
        magnitudes, maxima, shape = (f"{scales}/{stage}" for stage in ("sizes", "peaks", "shape"))
        nodes = [
            helper.make_node("Abs", [rows], [magnitudes]),
            helper.make_node("ReduceMax", [magnitudes, "int8/last_axis"], [maxima]),
            helper.make_node("Mul", [maxima, "int8/step"], [scales]),
        ]
        dimensions = self._shapes.get(rows)
        key = tuple(dimensions[:-1]) if dimensions and all(dimensions) else rows
        if key not in self._zero_points:
            self._zero_points[key] = f"{scales}/zeros"
            nodes.append(helper.make_node("Shape", [scales], [shape]))
            nodes.append(helper.make_node("Expand", ["int8/zero", shape], [self._zero_points[key]]))
        # An all-zero row divides to NaN, which quantizes to an arbitrary integer with scale 0.
        operands = [rows, scales, self._zero_points[key]]
        node = helper.make_node("QuantizeLinear", operands, [output], axis=-1, block_size=row_size)
        return [*nodes, node]
