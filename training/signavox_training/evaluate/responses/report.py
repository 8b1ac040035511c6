"""Formats corpus metrics as Markdown. A column header names the encoder that its metric uses."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.evaluate.motion_errors import SkinnedMesh
from signavox_training.evaluate.responses import corpus_metrics, generation
from signavox_training.evaluate.responses.corpus_metrics import BootstrapMetric, MetricsRow
from signavox_training.evaluate.responses.encoders import EvaluationEncoders
from signavox_training.evaluate.responses.samples import sample_exchanges

logger = logging.getLogger(__name__)

_ERROR_COLUMNS = ("DTW-MPJPE", "DTW-MPVPE")
_RATIO_COLUMNS = ("length ratio", "ended", "whole prompt")
# The remaining columns are retrieval metrics, with three decimals.
_DECIMALS = dict.fromkeys(("FGD", *_ERROR_COLUMNS), 1) | dict.fromkeys(_RATIO_COLUMNS, 2)
_UNITS = dict.fromkeys(_ERROR_COLUMNS, "mm") | dict.fromkeys(_RATIO_COLUMNS, "")


def generate_report(
    corpus: StoredCorpus,
    bundles: Mapping[str, Path],
    encoders: EvaluationEncoders,
    mesh: SkinnedMesh,
    max_responses: int | None,
    seed: int,
) -> Iterator[str]:
    exchanges, unrelated_exchanges = sample_exchanges(corpus, max_responses)
    yield (
        f"{len(exchanges)} test replies of the corpus {corpus.sha256[:8]}, with the seed {seed}. "
        f"The mesh is {mesh.name}. ± is a 95% margin.\n"
    )
    systems = {
        name: generation.generate_bundle_responses(bundle, exchanges, seed)
        for name, bundle in bundles.items()
    } | generation.build_baseline_responses(exchanges, unrelated_exchanges)
    rows = {}
    for name, responses in systems.items():
        logger.info("evaluating %s", name)
        rows[name] = corpus_metrics.compute_response_metrics(responses, exchanges, encoders, mesh)
    yield _format_table("replies", rows, encoders)

    base_name, *other_names = bundles
    differences = {
        name: {column: metric - rows[base_name][column] for column, metric in rows[name].items()}
        for name in [*other_names, "another test reply"]
    }
    yield _format_table(f"minus {base_name}", differences, encoders, is_difference=True)
    yield "* marks a difference larger than its margin. The others are within noise.\n"

    query_count = sum(len(exchange.response.annotation.sentences) for exchange in exchanges)
    title = f"{query_count} true sentences, among {len(encoders.retriever.sentences)}"
    calibration = corpus_metrics.compute_retrieval_calibration(exchanges, encoders.retriever)
    yield _format_table(title, calibration, encoders)


def _format_table(
    title: str,
    rows: dict[str, MetricsRow],
    encoders: EvaluationEncoders,
    is_difference: bool = False,
) -> str:
    suffixes = _UNITS | {"FGD": encoders.fgd_name}
    columns = {c: suffixes.get(c, encoders.retrieval_name) for c in next(iter(rows.values()))}
    header = [f"{column} ({suffix})" if suffix else column for column, suffix in columns.items()]
    lines = [[title, *header], ["---"] * (len(header) + 1)]
    for name, row in rows.items():
        lines.append([name, *(_format_cell(*item, is_difference) for item in row.items())])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _format_cell(column: str, metric: BootstrapMetric, is_difference: bool) -> str:
    sign, decimals = "+" if is_difference else "", _DECIMALS.get(column, 3)
    text = f"{metric.value:{sign}z.{decimals}f} ± {metric.margin_of_error:.{decimals}f}"
    return f"{text} *" if is_difference and abs(metric.value) > metric.margin_of_error else text
