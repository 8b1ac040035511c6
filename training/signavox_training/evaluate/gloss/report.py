"""Scores the gloss engines and a lemma baseline against references, and formats the results."""

import random
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import simplemma

from signavox.errors import SignavoxError
from signavox.gloss.llm.dispatcher import create_endpoint
from signavox.gloss.llm.validation import GlossValidator
from signavox.gloss.memory.pair import TranslationPair, make_match_key
from signavox.gloss.memory.readers import read_pairs
from signavox.gloss.memory.translation_memory import TranslationMemory
from signavox.gloss.rules import RuleEngine
from signavox.lexicon.lexicon import Lexicon
from signavox.settings import Settings
from signavox_starter import LEXICON_DIR
from signavox_starter.memory import TRANSLATION_MEMORY_PATH
from signavox_training.evaluate.gloss.llm import (
    JudgeRatings,
    SystemOutput,
    rate_translations,
    run_llm_variants,
)
from signavox_training.evaluate.gloss.metrics import (
    GlossScores,
    compute_gloss_scores,
    format_for_scoring,
)

# The baseline shares no table with the engines, so that engine changes cannot affect it.
_PRONOUNS = {
    word: gloss
    for gloss, words in {
        "IX-1p": "i me we us",
        "IX-2p": "you",
        "IX-3p": "he him she it they them",
        "POSS-1p": "my mine our ours",
        "POSS-2p": "your yours",
        "POSS-3p": "his her hers its their theirs",
    }.items()
    for word in words.split()
}


def compute_baseline_glosses(english: str) -> list[str]:
    """Lemmatize `english`, mapping pronouns and dropping articles."""
    words = re.findall(r"[a-z0-9]+", english.lower().replace("n't", " not"))
    return [
        _PRONOUNS.get(word) or simplemma.lemmatize(word, lang="en").upper()
        for word in words
        if word not in ("a", "an", "the")
    ]


@dataclass(frozen=True)
class GlossReportRow:
    name: str
    output: SystemOutput
    scores: GlossScores
    judge_ratings: JudgeRatings | None


def load_references(
    files: Sequence[Path], excluded_files: Sequence[Path], sample_size: int | None
) -> list[TranslationPair]:
    """Load the first pair for each distinct English text, with no alignment filter."""
    excluded = {make_match_key(p.english) for path in excluded_files for p in read_pairs(path)}
    distinct: dict[str, TranslationPair] = {}
    for pair in (pair for path in files for pair in read_pairs(path)):
        distinct.setdefault(make_match_key(pair.english), pair)
    pairs = [pair for key, pair in distinct.items() if key not in excluded]
    if not pairs:
        raise SignavoxError("invalid_memory", "All reference sentences are in excluded files.")
    return _sample_pairs(pairs, sample_size)


def load_retrieval_set(
    files: Sequence[Path], reference_pairs: Sequence[TranslationPair], sample_size: int | None
) -> list[TranslationPair]:
    """Load `files`, or the starter memory if empty, excluding `reference_pairs`."""
    keys = {make_match_key(pair.english) for pair in reference_pairs}
    examples = TranslationMemory.from_files(files or [TRANSLATION_MEMORY_PATH]).select_examples()
    examples = [pair for pair in examples if make_match_key(pair.english) not in keys]
    return _sample_pairs(examples, sample_size)


def _sample_pairs(pairs: list[TranslationPair], count: int | None) -> list[TranslationPair]:
    return random.Random(0).sample(pairs, count) if count and count < len(pairs) else pairs


def evaluate_engines(
    pairs: Sequence[TranslationPair],
    settings: Settings,
    examples: Sequence[TranslationPair] = (),
    ablations: bool = False,
    judge_model: str | None = None,
) -> list[GlossReportRow]:
    """Score each engine on `pairs`, without exact matches from the translation memory."""
    if ablations and not settings.llm_url:
        raise SignavoxError("invalid_setting", "--ablations requires SIGNAVOX_LLM_URL.")
    lexicon = Lexicon.from_directories([LEXICON_DIR, *settings.lexicon])
    rule_engine = RuleEngine(lexicon)
    texts, references = [pair.english for pair in pairs], [pair.glosses for pair in pairs]
    rule_glosses = [_translate_with_rules(rule_engine, text) for text in texts]
    outputs = {
        "lemmas": SystemOutput(list(map(compute_baseline_glosses, texts))),
        "default": SystemOutput(rule_glosses),
    }
    if settings.llm_url:
        validator = GlossValidator(lexicon, rule_engine)
        outputs |= run_llm_variants(texts, rule_glosses, examples, settings, validator, ablations)
    judge = replace(create_endpoint(settings), model=judge_model) if judge_model else None
    rows = []
    for name, output in outputs.items():
        scores = compute_gloss_scores(output.hypotheses, references)
        ratings = rate_translations(judge, settings, texts, output) if judge else None
        rows.append(GlossReportRow(name, output, scores, ratings))
    return rows


def _translate_with_rules(rule_engine: RuleEngine, english: str) -> list[str]:
    try:
        return rule_engine.translate_text(english).glosses
    except SignavoxError:
        return []


def format_score_table(pairs: Sequence[TranslationPair], rows: Sequence[GlossReportRow]) -> str:
    header = ["BLEU-4", "SacreBLEU", "chrF"]
    header += ["usable"] * any(row.output.valid_count is not None for row in rows)
    header += ["structure", "meaning", "rated"] * any(row.judge_ratings for row in rows)
    lines = [(f"{len(pairs)} sentences", header)]
    for row in rows:
        cells = [f"{row.scores.bleu4:.3f}", f"{row.scores.sacrebleu:.1f}", f"{row.scores.chrf:.1f}"]
        if "usable" in header:
            cells.append("-" if row.output.valid_count is None else str(row.output.valid_count))
        if ratings := row.judge_ratings:
            cells += [
                f"{mean:.2f}" if mean else "-" for mean in (ratings.structure, ratings.meaning)
            ]
            cells.append(str(ratings.rated_count))
        lines.append((row.name, cells))
    return "\n".join(f"{name:<18}" + "".join(f"{c:>11}" for c in cells) for name, cells in lines)


def format_translations(pairs: Sequence[TranslationPair], rows: Sequence[GlossReportRow]) -> str:
    lines = []
    for index, pair in enumerate(pairs):
        lines += [pair.english, f"  {'reference':<16}{format_for_scoring(pair.glosses)}"]
        for row in rows[1:]:
            lines.append(f"  {row.name:<16}{format_for_scoring(row.output.hypotheses[index])}")
    return "\n".join(lines)
