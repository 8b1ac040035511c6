"""The planned model: a decoder generates a gloss sequence, and flow heads generate its motion."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from signavox.models.layers import CausalLayer, FrameNormalizer, RotaryEmbedding
from signavox.models.signavox.config import PlannedModelConfig
from signavox.models.signavox.flow_matching import FlowHead
from signavox.models.signavox.gloss_sequence import UNKNOWN_ID, PlannerVocabulary, SegmentType
from signavox.models.signavox.network import PART_SIZES
from signavox.motion.frame import FRAME_SIZE

# Frames for each unit of the timing head's output.
TIMING_UNIT_FRAMES = 4.0


class PlannerOutput(NamedTuple):
    probabilities: Tensor  # [B, V]: of the next token
    timing: Tensor  # [B, N, 2]: transition frames before each token's sign, and hold frames after
    hidden: Tensor  # [B, width]: of the last token


class PlannedModel(FrameNormalizer):
    token_word_ids: Tensor

    def __init__(self, config: PlannedModelConfig, vocabulary: PlannerVocabulary) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.word_embedding = nn.Embedding(len(vocabulary.words), width)
        self.step_embedding = nn.Embedding(len(vocabulary.steps), width)
        self.place_embedding = nn.Embedding(len(SegmentType), width)
        word_ids = torch.tensor([token.word for token in vocabulary.steps])
        self.register_buffer("token_word_ids", word_ids, persistent=False)
        layer_sizes = (width, config.heads, config.heads, config.feed_forward)
        self.layers = nn.ModuleList(CausalLayer(*layer_sizes) for _ in range(config.layers))
        self.norm = nn.RMSNorm(width, eps=1e-6)
        self.timing_head = nn.Linear(width, 2)
        parts = zip(PART_SIZES, (config.body, config.face, config.hands), strict=True)
        self.flows = [FlowHead(size, part, config) for size, part in parts]
        self.flow_heads = nn.ModuleList(self.flows)

        for embedding in (self.word_embedding, self.step_embedding, self.place_embedding):
            nn.init.normal_(embedding.weight, std=0.1)
        for flow in self.flows:
            nn.init.zeros_(flow.from_memory.weight)

    def _compute_output_embeddings(self) -> Tensor:
        """Each token includes its word's embedding, so a response can copy a sign of the prompt."""
        return self.step_embedding.weight.add(self.word_embedding(self.token_word_ids))

    def forward(self, labels: Tensor, weights: Tensor, segment_types: Tensor) -> Tensor:
        """Return the hidden states [B, N, width] of right-padded token sequences."""
        table = torch.cat([self.word_embedding.weight, self._compute_output_embeddings()])
        hypotheses = nn.functional.embedding(labels, table) * weights[..., None]
        # Probability mass outside the N-best list is assigned to the unknown word.
        remainder = (1 - weights.sum(-1, keepdim=True)) * table[UNKNOWN_ID]
        tokens = hypotheses.sum(-2) + remainder + self.place_embedding(segment_types)
        rotary = RotaryEmbedding.from_sequence(labels, self.config.width // self.config.heads)
        for layer in self.layers:
            tokens = layer(tokens, rotary, None)[0]
        hidden: Tensor = self.norm(tokens)
        return hidden

    def compute_token_logits(self, hidden: Tensor) -> Tensor:
        return hidden @ self._compute_output_embeddings().T

    def predict_next_token(
        self, labels: Tensor, weights: Tensor, segment_types: Tensor
    ) -> PlannerOutput:
        hidden = self(labels, weights, segment_types)
        last_hidden, timing = hidden[:, -1], self.timing_head(hidden) * TIMING_UNIT_FRAMES
        probabilities = self.compute_token_logits(last_hidden).softmax(-1)
        return PlannerOutput(probabilities, timing, last_hidden)

    def build_flow_conditions(self, hidden: Tensor, frame_conditioning: Tensor) -> list[Tensor]:
        """`hidden` [B, width] is the final EOS state. `frame_conditioning` is one block's."""
        prototype = self.normalize_frames(frame_conditioning[..., :FRAME_SIZE])
        features = torch.cat([prototype, frame_conditioning[..., FRAME_SIZE:]], -1)
        return [flow.build_condition(hidden, features) for flow in self.flows]

    def sample_block(self, hidden: Tensor, frame_conditioning: Tensor, noise: Tensor) -> Tensor:
        """Generate one block [B, 8, 206]."""
        noises = (noise * self.active_feature_mask).split(PART_SIZES, dim=-1)
        conditions = self.build_flow_conditions(hidden, frame_conditioning)
        parts = list(map(FlowHead.sample_motion, self.flows, noises, conditions, strict=True))
        return torch.cat(parts, -1) * self.frame_scale + self.frame_mean
