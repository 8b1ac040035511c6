"""The dimensions of the streaming recognizer, which its runner needs without importing torch."""

from pydantic import BaseModel, PositiveInt

FRAMES_PER_STEP = 2
# Velocities need the frames before a chunk.
CONTEXT_FRAMES = 2
# Empty frames that follow a turn, after which the encoder has emitted its last sign.
FLUSH_FRAMES = 12
# The segment encoder reads one sign, resampled to this many frames.
SEGMENT_FRAMES = 20
# Logits are this multiple of the cosine similarity between an embedding and a prototype.
COSINE_SCALE = 20.0


class SignEncoderConfig(BaseModel, frozen=True, extra="forbid"):
    hand_width: PositiveInt
    hand_dilations: tuple[PositiveInt, ...]
    width: PositiveInt
    dilations: tuple[PositiveInt, ...]
    kernel_size: PositiveInt
    embedding_size: PositiveInt
    dropout: float

    @property
    def state_shapes(self) -> tuple[tuple[int, int], tuple[int, int]]:
        """(steps, channels) of one hand's convolution cache, and of the trunk's."""
        return (
            ((self.kernel_size - 1) * sum(self.hand_dilations), self.hand_width),
            ((self.kernel_size - 1) * sum(self.dilations), self.width),
        )
