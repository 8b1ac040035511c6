"""Hyperparameters of BRAID's denoiser and duration predictors."""

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt


class DurationConfig(BaseModel, frozen=True, extra="forbid"):
    width: PositiveInt
    pair_layers: PositiveInt
    sentence_layers: PositiveInt
    heads: PositiveInt
    feed_forward: PositiveInt
    boundary_frames: PositiveInt
    max_glosses: int = Field(ge=2)
    # Whether the inputs include poses, or only displacement and speed features.
    pose_features: bool
    min_frames: int = Field(ge=2)
    # Whether transitions get separate frames. In the paper they replace frames of the two signs.
    own_transitions: bool
    # Whether retiming preserves keyframes and the minimum number of frames between them.
    keep_key_poses: bool


class DenoiserConfig(BaseModel, frozen=True, extra="forbid"):
    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    feed_forward: PositiveInt
    dropout: float
    # Scale of the conditioning noise in training, which prevents memorization of the recordings.
    disguise: float = 0
    hand_depth: PositiveInt
    hand_layers: NonNegativeInt
    hand_heads: PositiveInt
    diffusion_steps: PositiveInt
    # Input length in frames, centered on the pair's boundary.
    window: int = Field(ge=12)
    # Whether the output is a delta from the draft, in the `MotionBasis`, or absolute poses.
    relative: bool


class SamplingConfig(BaseModel, frozen=True, extra="forbid"):
    steps: PositiveInt
    # Number of frames of each sign inside the inpainting mask.
    radius: NonNegativeInt
    # Fraction of the denoiser's change to the draft that is applied. Lower values preserve signs.
    strength: float = Field(default=1, gt=0, le=1)
    # Whether a sign's hands are only translated, and only where that preserves its contacts.
    rigid_signs: bool = False


class BraidConfig(BaseModel, frozen=True, extra="forbid"):
    durations: DurationConfig
    denoiser: DenoiserConfig
    sampling: SamplingConfig
