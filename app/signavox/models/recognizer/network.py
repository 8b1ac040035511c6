"""The sign recognizer: a dilated convolutional network that labels each time step of a turn."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from signavox.models.recognizer.decoding import (
    FRAMES_PER_ENCODER_STEP,
    OUTPUTS_PER_ENCODER_STEP,
    SIGNING_SPACE_CENTER,
)
from signavox.models.signavox.config import RecognizerConfig
from signavox.motion.hand_features import (
    FINGERTIP_VECTORS,
    HANDSHAPE_VECTORS,
    ORIENTATION_VECTORS,
    POSITION_INDEX,
    X_REFLECTION,
)

_HAND_FEATURE_COUNT = 103
# A hand's visibility ramps from 0 at hip height to 1 at waist height, in meters.
_HIP_HEIGHT, _WAIST_HEIGHT = -0.44, -0.32
# Meters, or meters per frame, for each unit of input.
_POSITION_SCALE, _HANDSHAPE_SCALE, _SPEED_SCALE, _PROXIMITY_SCALE = 0.1, 0.04, 0.02, 0.1
_FINGERTIP_INDICES = [0, 1, 4]  # index finger, middle finger, thumb
_HANDEDNESS_HEAD_WIDTH = 32


class RecognizerOutput(NamedTuple):
    """Outputs for S encoder steps, which are T = S * `OUTPUTS_PER_ENCODER_STEP` time steps."""

    signing_logits: Tensor  # [T]: whether a sign is in progress
    features: Tensor  # [T, sign_width]
    right_handed_logits: Tensor  # [S]: constant within a turn


def _gather_neighbors(values: Tensor, dilation: int, bounds: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rows `dilation` before and after each row, clamped to its inclusive `bounds`."""
    rows = torch.arange(values.shape[0], device=values.device)
    before = torch.maximum(rows - dilation, bounds[:, 0])
    after = torch.minimum(rows + dilation, bounds[:, 1])
    return values.index_select(0, before), values.index_select(0, after)


def compute_recognizer_inputs(tracks: Tensor, turn_bounds: Tensor) -> Tensor:
    """Return [frames, 2, features] with both hands as right hands. The last feature is visibility.

    `tracks` concatenates turns. `turn_bounds` [S, 2] is the inclusive range of each step's turn.
    """
    stride = FRAMES_PER_ENCODER_STEP
    frame_bounds = turn_bounds * stride + turn_bounds.new_tensor([0, stride - 1])
    frame_bounds = frame_bounds[:, None].expand(-1, stride, 2).flatten(0, 1)
    position, handshape = tracks[:, :, POSITION_INDEX, None], tracks[:, :, HANDSHAPE_VECTORS]
    x_axis, y_axis = tracks[:, :, ORIENTATION_VECTORS].unbind(2)
    z_axis = x_axis.roll(-1, -1) * y_axis.roll(1, -1) - x_axis.roll(1, -1) * y_axis.roll(-1, -1)
    axes = torch.stack([x_axis, y_axis, z_axis], 2)
    local_fingertips = tracks[:, :, FINGERTIP_VECTORS][:, :, _FINGERTIP_INDICES, :, None]
    fingertips = (local_fingertips * axes[:, :, None]).sum(3)
    points = torch.cat([position, position + fingertips], 2)
    visibility = ((position[..., 1] - _HIP_HEIGHT) / (_WAIST_HEIGHT - _HIP_HEIGHT)).clamp(0, 1)

    opposite = (points * points.new_tensor(X_REFLECTION.tolist())).flip(1)
    offsets = torch.cat([points - opposite[:, :, :1], points[:, :, 1:2] - opposite[:, :, 1:2]], 2)
    state = torch.cat([points[:, :, :2] / _SPEED_SCALE, axes * 5, handshape[:, :, :5] * 100], 2)
    previous_state, next_state = _gather_neighbors(state, 1, frame_bounds)
    vectors = [
        (points - points.new_tensor(SIGNING_SPACE_CENTER)) / _POSITION_SCALE,
        axes * 1.5,
        handshape / _HANDSHAPE_SCALE,
        fingertips[:, :, :2] / _HANDSHAPE_SCALE,
        (offsets / _PROXIMITY_SCALE).tanh() * visibility.flip(1)[..., None],
        ((next_state - previous_state) / 4).tanh() * 2,
    ]
    return torch.cat([torch.cat(vectors, 2).flatten(2) * visibility, visibility], 2)


class _GatedConvolution(nn.Module):
    """Residual dilated convolution with kernel size 3 and a SwiGLU gate."""

    def __init__(self, width: int, dilation: int) -> None:
        super().__init__()
        self.dilation = dilation
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.gate_and_up = nn.Linear(3 * width, 2 * width)
        self.down = nn.Linear(width, width, bias=False)

    def forward(self, hidden: Tensor, bounds: Tensor) -> Tensor:
        normalized = self.norm(hidden)
        window = torch.cat([normalized, *_gather_neighbors(normalized, self.dilation, bounds)], -1)
        gate, up = self.gate_and_up(window).chunk(2, dim=-1)
        return hidden.add(self.down(functional.silu(gate) * up))


class SignRecognizer(nn.Module):
    def __init__(self, config: RecognizerConfig, sign_count: int) -> None:
        super().__init__()
        self.config, hand_width, width = config, config.hand_width, config.width
        self.hand = nn.Sequential(nn.Linear(_HAND_FEATURE_COUNT, hand_width), nn.SiLU())
        self.voter = nn.Sequential(
            nn.Linear(2 * hand_width, _HANDEDNESS_HEAD_WIDTH),
            nn.SiLU(),
            nn.Linear(_HANDEDNESS_HEAD_WIDTH, 1, bias=False),
        )
        self.step = nn.Linear(FRAMES_PER_ENCODER_STEP * 2 * hand_width, width)
        self.layers = nn.ModuleList(_GatedConvolution(width, d) for d in config.reaches)
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.signing = nn.Linear(width, OUTPUTS_PER_ENCODER_STEP)
        self.slots = nn.Linear(width, OUTPUTS_PER_ENCODER_STEP * config.sign_width)
        self.signs = nn.Linear(config.sign_width, sign_count)

    def forward(self, features: Tensor, turn_bounds: Tensor) -> RecognizerOutput:
        """`features` is the output of `compute_recognizer_inputs` for the same `turn_bounds`."""
        hands = self.hand(features).unflatten(0, (-1, FRAMES_PER_ENCODER_STEP))
        handedness = self._predict_handedness(hands.mean(1), turn_bounds)
        # With the dominant hand first, the layers learn each sign for one handedness only.
        hands = torch.where(handedness[:, None, None, None] >= 0, hands, hands.flip(2))
        hidden = self.step(hands.flatten(1)).float()
        for layer in self.layers:
            hidden = layer(hidden, turn_bounds)
        hidden = self.norm(hidden)
        sign_features = self.slots(hidden).view(-1, self.config.sign_width)
        return RecognizerOutput(self.signing(hidden).flatten(), sign_features, handedness)

    def _predict_handedness(self, hands: Tensor, bounds: Tensor) -> Tensor:
        """The logit is antisymmetric in the two hands, so right-handed training data suffices."""
        logits = self.voter(hands.flatten(1)) - self.voter(hands.flip(1).flatten(1))
        prefix_sums = functional.pad(logits.flatten().float().cumsum(0), (1, 0))
        return prefix_sums[bounds[:, 1] + 1] - prefix_sums[bounds[:, 0]]

    def score_turn(self, tracks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the fields of `TimeStepScores` for one turn's `tracks` [S, 4, 2, 13, 3]."""
        zeros = torch.zeros(tracks.shape[0], dtype=torch.int64, device=tracks.device)
        bounds = torch.stack([zeros, zeros + (tracks.shape[0] - 1)], 1)
        inputs = compute_recognizer_inputs(tracks.flatten(0, 1), bounds)
        signing_logits, features, right_handed_logits = self(inputs, bounds)
        return signing_logits, self.signs(features).log_softmax(-1), right_handed_logits[0]
