"""Hyperparameters of the SignaVox models and the sign recognizer."""

from typing import Literal

from pydantic import BaseModel

from signavox.models.signavox.gloss_sequence import FRAME_CONDITIONING_SIZE


class FlowHeadConfig(BaseModel, frozen=True, extra="forbid"):
    flow_width: int
    flow_depth: int


class BodyPartConfig(FlowHeadConfig, frozen=True):
    embedding: int


class AutoregressiveConfig(BaseModel, frozen=True, extra="forbid"):
    body: BodyPartConfig
    face: BodyPartConfig
    hands: BodyPartConfig
    layers: int
    heads: int
    kv_heads: int
    feed_forward: int
    max_speakers: int
    max_turns: int
    flow_heads: int
    flow_steps: int
    # The flow heads' prediction target: the velocity, as in the paper, or the clean block.
    flow_target: Literal["velocity", "clean"]
    plan_weight: float
    # Whether each frame's predicted gloss conditions the flow heads.
    frame_plan: bool
    gloss_width: int
    # The body embedding's input: joint rotations, as in the paper, or `HandPoseFeatures`.
    body_input: Literal["rotations", "hand_poses"] = "rotations"

    @property
    def width(self) -> int:
        return self.body.embedding + self.face.embedding + self.hands.embedding


class RecognizerConfig(BaseModel, frozen=True, extra="forbid"):
    hand_width: int
    width: int
    reaches: tuple[int, ...]  # dilation of each layer, in encoder steps
    sign_width: int


class PlannedModelConfig(BaseModel, frozen=True, extra="forbid"):
    width: int
    layers: int
    heads: int
    feed_forward: int
    body: FlowHeadConfig
    face: FlowHeadConfig
    hands: FlowHeadConfig
    flow_heads: int
    flow_steps: int
    flow_target: Literal["velocity", "clean"]

    @property
    def frame_plan(self) -> bool:
        return True

    @property
    def gloss_width(self) -> int:
        """Size of the flow heads' per-frame conditioning."""
        return FRAME_CONDITIONING_SIZE
