"""BRAID's networks: two duration predictors (appendix F.3) and an inpainting denoiser (3.2)."""

from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from signavox.models.braid import motion_basis
from signavox.models.braid.config import DenoiserConfig, DurationConfig
from signavox.models.layers import (
    InputNormalizer,
    RotaryAttention,
    RotaryEmbedding,
    build_feed_forward,
    build_padding_bias,
)
from signavox.models.signavox.network import PART_SIZES
from signavox.motion.frame import FRAME_SIZE

_MAX_LOG_SCALE = 3.0
_MASKED_LOGIT = -1e4
_TIME_FREQUENCY_COUNT = 16


def _make_zero_linear(input_size: int, output_size: int) -> nn.Linear:
    layer = nn.Linear(input_size, output_size)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class DurationPrediction(NamedTuple):
    log_scale: Tensor  # [B]: log of output length over input length
    log_fractions: Tensor  # [B, K, 2]: of each sign, and of the transition after it


class DurationPredictor(nn.Module):
    """Takes `features` [B, K, F] and `lengths` [B, K] for K signs. Padding has length 0."""

    def __init__(self, config: DurationConfig, feature_count: int) -> None:
        super().__init__()
        self.config = config
        self.standardise = InputNormalizer(feature_count)
        self.scale_head = _make_zero_linear(config.width, 1)
        self.share_head = _make_zero_linear(config.width, 2)

    def encode_features(self, features: Tensor, padding_mask: Tensor) -> Tensor:
        raise NotImplementedError

    def predict_durations(self, features: Tensor, lengths: Tensor) -> DurationPrediction:
        padding_mask = lengths > 0
        tokens = self.encode_features(self.standardise(features), padding_mask)
        sign_counts = padding_mask.sum(1, keepdim=True)
        log_scale = (self.scale_head(tokens)[..., 0] * padding_mask).sum(1) / sign_counts[:, 0]
        has_transition = (padding_mask.cumsum(1) < sign_counts) & self.config.own_transitions
        logits = self.share_head(tokens)
        if self.config.own_transitions:
            logits = logits + torch.stack([lengths.clamp(min=1).log(), lengths * 0], -1)
        logits = torch.where(torch.stack([padding_mask, has_transition], -1), logits, _MASKED_LOGIT)
        log_total = logits.flatten(1).logsumexp(1)
        if self.config.own_transitions:
            # Lengths become independent, so a long fingerspelled word does not stretch other signs.
            log_scale = log_scale + log_total - lengths.sum(1).log()
        log_scale = log_scale.clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
        return DurationPrediction(log_scale, logits - log_total[:, None, None])

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        """Return unrounded frame counts [B, K, 2] for each sign and the transition after it."""
        log_scale, log_fractions = self.predict_durations(features, lengths)
        return (log_scale[:, None, None] + log_fractions).exp() * lengths.sum(1)[:, None, None]


class PairDurationPredictor(DurationPredictor):
    def __init__(self, config: DurationConfig, feature_count: int) -> None:
        super().__init__(config, feature_count)
        # `pair_layers` includes the heads. The layer before them outputs one token for each sign.
        sizes = [2 * feature_count, *[config.width] * (config.pair_layers - 2), 2 * config.width]
        layers = (layer for shape in pairwise(sizes) for layer in (nn.Linear(*shape), nn.GELU()))
        self.layers = nn.Sequential(*layers)

    def encode_features(self, features: Tensor, padding_mask: Tensor) -> Tensor:
        return torch.unflatten(self.layers(features.flatten(1)), 1, (2, -1))


class SentenceDurationPredictor(DurationPredictor):
    def __init__(self, config: DurationConfig, feature_count: int) -> None:
        super().__init__(config, feature_count)
        width, layers = config.width, range(config.sentence_layers)
        self.embed = nn.Linear(feature_count, width)
        self.attentions = nn.ModuleList(RotaryAttention(width, config.heads) for _ in layers)
        self.feed_forwards = nn.ModuleList(
            build_feed_forward(width, config.feed_forward) for _ in layers
        )
        self.norm = nn.LayerNorm(width)

    def encode_features(self, features: Tensor, padding_mask: Tensor) -> Tensor:
        rotary = RotaryEmbedding.from_sequence(features, self.config.width // self.config.heads)
        tokens, bias = self.embed(features), build_padding_bias(padding_mask)
        for attention, feed_forward in zip(self.attentions, self.feed_forwards, strict=True):
            tokens = tokens + attention(tokens, None, rotary, bias)
            tokens = tokens + feed_forward(tokens)
        hidden: Tensor = self.norm(tokens)
        return hidden


class PairBatch(NamedTuple):
    """Windows of W frames from B duration-adjusted pairs."""

    draft: Tensor  # [B, W, 206]
    padding_mask: Tensor  # [B, W]: false outside the pair
    mask: Tensor  # [B, W]: the frames to inpaint
    edges: Tensor  # [B, 2]: last frame of the first sign, and first frame of the second


def compute_alpha_bar(time: Tensor) -> Tensor:
    """Return the cosine schedule's cumulative alpha at `time` in [0, 1]."""
    return (time * torch.pi / 2).cos().square().clamp(1e-6, 1 - 1e-6)


def _build_output_head(width: int, depth: int, output_size: int) -> nn.Module:
    output_layer = _make_zero_linear(width, output_size)
    hidden_layers = (layer for _ in range(depth) for layer in (nn.Linear(width, width), nn.GELU()))
    return nn.Sequential(nn.LayerNorm(width), *hidden_layers, output_layer)


class _DecoderLayer(nn.Module):
    def __init__(self, config: DenoiserConfig) -> None:
        super().__init__()
        self.own = RotaryAttention(config.width, config.heads)  # self-attention; a stored key
        self.cross = RotaryAttention(config.width, config.heads)
        self.feed_forward = build_feed_forward(config.width, config.feed_forward)
        self.dropout = nn.Dropout(config.dropout)

    def forward(
        self, tokens: Tensor, memory: Tensor, rotary: RotaryEmbedding, bias: Tensor
    ) -> Tensor:
        tokens = tokens + self.dropout(self.own(tokens, None, rotary, bias))
        tokens = tokens + self.dropout(self.cross(tokens, memory, rotary, bias))
        output: Tensor = tokens.add(self.dropout(self.feed_forward(tokens)))
        return output


class Denoiser(nn.Module):
    """The diffusion state is normalized frames or, if `config.relative`, a delta from the draft."""

    def __init__(self, config: DenoiserConfig) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.standardise = InputNormalizer(FRAME_SIZE)
        self.embed_noisy = nn.Linear(FRAME_SIZE, width)
        self.embed_draft = nn.Linear(FRAME_SIZE, width)
        self.embed_mask = nn.Embedding(2, width)
        self.embed_time = nn.Sequential(
            nn.Linear(2 * _TIME_FREQUENCY_COUNT, width), nn.GELU(), nn.Linear(width, width)
        )
        self.layers = nn.ModuleList(_DecoderLayer(config) for _ in range(config.layers))
        self.hand_layers = nn.ModuleList(
            RotaryAttention(width, config.hand_heads) for _ in range(config.hand_layers)
        )
        depths, group_counts = (1, 1, config.hand_depth), motion_basis.JOINT_GROUPS_PER_PART
        weights_per_group = config.relative * motion_basis.WEIGHTS_PER_GROUP
        self.heads = nn.ModuleList(
            _build_output_head(width, depth, size + group_count * weights_per_group)
            for depth, size, group_count in zip(depths, PART_SIZES, group_counts, strict=True)
        )
        if config.relative:
            self.basis = motion_basis.MotionBasis()
            self.embed_movements = nn.Linear(motion_basis.BASIS_FEATURE_COUNT, width)
            self.embed_phases = nn.Linear(motion_basis.PHASE_FEATURE_COUNT, width)

    def to_state(self, frames: Tensor, draft: Tensor) -> Tensor:
        if self.config.relative:
            return (frames - draft) / motion_basis.UNIT_RADIANS
        return (frames - self.standardise.mean) / self.standardise.spread

    def to_frames(self, state: Tensor, draft: Tensor) -> Tensor:
        if self.config.relative:
            return draft + motion_basis.UNIT_RADIANS * state
        return self.standardise.mean + self.standardise.spread * state

    def apply_inpainting_mask(self, state: Tensor, pairs: PairBatch) -> Tensor:
        """Return `state` inside `pairs.mask`, and the clean draft outside it."""
        return torch.where(pairs.mask[..., None], state, self.to_state(pairs.draft, pairs.draft))

    def predict_clean_state(self, noisy: Tensor, time: Tensor, pairs: PairBatch) -> Tensor:
        """Denoise the state `noisy` [B, W, 206] at `time` [B] in [0, 1]."""
        noisy = self.apply_inpainting_mask(noisy, pairs)
        memory = self.embed_draft(self._add_training_noise(self.standardise(pairs.draft), 2))
        frequencies = torch.logspace(0, 2, _TIME_FREQUENCY_COUNT, device=time.device)
        angles = time[:, None, None] * frequencies
        tokens = self.embed_time(torch.cat([angles.sin(), angles.cos()], -1))
        tokens = tokens + self.embed_mask(pairs.mask.long())
        if not self.config.relative:
            return torch.cat(self._run_decoder(tokens + self.embed_noisy(noisy), memory, pairs), -1)
        # Scaling by the signal level keeps pure noise from reaching the output as jitter.
        noisy = noisy * compute_alpha_bar(time).sqrt()[:, None, None]
        vectors, norms = self.basis(pairs.draft, pairs.edges)
        basis_features = self.basis.compute_features(vectors, norms)[:, None]
        phase_features = motion_basis.compute_phase_features(pairs.edges, self.config.window)
        memory = memory + self.embed_movements(self._add_training_noise(basis_features, 0.5))
        memory = memory + 3 * self.embed_phases(phase_features)
        outputs = self._run_decoder(tokens + memory + self.embed_noisy(noisy), memory, pairs)
        parts = list(zip(outputs, PART_SIZES, strict=True))
        residual = torch.cat([output[..., :size] for output, size in parts], -1)
        weights = torch.cat([output[..., size:] for output, size in parts], -1)
        delta = self.basis.combine_vectors(vectors, norms, weights, noisy, residual)
        return delta * self.standardise.varies

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Run one DDIM step (Eq. 21, 22), and return the predicted frames and the next state.

        `inputs` are the fields of `PairBatch`, the noisy state, and the current and next time [2].
        """
        pairs, (noisy, times) = PairBatch(*inputs[:4]), inputs[4:]
        clean = self.predict_clean_state(noisy, times[:1].expand(pairs.draft.shape[0]), pairs)
        alpha_bar, next_alpha_bar = compute_alpha_bar(times).unbind()
        noise = (noisy - alpha_bar.sqrt() * clean) / (1 - alpha_bar).sqrt()
        is_generated = pairs.mask[..., None] & (self.standardise.varies > 0)
        frames = torch.where(is_generated, self.to_frames(clean, pairs.draft), pairs.draft)
        next_state = next_alpha_bar.sqrt() * clean + (1 - next_alpha_bar).sqrt() * noise
        return frames, self.apply_inpainting_mask(next_state, pairs)

    def _add_training_noise(self, inputs: Tensor, std: float) -> Tensor:
        """Add noise to `inputs` [B, W, F] that is constant over W, which preserves velocities."""
        if not self.training:
            return inputs
        return inputs + std * self.config.disguise * torch.randn_like(inputs[:, :1])

    def _run_decoder(self, tokens: Tensor, memory: Tensor, pairs: PairBatch) -> list[Tensor]:
        """Return the outputs of the body, face and hand heads."""
        config, bias = self.config, build_padding_bias(pairs.padding_mask)
        rotary = RotaryEmbedding.from_sequence(tokens, config.width // config.heads)
        for layer in self.layers:
            tokens = layer(tokens, memory, rotary, bias)
        hands = tokens
        rotary = RotaryEmbedding.from_sequence(tokens, config.width // config.hand_heads)
        for attention in self.hand_layers:
            hands = hands + attention(hands, memory, rotary, bias)
        return [head(x) for head, x in zip(self.heads, (tokens, tokens, hands), strict=True)]
