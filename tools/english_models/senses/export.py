"""Quantization of a trained network to the file that `SenseModel` reads."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from tools.english_models.senses.corpus import Occurrence
from tools.english_models.senses.dataset import Prototype
from tools.english_models.senses.labels import SenseGroup
from tools.english_models.senses.network import SenseNetwork

# Held-out examples have their highest likelihood near this temperature.
_TEMPERATURE = 1.3
# The 4-bit step that minimizes the error for a unit normal distribution.
_QUANTIZATION_STEP = 0.335


@torch.no_grad()
def export_model(
    network: SenseNetwork,
    prototypes: Sequence[Prototype],
    groups_by_word: Mapping[str, Sequence[SenseGroup]],
    path: Path,
) -> None:
    """Write the words that have several groups."""
    indices = [i for i, p in enumerate(prototypes) if len(groups_by_word[p.word]) > 1]
    rows, data = torch.tensor(indices), network.data
    counts = Counter(prototypes[index].word for index in indices)
    example_pos = {p.source: p.pos for p in prototypes if isinstance(p.source, Occurrence)}

    def format_group(group: SenseGroup) -> str:
        pos_tags = {str(example_pos[e]) for e in group.examples} | {p for p, _ in group.synsets}
        return f"{group.labels}>{group.paraphrase}>{' '.join(sorted(pos_tags))}"

    lines = ["|".join([word, *map(format_group, groups_by_word[word])]) for word in counts]
    vectors = network.compute_vectors(rows, network.sums[rows], network.counts[rows]).numpy()
    steps = vectors * np.sqrt(vectors.shape[1]) / _QUANTIZATION_STEP
    high, low = np.hsplit(np.clip(np.rint(steps + 7.5), 0, 15).astype(np.uint8), 2)
    projection = network.context.weight.numpy()
    projection_scales = np.abs(projection).max(axis=1, keepdims=True) / 127
    scales = network.log_scales.exp()[data.is_example[rows].long()]
    np.savez_compressed(
        path,
        words=np.frombuffer("\n".join(lines).encode(), np.uint8),
        prototype_counts=np.array(list(counts.values()), np.uint16),
        vectors=high << 4 | low,
        groups=data.prototype_groups[rows].numpy().astype(np.uint8),
        pos_codes=data.prototype_pos[rows].numpy().astype(np.uint8),
        scales=(scales / _TEMPERATURE).half().numpy(),
        biases=(network.compute_biases(rows, is_labelled=True) / _TEMPERATURE).half().numpy(),
        pos_penalty=(network.pos_penalty / _TEMPERATURE).numpy(),
        projection=np.rint(projection / projection_scales).astype(np.int8),
        projection_scales=projection_scales,
        projection_bias=network.context.bias.numpy(),
    )
