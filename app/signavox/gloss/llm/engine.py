"""English-to-gloss translation by an LLM, with retrieved examples."""

from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial

from signavox.gloss.llm import prompt
from signavox.gloss.llm.dispatcher import LLMDispatcher, PreparedRequest
from signavox.gloss.llm.settings import LLMSettings
from signavox.gloss.llm.validation import GlossValidator
from signavox.gloss.memory.pair import TranslationPair
from signavox.gloss.retrieval.retriever import ExampleRetriever, RetrievalModels
from signavox.gloss.rules import GlossResult

# Maps each sentence to its translation or an error message.
type LLMResults = dict[str, GlossResult | str]


def load_retrieval_models(settings: LLMSettings) -> RetrievalModels:
    return RetrievalModels.from_pretrained(
        settings.ner_model, settings.splade_model, settings.reranker_model
    )


class LLMEngine:
    """Thread-safe."""

    def __init__(
        self, settings: LLMSettings, examples: Sequence[TranslationPair], validator: GlossValidator
    ) -> None:
        self.dispatcher = LLMDispatcher(settings)
        self._retriever = ExampleRetriever(examples, load_retrieval_models(settings))
        self._validator = validator

    def submit_sentences(self, sentences: Sequence[str]) -> Future[LLMResults]:
        """Resolves within `llm_timeout_seconds`, with an error for each unfinished sentence."""
        return self.dispatcher.submit_sources(sentences, self._build_request)

    def _build_request(self, sentence: str) -> PreparedRequest[GlossResult]:
        examples = self._retriever.retrieve_examples(sentence)
        return PreparedRequest(
            prompt.build_messages(sentence, examples),
            prompt.estimate_max_tokens(sentence),
            partial(self._validator.validate_completion, english=sentence, examples=examples),
        )
