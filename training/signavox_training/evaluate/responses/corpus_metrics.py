"""The metrics of the paper's Tables 6 and 12, with bootstrap margins of error."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from signavox.motion.rotations import FloatArray
from signavox_training.evaluate.motion_errors import SkinnedMesh, compute_motion_errors
from signavox_training.evaluate.responses.encoders import EvaluationEncoders
from signavox_training.evaluate.responses.fgd import compute_frechet_distance
from signavox_training.evaluate.responses.generation import (
    CandidateResponse,
    get_reference_response,
    perturb_responses,
)
from signavox_training.evaluate.responses.retrieval import SentenceRetriever, compute_gloss_f1
from signavox_training.evaluate.responses.samples import CorpusExchange, GlossTuple, split_sentences

type SampleIndices = NDArray[np.intp]
type MetricsRow = dict[str, BootstrapMetric]

_RESAMPLE_COUNT = 200
_Z_SCORE = 1.96  # for a 95% confidence interval


@dataclass(frozen=True)
class BootstrapMetric:
    value: float
    # All metrics of one sample use the same resamples, so their differences are paired.
    bootstrap_values: FloatArray

    @classmethod
    def from_statistic(cls, statistic: Callable[[SampleIndices], float], sample_size: int) -> Self:
        rng = np.random.default_rng(0)
        resamples = rng.integers(sample_size, size=(_RESAMPLE_COUNT, sample_size))
        return cls(statistic(np.arange(sample_size)), np.array(list(map(statistic, resamples))))

    @classmethod
    def from_mean(cls, values: Iterable[float]) -> Self:
        sample = np.fromiter(values, np.float64)
        return cls.from_statistic(lambda indices: float(sample[indices].mean()), len(sample))

    @property
    def margin_of_error(self) -> float:
        return _Z_SCORE * float(self.bootstrap_values.std())

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.bootstrap_values - other.bootstrap_values)


def compute_gloss_metrics(
    hypotheses: Sequence[GlossTuple], references: Sequence[GlossTuple]
) -> MetricsRow:
    """Return unsmoothed corpus BLEU-4, mean F1 and mean chrF, each from 0 to 1."""
    pairs = list(zip(hypotheses, references, strict=True))
    texts = [(" ".join(hypothesis), [" ".join(reference)]) for hypothesis, reference in pairs]
    bleu, chrf = BLEU(tokenize="none", effective_order=True), CHRF()
    scores = [bleu.sentence_score(*text) for text in texts]
    bleu_statistics = np.array([[*s.counts, *s.totals, s.sys_len, s.ref_len] for s in scores])

    def compute_bleu4(indices: SampleIndices) -> float:
        *ngrams, sys_len, ref_len = bleu_statistics[indices].sum(0).tolist()
        return BLEU.compute_bleu(ngrams[:4], ngrams[4:], sys_len, ref_len, "none").score / 100

    return {
        "BLEU-4": BootstrapMetric.from_statistic(compute_bleu4, len(pairs)),
        "F1": BootstrapMetric.from_mean(compute_gloss_f1(*pair) for pair in pairs),
        "chrF": BootstrapMetric.from_mean(chrf.sentence_score(*text).score / 100 for text in texts),
    }


def compute_response_metrics(
    responses: Iterable[CandidateResponse],
    exchanges: Sequence[CorpusExchange],
    encoders: EvaluationEncoders,
    mesh: SkinnedMesh,
) -> MetricsRow:
    errors, latent_pairs, hypotheses, references = [], [], [], []
    completion_flags, full_prompt_flags = [], []
    for response, exchange in zip(responses, exchanges, strict=True):
        frame_pair = np.concatenate(response.sentences), exchange.response.decode_frames()
        errors.append(compute_motion_errors(*frame_pair, mesh))
        latent_pairs.append(list(map(encoders.autoencoder.compute_latents, frame_pair)))
        hypotheses.append(encoders.retriever.translate_sentences(response.sentences))
        references.append(tuple(g for s in split_sentences(exchange.response) for g in s.glosses))
        completion_flags.append(response.is_completed)
        full_prompt_flags.append(response.has_full_prompt)

    def compute_fgd(indices: SampleIndices) -> float:
        predicted, reference = zip(*(latent_pairs[index] for index in indices), strict=True)
        return compute_frechet_distance(np.concatenate(predicted), np.concatenate(reference))

    return {
        "FGD": BootstrapMetric.from_statistic(compute_fgd, len(exchanges)),
        "DTW-MPJPE": BootstrapMetric.from_mean(row["MPJPE overall"] for row in errors),
        "DTW-MPVPE": BootstrapMetric.from_mean(row["MPVPE overall"] for row in errors),
        **compute_gloss_metrics(hypotheses, references),
        "length ratio": BootstrapMetric.from_mean(row["length ratio"] for row in errors),
        "ended": BootstrapMetric.from_mean(completion_flags),
        "whole prompt": BootstrapMetric.from_mean(full_prompt_flags),
    }


def compute_retrieval_calibration(
    exchanges: Sequence[CorpusExchange], retriever: SentenceRetriever
) -> dict[str, MetricsRow]:
    """Return ranking and gloss metrics, using each reference sentence as a query."""
    references = [s.glosses for exchange in exchanges for s in split_sentences(exchange.response)]

    def compute_row(responses: Iterable[CandidateResponse], *, exclude: bool = False) -> MetricsRow:
        queries = (frames for response in responses for frames in response.sentences)
        hypotheses, ranks = [], []
        for frames, reference in zip(queries, references, strict=True):
            ranking = retriever.rank_candidates(frames, reference if exclude else None)
            hypotheses.append(ranking[0] if ranking else ())
            ranks.append(ranking.index(reference) + 1 if reference in ranking else np.inf)
        return {
            "MRR": BootstrapMetric.from_mean(1 / rank for rank in ranks),
            **{f"R@{k}": BootstrapMetric.from_mean(np.array(ranks) <= k) for k in (1, 5, 10)},
            **compute_gloss_metrics(hypotheses, references),
        }

    return {
        "ground truth": compute_row(map(get_reference_response, exchanges)),
        "disturbed": compute_row(perturb_responses(exchanges)),
        "its sentence hidden": compute_row(map(get_reference_response, exchanges), exclude=True),
    }
