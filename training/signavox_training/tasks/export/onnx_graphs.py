"""Exports model methods as ONNX graphs. Input and output names are part of the bundle format."""

import logging
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from onnxscript import rewriter
from onnxscript.rewriter import pattern
from torch import Tensor, nn

from signavox.dialogue.features import FeatureEncoder, PlanInputs
from signavox.dialogue.words import TurnSign
from signavox.models.braid.network import Denoiser, DurationPredictor
from signavox.models.sequence import Hypothesis
from signavox.models.signavox.draft import FORM_SIZE
from signavox.models.signavox.flow_matching import FlowHead
from signavox.models.signavox.network import (
    PART_SIZES,
    AutoregressiveModel,
    BlockDecoder,
    SampleOutput,
)
from signavox.models.signavox.planning_network import PlanningModel, PlanOutput
from signavox.models.text_encoder import EMBEDDING_SIZE
from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE

_OPSET = 23  # the first with RMSNormalization
BATCH_AXIS = {0: "batch"}


def _match_attention(op: Any, qkv: Any, scale: Any) -> Any:
    """Describe the subgraph that the exporter emits for a `BidirectionalLayer`'s attention."""
    heads = op.Transpose(op.Reshape(qkv, pattern.ANY_VALUE), perm=[0, 2, 1, 3])
    queries, keys, values = op.Split(heads, axis=1, _outputs=["queries", "keys", "values"])
    scores = op.Mul(op.MatMul(queries, op.Transpose(keys, perm=[0, 1, 3, 2])), scale)
    attention = op.MatMul(op.Softmax(scores, axis=-1), values)
    return op.Reshape(op.Transpose(attention, perm=[0, 2, 1, 3]), pattern.ANY_VALUE)


def _is_fusible(_: Any, scale: Any, queries: Any, keys: Any, **__: Any) -> bool:
    return scale.const_value is not None and bool(queries.shape == keys.shape)


def _fuse_attention(op: Any, qkv: Any, scale: Any, queries: Any, **_: Any) -> Any:
    """Emit one operator. On 8 tokens, the overhead of ten nodes exceeds their compute time."""
    inputs, head_count = op.Split(qkv, axis=-1, num_outputs=3, _outputs=3), queries.shape[1]
    scale = scale.const_value.numpy().item()
    return op.Attention(*inputs, q_num_heads=head_count, kv_num_heads=head_count, scale=scale)


class MethodModule(nn.Module):
    """Exposes one method of `model` as `forward`, which is what the exporter traces."""

    def __init__(self, model: nn.Module, method_name: str) -> None:
        super().__init__()
        self.model, self.method_name = model, method_name

    def forward(self, *inputs: Any) -> tuple[Tensor, ...]:
        outputs = getattr(self.model, self.method_name)(*inputs)
        return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)


def export_graph(
    method: MethodModule,
    example_inputs: tuple[Any, ...],
    dynamic_shapes: tuple[Any, ...],
    input_names: Sequence[str],
    output_names: Sequence[str],
) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            method.eval(),
            example_inputs,
            dynamic_shapes=(dynamic_shapes,),
            input_names=input_names,
            output_names=output_names,
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    fusion_rule = pattern.RewriteRule(_match_attention, _fuse_attention, _is_fusible)
    rewriter.rewrite(program.model, [fusion_rule])
    # Node metadata contains source paths from the training host.
    ClearMetadataAndDocStringPass()(program.model)
    return program.model_proto


def export_prefill_graph(model: BlockDecoder) -> onnx.ModelProto:
    config, batch_size, token_count, capacity = model.config, 2, 3, 5
    cache_shape = (batch_size, config.kv_heads, capacity, config.width // config.heads)
    past = [torch.zeros(cache_shape) for _ in range(2 * config.layers)]
    ids = torch.zeros(batch_size, token_count, 3, dtype=torch.int64)
    blocks = torch.zeros(batch_size, token_count, BLOCK_FRAMES, FRAME_SIZE)
    example = ids, blocks, past, torch.zeros(batch_size, dtype=torch.int64)
    token_axes = {0: "batch", 1: "tokens"}
    axes = (token_axes, token_axes, [{0: "batch", 2: "capacity"}] * len(past), BATCH_AXIS)
    inputs = ["ids", "blocks", *(f"past{index}" for index in range(len(past))), "lengths"]
    outputs = ["hidden", "present", "reading", "confidence"]
    return export_graph(MethodModule(model, "prefill_tokens"), example, axes, inputs, outputs)


class _LoopSampler(nn.Module):
    """Runs each flow head as an ONNX loop, with 0 iterations if `feature_mask` excludes its part.

    A runner can then distribute the heads of one block across cores.
    """

    def __init__(self, model: AutoregressiveModel) -> None:
        super().__init__()
        self.model = model

    def sample_block(self, hidden: Tensor, noise: Tensor, feature_mask: Tensor) -> SampleOutput:
        heads = zip(self.model.flows, feature_mask.split(PART_SIZES), strict=True)
        solvers = [partial(_solve_flow, flow, flow.step_count * m.amax(0)) for flow, m in heads]
        return self.model.sample_block_with_solvers(solvers, hidden, noise)


def _solve_flow(flow: FlowHead, step_count: Tensor, noise: Tensor, condition: Tensor) -> Tensor:
    _, motion = torch.while_loop(
        lambda step, _: step < step_count,
        lambda step, motion: (step + 1, flow.apply_euler_step(motion, step[None], condition)),
        (noise.new_zeros(()), noise.contiguous()),
    )
    return cast(Tensor, motion)


def export_sample_graph(model: AutoregressiveModel) -> onnx.ModelProto:
    noise = torch.zeros(2, BLOCK_FRAMES, FRAME_SIZE)
    example = torch.zeros(2, model.config.width), noise, torch.ones(FRAME_SIZE)
    method = MethodModule(_LoopSampler(model), "sample_block")
    inputs, outputs = ["hidden", "noise", "wanted"], ["frames", "boundary", "glosses", "marks"]
    return export_graph(method, example, (BATCH_AXIS, BATCH_AXIS, None), inputs, outputs)


def export_duration_graph(model: DurationPredictor, sign_count: int | None) -> onnx.ModelProto:
    """The sign axis has the fixed size `sign_count`, or is dynamic if that is None."""
    shape = (3, sign_count or 5)
    example = torch.zeros(*shape, len(model.standardise.mean)), torch.ones(shape)
    axes = BATCH_AXIS if sign_count else {0: "batch", 1: "signs"}
    method = MethodModule(model, "forward")
    return export_graph(method, example, (axes, axes), ["summaries", "lengths"], ["frames"])


def export_denoiser_graph(model: Denoiser) -> onnx.ModelProto:
    draft, noisy = (torch.zeros(3, model.config.window, FRAME_SIZE) for _ in range(2))
    masks = (torch.ones(draft.shape[:2], dtype=torch.bool) for _ in range(2))
    example = draft, *masks, torch.tensor([[4, 8]] * 3), noisy, torch.tensor([1.0, 0.5])
    inputs, outputs = ["draft", "present", "mask", "edges", "noisy", "times"], ["frames", "state"]
    axes = (*[BATCH_AXIS] * 5, None)
    return export_graph(MethodModule(model, "forward"), example, axes, inputs, outputs)


def export_plan_graph(model: PlanningModel) -> onnx.ModelProto:
    signs = [TurnSign((Hypothesis("HELLO", 1.0),))] * 4
    inputs = FeatureEncoder([]).encode_batch(
        [signs], [[]], np.zeros((1, EMBEDDING_SIZE), np.float32)
    )
    axes = (None, *[{1: "signs"}] * 3, None)
    method, example = MethodModule(model, "plan_reply"), tuple(map(torch.from_numpy, inputs))
    return export_graph(method, example, axes, PlanInputs._fields, PlanOutput._fields)


def export_departure_graph(model: PlanningModel) -> onnx.ModelProto:
    blocks = (torch.zeros(2, BLOCK_FRAMES, size) for size in (FRAME_SIZE, FORM_SIZE))
    example = torch.zeros(2, model.config.width), *blocks
    method, inputs = MethodModule(model, "sample_block"), ["hidden", "noise", "forms"]
    return export_graph(method, example, (BATCH_AXIS,) * 3, inputs, SampleOutput._fields)
