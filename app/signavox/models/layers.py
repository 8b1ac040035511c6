"""Shared torch layers: Qwen-style Transformer layers, BRAID's sublayers, and normalizers."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from signavox.motion.frame import FRAME_SIZE

_ROPE_BASE = 10_000.0
_MASKED_LOGIT = -1e9
# Synthesized signs can be far outside the training distribution, so z-scores are clamped.
_MAX_Z_SCORE = 4.0
# Keeps normalization from amplifying jitter in features with little variance.
_MIN_FRAME_SCALE = 0.2


class RotaryEmbedding(NamedTuple):
    """Rotary position embedding (RoPE), precomputed for a set of positions."""

    cos: Tensor
    sin: Tensor

    @classmethod
    def from_positions(cls, positions: Tensor, head_size: int) -> RotaryEmbedding:
        """`positions` is [B, N]."""
        exponents = torch.arange(0, head_size, 2, device=positions.device) / head_size
        frequencies = _ROPE_BASE**-exponents
        angles = positions[:, None, :, None] * torch.cat([-frequencies, frequencies])
        return cls(angles.cos(), angles.sin())

    @classmethod
    def from_sequence(cls, tokens: Tensor, head_size: int) -> RotaryEmbedding:
        """Use positions 0 to N - 1 for `tokens` [B, N, ...]."""
        positions = torch.arange(tokens.shape[1], device=tokens.device)
        return cls.from_positions(positions[None], head_size)

    def __call__(self, heads: Tensor) -> Tensor:
        first, second = heads.chunk(2, dim=-1)
        return (heads * self.cos + torch.cat([second, first], -1) * self.sin).to(heads.dtype)


class AttentionCache(Protocol):
    def compute_attention(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend with `queries` [B, H, N, d] to the cache, and causally to the new tokens."""


class LayerCache(NamedTuple):
    """One layer's cached keys and values [B, KV, P, d], and the new tokens' attention bias."""

    keys: Tensor
    values: Tensor
    bias: Tensor

    def compute_attention(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        # Concatenating scores, not keys, and grouping queries avoids any copy of the cache.
        batch_size, head_count, length, head_size = queries.shape
        _, kv_heads, capacity, _ = self.keys.shape
        grouped_shape = (batch_size, kv_heads, head_count // kv_heads, length, head_size)
        # After the reshape, ONNX Runtime would fuse the scale, and lose its single-row kernel.
        queries = (queries * head_size**-0.5).reshape(grouped_shape)
        scores = [_multiply_groups(queries, part[:, :, None].mT) for part in (self.keys, keys)]
        weights = (torch.cat(scores, -1) + self.bias).softmax(-1)
        cached_weights, new_weights = weights.split([capacity, length], dim=-1)
        attention = _multiply_groups(cached_weights, self.values[:, :, None])
        attention = attention + _multiply_groups(new_weights, values[:, :, None])
        return attention.view(batch_size, head_count, length, head_size)


def _multiply_groups(groups: Tensor, matrices: Tensor) -> Tensor:
    """Return `groups` [B, KV, G, N, x] @ `matrices` [B, KV, 1, x, y], without copying `matrices`.

    Torch copies an operand that it broadcasts. ONNX Runtime does not, but it repacks the operand
    unless the other has one row, as each head's query has in a decode step.
    """
    if torch.onnx.is_in_onnx_export():
        return groups @ matrices
    return (groups.flatten(2, 3) @ matrices[:, :, 0]).view(*groups.shape[:-1], -1)


def build_causal_bias(cache_lengths: Tensor, cache_capacity: int, new_token_count: int) -> Tensor:
    """Return a [B, 1, 1, N, P + N] causal mask that also hides entries past `cache_lengths`."""
    rows = torch.arange(new_token_count, device=cache_lengths.device)
    columns = torch.arange(cache_capacity + new_token_count, device=cache_lengths.device)
    is_cached = columns < cache_lengths[:, None, None]
    is_causal = (columns >= cache_capacity) & (columns <= cache_capacity + rows[:, None])
    return torch.where(is_cached | is_causal, 0.0, _MASKED_LOGIT)[:, None, None]


def _split_heads(tokens: Tensor, head_size: int) -> Tensor:
    """Reshape [B, N, H * d] to [B, H, N, d]."""
    return torch.unflatten(tokens, -1, (-1, head_size)).transpose(1, 2)


class TransformerLayer(nn.Module):
    """Pre-norm layer with RMSNorm, grouped-query attention and SwiGLU. Subclasses set the mask."""

    def __init__(self, width: int, heads: int, kv_heads: int, feed_forward: int) -> None:
        super().__init__()
        self.heads, self.kv_heads, self.head_size = heads, kv_heads, width // heads
        self.attention_norm = nn.RMSNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, (heads + 2 * kv_heads) * self.head_size)
        self.attention_out = nn.Linear(width, width, bias=False)
        self.feed_forward_norm = nn.RMSNorm(width, eps=1e-6)
        self.gate_and_up = nn.Linear(width, 2 * feed_forward, bias=False)
        self.down = nn.Linear(feed_forward, width, bias=False)

    def add_residuals(self, tokens: Tensor, attention: Tensor) -> Tensor:
        """Add the projection of `attention` [B, H, N, d], then the feed-forward output."""
        tokens = tokens + self.attention_out(attention.transpose(1, 2).flatten(2))
        gate, up = self.gate_and_up(self.feed_forward_norm(tokens)).chunk(2, dim=-1)
        output: Tensor = tokens.add(self.down(functional.silu(gate) * up))
        return output


class BidirectionalLayer(TransformerLayer):
    def forward(self, tokens: Tensor) -> Tensor:
        heads = _split_heads(self.qkv(self.attention_norm(tokens)), self.head_size)
        queries, keys, values = heads.chunk(3, dim=1)
        weights = (queries @ keys.mT * self.head_size**-0.5).softmax(-1)
        return self.add_residuals(tokens, weights @ values)


class CausalLayer(TransformerLayer):
    def forward(
        self, tokens: Tensor, rotary: RotaryEmbedding, cache: AttentionCache | None
    ) -> tuple[Tensor, ...]:
        """Return the outputs [B, N, width], and the new keys and values [B, KV, N, d]."""
        queries, keys, values = self.project_heads(tokens, rotary)
        if cache is None:
            inputs = queries.float(), keys.float(), values.float()
            # On a CPU, attention's backward pass is four times slower in bfloat16.
            with torch.autocast("cpu", enabled=False):
                attention = functional.scaled_dot_product_attention(
                    *inputs, is_causal=True, enable_gqa=self.heads != self.kv_heads
                )
        else:
            attention = cache.compute_attention(queries, keys, values)
        return self.add_residuals(tokens, attention), keys, values

    def project_heads(self, tokens: Tensor, rotary: RotaryEmbedding) -> tuple[Tensor, ...]:
        """Return the queries, keys and values."""
        heads = _split_heads(self.qkv(self.attention_norm(tokens)), self.head_size)
        queries_and_keys, values = heads.split(self.heads + self.kv_heads, dim=1)
        return *rotary(queries_and_keys).split(self.heads, dim=1), values


def build_padding_bias(padding_mask: Tensor) -> Tensor:
    """Return a [B, 1, 1, N] attention bias that masks keys where `padding_mask` is false."""
    return torch.where(padding_mask, 0.0, -1e4)[:, None, None]


def build_feed_forward(width: int, hidden_width: int) -> nn.Module:
    """Build a pre-norm MLP. The caller adds the residual."""
    layers = nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, width)
    return nn.Sequential(nn.LayerNorm(width), *layers)


class RotaryAttention(nn.Module):
    """Pre-norm RoPE attention to a position-aligned `memory`, or self-attention if that is None."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_size = width // head_count
        self.norm = nn.LayerNorm(width)
        self.query = nn.Linear(width, width)
        self.key_and_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def forward(
        self, tokens: Tensor, memory: Tensor | None, rotary: RotaryEmbedding, bias: Tensor
    ) -> Tensor:
        tokens = self.norm(tokens)
        queries = _split_heads(self.query(tokens), self.head_size)
        source = tokens if memory is None else memory
        keys, values = _split_heads(self.key_and_value(source), self.head_size).chunk(2, dim=1)
        weights = (rotary(queries) @ rotary(keys).mT * self.head_size**-0.5 + bias).softmax(-1)
        output: Tensor = self.out((weights @ values).transpose(1, 2).flatten(2))
        return output


class InputNormalizer(nn.Module):
    """Converts inputs to z-scores. A feature that was constant in training maps to 0."""

    mean: Tensor
    spread: Tensor  # standard deviation
    varies: Tensor  # 1 for non-constant features, otherwise 0

    def __init__(self, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(feature_count))
        self.register_buffer("spread", torch.ones(feature_count))
        self.register_buffer("varies", torch.ones(feature_count))

    def fit_statistics(self, rows: Tensor) -> None:
        std = rows.std(0, correction=0)
        self.mean.copy_(rows.mean(0))
        self.varies.copy_(std > 1e-4)
        self.spread.copy_(std.clamp(min=0.05))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.spread).clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE) * self.varies


class FrameNormalizer(nn.Module):
    frame_mean: Tensor
    frame_scale: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("frame_mean", torch.zeros(FRAME_SIZE))
        self.register_buffer("frame_scale", torch.ones(FRAME_SIZE))

    def fit_normalization(self, frames: Tensor) -> None:
        """Fit to `frames` [T, 206]. Constant features are excluded from both input and output."""
        std = frames.std(0)
        self.frame_mean.copy_(frames.mean(0))
        self.frame_scale.copy_(torch.where(std > 1e-5, std.clamp(min=_MIN_FRAME_SCALE), 0))

    @property
    def active_feature_mask(self) -> Tensor:
        """1 for each frame feature that was not constant in training, otherwise 0."""
        return self.frame_scale.sign()

    def normalize_frames(self, frames: Tensor) -> Tensor:
        gain = self.active_feature_mask / self.frame_scale.clamp(min=_MIN_FRAME_SCALE)
        return (frames - self.frame_mean) * gain
