"""Translates timed sentences to glosses, in passages, so that neighbors share pronoun loci."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched

from signavox.errors import SignavoxError
from signavox.gloss.rules import GlossResult
from signavox.lexicon.sentence import Sentence
from signavox.subtitles.cues import PARAGRAPH_BREAK
from signavox.subtitles.sentences import TimedSentence
from signavox.translate import Translator

_PASSAGE_SENTENCES = 10


def format_timestamp(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60:02}:{minutes % 60:02}:{tenths / 10:04.1f}"


@contextmanager
def locate_errors(sentence: TimedSentence) -> Iterator[None]:
    """Prefix the message of a `SignavoxError` with the time of `sentence`."""
    try:
        yield
    except SignavoxError as error:
        error.message = f"At {format_timestamp(sentence.start_seconds)}: {error.message}"
        raise


def translate_sentences(
    sentences: Sequence[TimedSentence], translator: Translator, warnings: list[str]
) -> Iterator[list[Sentence]]:
    """Yield the glosses of each of `sentences`, which are empty if it cannot be signed."""
    for passage in batched(sentences, _PASSAGE_SENTENCES, strict=False):
        if result := _translate_passage(passage, translator):
            warnings += result.warnings
            yield from ([sentence] for sentence in result.sentences)
            continue
        for sentence in passage:
            with locate_errors(sentence):
                result = _translate_sentence(sentence, translator)
            warnings += result.warnings
            yield [glossed for glossed in result.sentences if glossed.glosses]


def _translate_passage(
    passage: Sequence[TimedSentence], translator: Translator
) -> GlossResult | None:
    """Return the translation if it has exactly one sentence for each of `passage`."""
    texts = [sentence.text for sentence in passage]
    try:
        result = translator.gloss_text(PARAGRAPH_BREAK.join(texts))
    except SignavoxError:
        # Translating each sentence alone finds the one that fails.
        return None
    return result if [s.text for s in result.sentences if s.glosses] == texts else None


def _translate_sentence(sentence: TimedSentence, translator: Translator) -> GlossResult:
    try:
        return translator.gloss_text(sentence.text)
    except SignavoxError as error:
        if error.code not in ("unsignable", "unsupported_language"):
            raise
        time = format_timestamp(sentence.start_seconds)
        return GlossResult([], "", [f"At {time}, {sentence.text!r} is omitted. {error.message}"])
