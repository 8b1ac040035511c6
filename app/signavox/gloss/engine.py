"""Routes each sentence to the first engine that translates it: memory, LLM, then rules."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from copy import replace
from itertools import groupby
from typing import TYPE_CHECKING

from signavox.errors import SignavoxError
from signavox.gloss.grammar.mapped_text import TextSpan
from signavox.gloss.grammar.sentences import find_sentence_spans
from signavox.gloss.llm.settings import LLMSettings
from signavox.gloss.memory.normalization import add_missing_markers, map_to_lexicon, rewrite_glosses
from signavox.gloss.memory.pair import EMOJI_PATTERN, TranslationPair, make_match_key
from signavox.gloss.memory.translation_memory import TranslationMemory
from signavox.gloss.rules import GlossResult, RuleEngine, format_unsignable_warning
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.lexicon import Lexicon

if TYPE_CHECKING:
    from signavox.gloss.llm.dispatcher import LLMDispatcher
    from signavox.gloss.llm.engine import LLMEngine, LLMResults

# The span of each sentence, with its translation, the LLM's error message, or None.
type _SentenceResults = list[tuple[TextSpan, GlossResult | str | None]]


class GlossEngine:
    def __init__(self, lexicon: Lexicon, memory: TranslationMemory, settings: LLMSettings) -> None:
        self._lexicon = lexicon
        self._memory = memory
        self._rule_engine = RuleEngine(lexicon, memory.pairs)
        self._llm: LLMEngine | None = None
        if settings.llm_url:
            from signavox.gloss.llm import engine, validation

            validator = validation.GlossValidator(lexicon, self._rule_engine)
            self._llm = engine.LLMEngine(settings, memory.select_examples(), validator)

    @property
    def has_llm(self) -> bool:
        return self._llm is not None

    @property
    def llm_dispatcher(self) -> LLMDispatcher | None:
        return self._llm.dispatcher if self._llm else None

    def translate_text(self, text: str, llm_results: LLMResults | None = None) -> GlossResult:
        """Gloss `text`. With an LLM and no `llm_results` from `submit_to_llm`, block on the LLM.

        The result's `engine` lists the engines in order of first use, as in `memory+rules`.
        """
        if llm_results is None:
            llm_results = self.submit_to_llm(text).result() if self._llm else {}
        results = [
            (span, self._translate_pair(english, pair) if pair else llm_results.get(english))
            for span, english, pair in self._match_sentences(text)
        ]
        if any(isinstance(result, GlossResult) for _, result in results):
            parts = list(self._fall_back_to_rules(text, results))
        else:
            parts = [self._rule_engine.translate_text(text)]
        warnings = list(dict.fromkeys(warning for part in parts for warning in part.warnings))
        engines = (name for part in parts if part.sentences for name in part.engine.split("+"))
        return GlossResult(
            [sentence for part in parts for sentence in part.sentences],
            "+".join(dict.fromkeys(engines)),
            warnings + _format_fallback_warnings(results),
            [span for part in parts for span in part.text_spans],
        )

    def submit_to_llm(self, text: str) -> Future[LLMResults]:
        """Start LLM translation of the sentences of `text` that the memory does not match."""
        assert self._llm is not None
        unmatched = dict.fromkeys(
            english for _, english, pair in self._match_sentences(text) if not pair
        )
        # The validator needs the rule engine's output, and the LLM would undo a memory phrase.
        results = ((english, self._try_rules(english)) for english in unmatched)
        return self._llm.submit_sentences(
            [e for e, result in results if result and result.engine == "rules"]
        )

    def _match_sentences(self, text: str) -> Iterator[tuple[TextSpan, str, TranslationPair | None]]:
        """Yield each sentence or multi-sentence match: its span, collapsed text and any pair."""
        spans = find_sentence_spans(text)
        sentences = [" ".join(text[start:end].split()) for start, end in spans]
        for indices, pair in self._memory.match_sentences(sentences):
            english = " ".join(sentences[indices.start : indices.stop])
            yield (spans[indices[0]][0], spans[indices[-1]][1]), english, pair

    def _try_rules(self, english: str) -> GlossResult | None:
        try:
            return self._rule_engine.translate_text(english)
        except SignavoxError as error:
            if error.code not in ("unsignable", "unsupported_language"):
                raise
            return None

    def _translate_pair(self, english: str, pair: TranslationPair) -> GlossResult:
        sentences = rewrite_glosses(
            pair.sentences, lambda gloss: map_to_lexicon(gloss, self._lexicon)
        )
        rule_result = self._try_rules(english)
        sentences = add_missing_markers(sentences, rule_result.sentences if rule_result else [])
        warnings = map(format_unsignable_warning, EMOJI_PATTERN.findall(english))
        return GlossResult(sentences, "memory", list(warnings))

    def _fall_back_to_rules(self, text: str, results: _SentenceResults) -> Iterator[GlossResult]:
        for is_translated, group in groupby(results, lambda item: isinstance(item[1], GlossResult)):
            items = list(group)
            if is_translated:
                for (start, end), result in items:
                    assert isinstance(result, GlossResult)
                    yield _offset_spans(self._align_to_source(result, text[start:end]), start)
                continue
            # Adjacent sentences are translated together, because they share pronoun loci.
            start, end = items[0][0][0], items[-1][0][1]
            source = text[start:end]
            has_content = EMOJI_PATTERN.search(source) or make_match_key(source).strip(".? ")
            warnings = [format_unsignable_warning(source)] if has_content else []
            yield _offset_spans(self._try_rules(source) or GlossResult([], "", warnings), start)

    def _align_to_source(self, result: GlossResult, source: str) -> GlossResult:
        """Assign `source` to the first sentence of `result`, and a span to each gloss.

        A gloss has the span that the rules give the same sign, or else all of `source`.
        """
        rule_result = self._try_rules(source) or GlossResult([], "", [])
        rule_spans = defaultdict(list)
        for gloss, span in reversed(
            list(zip(rule_result.glosses, rule_result.text_spans, strict=True))
        ):
            rule_spans[get_citation_form(gloss)].append(span)
        candidates = (rule_spans[get_citation_form(gloss)] for gloss in result.glosses)
        text_spans = [spans.pop() if spans else (0, len(source)) for spans in candidates]
        first, *rest = result.sentences
        first = first.model_copy(update={"text": " ".join(source.split())})
        return replace(result, sentences=[first, *rest], text_spans=text_spans)


def _offset_spans(result: GlossResult, offset: int) -> GlossResult:
    spans = [span and (span[0] + offset, span[1] + offset) for span in result.text_spans]
    return replace(result, text_spans=spans)


def _format_fallback_warnings(results: _SentenceResults) -> list[str]:
    numbers_by_error = defaultdict(list)
    for sentence_number, (_, result) in enumerate(results, 1):
        if isinstance(result, str):
            numbers_by_error[result].append(str(sentence_number))
    return [
        f"Fell back from the LLM to the rule engine for sentence {', '.join(numbers)}: {error}"
        for error, numbers in numbers_by_error.items()
    ]
