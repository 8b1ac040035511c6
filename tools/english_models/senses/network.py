"""A metric-learning model over frozen encoder features, and its training loop.

A word's candidates are prototypes: its WordNet senses and its labelled examples. A sense's vector
mixes its projected definition with the mean of its projected instances. A query is left out of its
own prototypes.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize

_DIMENSIONS = 96
_EPOCH_COUNT = 4
_BATCH_SIZE = 256
_LABELLED_BATCH_SIZE = 24
_LABELLED_WEIGHT = 0.1
_REFRESH_STEPS = 150
_DROPOUT = 0.25


@dataclass(frozen=True)
class TrainingSet:
    """Instances are numbered with the labelled examples last."""

    features: Tensor  # [instance, feature]
    instance_pos: Tensor
    instance_prototypes: Tensor  # the prototype that each instance contributes to
    candidate_ranges: Tensor  # [instance, 2]: its word's first prototype, and their count
    labelled_start: int
    definitions: Tensor  # [prototype, embedding]; zero for an example
    prototype_pos: Tensor
    prototype_groups: Tensor
    log_counts: Tensor  # of each sense in SemCor, relative to its word's total
    is_example: Tensor


class SenseNetwork(nn.Module):
    def __init__(self, data: TrainingSet) -> None:
        super().__init__()
        self.data = data
        embedding_size = data.definitions.shape[1]
        sample = data.features[::10].float()
        self.context = nn.Linear(sample.shape[1], _DIMENSIONS)
        self.definition = nn.Linear(embedding_size, _DIMENSIONS)
        # Both projections start as the principal components of the definitions.
        basis = torch.pca_lowrank(data.definitions[~data.is_example], _DIMENSIONS)[2].T
        with torch.no_grad():
            self.context.weight.copy_(basis.repeat(1, sample.shape[1] // embedding_size) / 3)
            self.context.bias.copy_(-self.context.weight @ sample.mean(0))
            self.definition.weight.copy_(basis)
            self.definition.bias.copy_(-basis @ data.definitions.mean(0))
        self.log_scales = nn.Parameter(torch.full((2,), 2.5))  # for senses and examples
        self.example_bias = nn.Parameter(torch.tensor(-3.0))
        self.prior_weights = nn.Parameter(torch.full((2,), 0.5))  # for SemCor and labelled queries
        self.pos_penalty = nn.Parameter(torch.tensor(3.0))
        self.instance_weight = nn.Parameter(torch.tensor(1.5))
        self.counts = torch.bincount(data.instance_prototypes, minlength=len(data.definitions))
        self.refresh_bank()

    @torch.no_grad()
    def refresh_bank(self) -> None:
        chunks = self.data.features.split(4096)
        self.bank = torch.cat([normalize(self.context(chunk.float())) for chunk in chunks])
        self.sums = torch.zeros(len(self.counts), _DIMENSIONS)
        self.sums.index_add_(0, self.data.instance_prototypes, self.bank)

    def compute_vectors(self, prototypes: Tensor, sums: Tensor, counts: Tensor) -> Tensor:
        definitions = normalize(self.definition(self.data.definitions[prototypes]))
        senses = normalize(definitions + self.instance_weight * sums / (counts[:, None] + 2))
        return torch.where(self.data.is_example[prototypes, None], sums, senses)

    def compute_biases(self, prototypes: Tensor, is_labelled: bool) -> Tensor:
        priors = self.prior_weights[int(is_labelled)] * self.data.log_counts[prototypes]
        return torch.where(self.data.is_example[prototypes], self.example_bias, priors)

    def compute_loss(self, instances: Tensor, is_labelled: bool) -> Tensor:
        """Return the negative log-likelihood of each instance's sense, or of a labelled group."""
        data = self.data
        starts, lengths = data.candidate_ranges[instances].T
        rows = torch.repeat_interleave(lengths)
        candidates = torch.arange(len(rows)) + (starts - lengths.cumsum(0) + lengths)[rows]
        own = data.instance_prototypes[instances][rows]
        is_own, is_example = candidates == own, data.is_example[candidates]
        sums = self.sums[candidates] - is_own[:, None] * self.bank[instances][rows]
        vectors = self.compute_vectors(candidates, sums, self.counts[candidates] - is_own.long())
        queries = normalize(self.context(dropout(data.features[instances].float(), _DROPOUT)))
        logits = self.log_scales.exp()[is_example.long()] * (queries[rows] * vectors).sum(1)
        is_other_pos = data.prototype_pos[candidates] != data.instance_pos[instances][rows]
        logits = logits + self.compute_biases(candidates, is_labelled)
        weights = (logits - self.pos_penalty * is_other_pos).exp()
        if is_labelled:
            weights = weights * ~is_own
            is_correct = data.prototype_groups[candidates] == data.prototype_groups[own]
        else:
            weights, is_correct = weights * ~is_example, is_own
        totals, correct = (
            torch.zeros(len(instances)).index_add(0, rows, values)
            for values in (weights, weights * is_correct)
        )
        return -((correct + 1e-9) / (totals + 1e-9)).clamp(min=1e-3).log().mean()


def train_network(data: TrainingSet) -> SenseNetwork:
    torch.manual_seed(0)
    network = SenseNetwork(data)
    matrices = [*network.context.parameters(), *network.definition.parameters()]
    scalars = list(network.parameters(recurse=False))
    optimizer = torch.optim.Adam([{"params": matrices}, {"params": scalars}])
    batches = [
        batch
        for _ in range(_EPOCH_COUNT)
        for batch in torch.randperm(data.labelled_start).split(_BATCH_SIZE)
    ]
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [2e-3, 1e-2], len(batches), pct_start=0.1
    )
    rng = np.random.default_rng(0)
    for step, batch in enumerate(batches, 1):
        labelled = rng.integers(data.labelled_start, len(data.features), _LABELLED_BATCH_SIZE)
        loss = network.compute_loss(batch, is_labelled=False)
        loss += _LABELLED_WEIGHT * network.compute_loss(torch.tensor(labelled), is_labelled=True)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        if step % _REFRESH_STEPS == 0 or step == len(batches):
            network.refresh_bank()
    return network
