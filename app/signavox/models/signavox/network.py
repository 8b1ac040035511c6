"""The end-to-end autoregressive model: encodes a conversation's blocks and generates the next."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from signavox.models.layers import (
    AttentionCache,
    CausalLayer,
    FrameNormalizer,
    LayerCache,
    RotaryEmbedding,
    build_causal_bias,
)
from signavox.models.sequence import (
    NONMANUAL_MARKER_COUNT,
    RECOGNITION_STEPS_PER_BLOCK,
    Boundary,
    TokenType,
)
from signavox.models.signavox.config import AutoregressiveConfig
from signavox.models.signavox.flow_matching import FlowHead
from signavox.motion.arm_ik import ARM_JOINTS
from signavox.motion.frame import BLOCK_FRAMES, BODY, FRAME_SIZE, JAW, get_joint_columns
from signavox.motion.skeleton import JOINT_INDEX, REST_JOINTS, REST_OFFSETS, Side

# Maps one body part's noise and conditioning to its frames.
type FlowSolver = Callable[[Tensor, Tensor], Tensor]

# Body, face (expression and jaw), and both hands.
PART_SIZES = [BODY.stop, JAW.stop - BODY.stop, FRAME_SIZE - JAW.stop]
# Each hand's middle knuckle position and two of its axes, then the neck and head rotations.
HAND_POSE_FEATURE_COUNT = 2 * 9 + 6
# Meters of hand position, and radians of head rotation, for each unit of input.
_POSITION_SCALE, _HEAD_SCALE = 0.12, 0.2
_POSITION_ORIGIN = (0.0, 0.0, 0.22)


def _rotate_vectors(axis_angle: Tensor, vectors: Tensor) -> Tensor:
    """Rotate `vectors` [..., V, 3] by `axis_angle` [..., 3] with Rodrigues' formula."""
    rotation = axis_angle[..., None, :]
    # A clamp, because the ONNX optimizer removes the addition of so small an epsilon.
    angle = rotation.square().sum(-1, keepdim=True).clamp(min=1e-12).sqrt()
    axis = rotation / angle
    cross = axis.roll(-1, -1) * vectors.roll(1, -1) - axis.roll(1, -1) * vectors.roll(-1, -1)
    parallel = axis * (axis * vectors).sum(-1, keepdim=True)
    return parallel + (vectors - parallel) * angle.cos() + cross * angle.sin()


class HandPoseFeatures(nn.Module):
    """Maps frames [..., 206] to chest-relative hand poses [..., HAND_POSE_FEATURE_COUNT].

    Trackers and signers reach the same hand pose with different shoulder and elbow rotations.
    These features are invariant to that, so the model need not learn every combination.
    """

    arm_columns: Tensor
    head_columns: Tensor
    hand_vectors: Tensor
    offsets: Tensor

    def __init__(self) -> None:
        super().__init__()
        columns = np.arange(BODY.stop)
        arms = [[side.get_joint_index(name) for side in Side] for name in reversed(ARM_JOINTS)]
        head_joints = [JOINT_INDEX["neck"], JOINT_INDEX["head"]]
        # Only the knuckle is a point, so the offsets along the arm do not translate the two axes.
        vectors = [[REST_OFFSETS[side.get_joint_index("middle1")], *np.eye(3)[:2]] for side in Side]
        offsets = np.zeros((len(arms), len(Side), 3, 3))
        offsets[:, :, 0] = [*REST_OFFSETS[arms[:-1]], REST_JOINTS[arms[-1]] - _POSITION_ORIGIN]
        buffers = {
            "arm_columns": [[columns[get_joint_columns(joint)] for joint in pair] for pair in arms],
            "head_columns": [columns[get_joint_columns(joint)] for joint in head_joints],
            "hand_vectors": (np.array(vectors) * [[1 / _POSITION_SCALE], [1], [1]]).astype("f4"),
            "offsets": (offsets / _POSITION_SCALE).astype("f4"),
        }
        for name, values in buffers.items():
            self.register_buffer(name, torch.from_numpy(np.array(values)), persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        vectors = self.hand_vectors
        for columns, offset in zip(self.arm_columns, self.offsets, strict=True):
            vectors = _rotate_vectors(frames[..., columns], vectors) + offset
        head = frames[..., self.head_columns.flatten()] / _HEAD_SCALE
        return torch.cat([vectors.flatten(-3), head], -1)


class PrefillOutput(NamedTuple):
    hidden: Tensor  # [B, N, width]
    present: Tensor  # [2 * layers, B, KV, N, d]: each layer's new keys, then its new values
    reading: Tensor  # [B, N, RECOGNITION_STEPS_PER_BLOCK]: argmax recognition label
    confidence: Tensor  # probability of that label


class SampleOutput(NamedTuple):
    frames: Tensor  # [B, 8, 206]
    boundary: Tensor  # [B]
    glosses: Tensor  # [B, 8]: each frame's label, which is blank between signs
    marks: Tensor  # [B, 8, NONMANUAL_MARKER_COUNT], boolean


def _build_head(width: int, step_count: int, head_width: int, output_size: int) -> nn.Module:
    """Build a head that maps one token to logits [step_count, output_size]."""
    return nn.Sequential(
        nn.Linear(width, step_count * head_width),
        nn.SiLU(),
        nn.Unflatten(-1, (step_count, head_width)),
        nn.Linear(head_width, output_size),
    )


class BlockDecoder(FrameNormalizer):
    """The decoder over blocks, with the boundary head and the flow heads.

    A subclass adds its own modules and then calls `_add_flow_heads`. Checkpoints store optimizer
    state in that order.
    """

    boundary_thresholds: Tensor  # logits above which a block ends a sentence, and a turn

    def __init__(self, config: AutoregressiveConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        parts = list(zip(PART_SIZES, (config.body, config.face, config.hands), strict=True))
        self.register_buffer("boundary_thresholds", torch.zeros(2))

        self.hand_poses = HandPoseFeatures() if config.body_input == "hand_poses" else None
        inputs = [(HAND_POSE_FEATURE_COUNT, config.body), *parts[1:]] if self.hand_poses else parts
        self.part_embeddings = nn.ModuleList(
            nn.Sequential(
                nn.Linear(size, part.embedding),
                nn.SiLU(),
                nn.Flatten(-2),
                nn.Linear(BLOCK_FRAMES * part.embedding, part.embedding),
            )
            for size, part in inputs
        )
        self.kind_embedding = nn.Embedding(len(TokenType), width)
        self.speaker_embedding = nn.Embedding(config.max_speakers, width)
        self.turn_embedding = nn.Embedding(config.max_turns, width)
        layer_sizes = (width, config.heads, config.kv_heads, config.feed_forward)
        self.layers = nn.ModuleList(CausalLayer(*layer_sizes) for _ in range(config.layers))
        self.norm = nn.RMSNorm(width, eps=1e-6)

        self.boundary_head = nn.Linear(width, 2)

    def _add_flow_heads(self) -> None:
        parts = zip(
            PART_SIZES, (self.config.body, self.config.face, self.config.hands), strict=True
        )
        self.flows = [FlowHead(size, part, self.config) for size, part in parts]
        self.flow_heads = nn.ModuleList(self.flows)

        # With the default std of 1, these would dominate the motion embedding.
        for embedding in (self.kind_embedding, self.speaker_embedding, self.turn_embedding):
            nn.init.normal_(embedding.weight, std=0.05)

    def _embed_tokens(self, ids: Tensor, blocks: Tensor) -> Tensor:
        token_types, speakers, turns = ids.unbind(-1)
        parts = self.normalize_frames(blocks).split(PART_SIZES, dim=-1)
        if self.hand_poses:
            parts = (self.hand_poses(blocks), *parts[1:])
        embeddings = [embed(part) for embed, part in zip(self.part_embeddings, parts, strict=True)]
        tokens = torch.cat(embeddings, -1) * (token_types == int(TokenType.BLOCK))[..., None]
        tokens = tokens + self.kind_embedding(token_types) + self.speaker_embedding(speakers)
        positioned_tokens: Tensor = tokens.add(self.turn_embedding(turns))
        return positioned_tokens

    def run_decoder(
        self, ids: Tensor, blocks: Tensor, starts: Tensor, caches: Sequence[AttentionCache | None]
    ) -> tuple[Tensor, list[Tensor]]:
        """Return the hidden states and new cache entries of rows that begin at `starts` [B]."""
        positions = starts[:, None] + torch.arange(ids.shape[1], device=ids.device)
        rotary = RotaryEmbedding.from_positions(positions, self.config.width // self.config.heads)
        tokens, cache_entries = self._embed_tokens(ids, blocks), []
        for layer, cache in zip(self.layers, caches, strict=True):
            tokens, keys, values = layer(tokens, rotary, cache)
            cache_entries += [keys, values]
        return self.norm(tokens), cache_entries

    def forward(self, ids: Tensor, blocks: Tensor) -> Tensor:
        """Return the hidden states [B, N, width] of complete, right-padded conversations."""
        return self.run_decoder(ids, blocks, ids.new_zeros(1), [None] * len(self.layers))[0]

    def prefill_tokens(
        self, ids: Tensor, blocks: Tensor, past: Sequence[Tensor], lengths: Tensor
    ) -> PrefillOutput:
        """Encode new tokens after the first `lengths` [B] entries of the KV cache.

        `past` alternates each layer's keys and values, each [B, KV, P, d].
        """
        bias = build_causal_bias(lengths, past[0].shape[2], ids.shape[1])
        caches = [LayerCache(*pair, bias) for pair in zip(past[::2], past[1::2], strict=True)]
        hidden, cache_entries = self.run_decoder(ids, blocks, lengths, caches)
        return PrefillOutput(hidden, torch.stack(cache_entries), *self.recognize_signs(hidden))

    @abstractmethod
    def recognize_signs(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return `PrefillOutput.reading` and `PrefillOutput.confidence`."""

    def sample_block(self, hidden: Tensor, noise: Tensor, *forms: Tensor) -> SampleOutput:
        """Generate a block from the last token's `hidden` [B, width] and `noise` [B, 8, 206].

        A model with planning also takes the block's `Draft.forms`.
        """
        solvers = [flow.sample_motion for flow in self.flows]
        return self.sample_block_with_solvers(solvers, hidden, noise, *forms)

    @abstractmethod
    def sample_block_with_solvers(
        self, solvers: Sequence[FlowSolver], hidden: Tensor, noise: Tensor, *forms: Tensor
    ) -> SampleOutput:
        """Run `sample_block` with a caller-supplied ODE solver for each flow head."""

    def _decide_boundary(self, logits: Tensor) -> Tensor:
        ends_sentence, ends_turn = (logits > self.boundary_thresholds).unbind(-1)
        return torch.where(ends_turn, int(Boundary.TURN), ends_sentence.long())

    def _solve_flows(
        self, solvers: Sequence[FlowSolver], noise: Tensor, conditions: Sequence[Tensor]
    ) -> Tensor:
        noises = (noise * self.active_feature_mask).split(PART_SIZES, dim=-1)
        parts = [solve(*inputs) for solve, *inputs in zip(solvers, noises, conditions, strict=True)]
        return torch.cat(parts, -1) * self.frame_scale + self.frame_mean


class AutoregressiveModel(BlockDecoder):
    """The paper's model. `gloss_count` and `recognition_label_count` include the blank label."""

    def __init__(
        self, config: AutoregressiveConfig, gloss_count: int, recognition_label_count: int
    ) -> None:
        super().__init__(config)
        width, gloss_width = config.width, config.gloss_width
        self.boundary_embedding = nn.Embedding(len(Boundary), width)
        self.planner = nn.Linear(width, gloss_count)
        self.post_motion_head = nn.Linear(width, gloss_count)
        self.gloss_embedding = nn.Embedding(gloss_count, gloss_width)
        self.plan_projection = nn.Sequential(
            nn.Linear(gloss_width, width), nn.SiLU(), nn.Linear(width, width)
        )
        frame_logit_count = gloss_count + 1 + NONMANUAL_MARKER_COUNT
        self.frame_head = _build_head(width, BLOCK_FRAMES, gloss_width, frame_logit_count)
        self.reader = _build_head(
            width, RECOGNITION_STEPS_PER_BLOCK, gloss_width, recognition_label_count
        )
        self._add_flow_heads()

    def recognize_signs(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        confidence, labels = self.reader(hidden).softmax(-1).max(-1)
        return labels, confidence

    def compute_frame_logits(self, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the gloss, stroke-onset and marker logits for each frame of the next block.

        A transition is labeled with the next gloss. With a blank label, the teacher-forced motion
        would leak that gloss, and the model would not learn to predict it from the prompt.
        """
        logits = self.frame_head(hidden)
        count = logits.shape[-1] - 1 - NONMANUAL_MARKER_COUNT
        return logits[..., :count], logits[..., count], logits[..., -NONMANUAL_MARKER_COUNT:]

    def build_flow_conditions(
        self,
        hidden: Tensor,
        boundary: Tensor,
        plan_logits: Tensor,
        plan_weight: float,
        glosses: Tensor,
    ) -> list[Tensor]:
        """Return each flow head's conditioning, from the memory of Eq. 5 and `plan_logits`."""
        plan = self.plan_projection(plan_logits.softmax(-1) @ self.gloss_embedding.weight)
        memory = hidden + self.boundary_embedding(boundary) + plan_weight * plan
        return [flow.build_condition(memory, self.gloss_embedding(glosses)) for flow in self.flows]

    def sample_frames(
        self,
        solvers: Sequence[FlowSolver],
        hidden: Tensor,
        noise: Tensor,
        boundary: Tensor,
        glosses: Tensor,
    ) -> Tensor:
        """Generate the frames [B, 8, 206] of a block with `boundary` [B] and `glosses` [B, 8]."""
        conditions = self.build_flow_conditions(
            hidden, boundary, self.planner(hidden), self.config.plan_weight, glosses
        )
        return self._solve_flows(solvers, noise, conditions)

    def sample_block_with_solvers(
        self, solvers: Sequence[FlowSolver], hidden: Tensor, noise: Tensor, *forms: Tensor
    ) -> SampleOutput:
        boundary = self._decide_boundary(self.boundary_head(hidden))
        gloss_logits, onset_logits, marker_logits = self.compute_frame_logits(hidden)
        glosses = gloss_logits.argmax(-1)
        frames = self.sample_frames(solvers, hidden, noise, boundary, glosses)
        return SampleOutput(frames, boundary, glosses * (onset_logits > 0), marker_logits > 0)
