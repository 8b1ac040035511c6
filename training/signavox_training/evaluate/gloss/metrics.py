"""BLEU-4, SacreBLEU and chrF of glosses against references."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from signavox.lexicon.glosses import extract_fingerspelled_word, get_citation_form

_PLURAL_PRONOUN = re.compile(r"^((?:IX|POSS|SELF)-[123]p)-pl")


@dataclass(frozen=True)
class GlossScores:
    bleu4: float  # from 0 to 1, over whole glosses, unsmoothed
    sacrebleu: float  # from 0 to 100, with SacreBLEU's defaults
    chrf: float


def format_for_scoring(glosses: Sequence[str]) -> str:
    """Strip fingerspelling prefixes (the paper's G.2) and pronoun plurals (its Table 9)."""
    words = (extract_fingerspelled_word(g) or g for g in map(get_citation_form, glosses))
    return " ".join(_PLURAL_PRONOUN.sub(r"\1", word) for word in words)


def compute_gloss_scores(
    hypotheses: Sequence[Sequence[str]], references: Sequence[Sequence[str]]
) -> GlossScores:
    corpus = list(map(format_for_scoring, hypotheses)), [list(map(format_for_scoring, references))]
    bleu4 = BLEU(tokenize="none", smooth_method="none").corpus_score(*corpus).score / 100
    return GlossScores(
        bleu4, BLEU().corpus_score(*corpus).score, CHRF().corpus_score(*corpus).score
    )
