import numpy as np
import pytest
from scipy import sparse

from signavox.errors import SignavoxError
from signavox.gloss.memory.pair import TranslationPair
from signavox.gloss.retrieval.entities import Entity, mask_entities
from signavox.gloss.retrieval.retriever import BM25Index, ExampleRetriever, RetrievalModels
from support import report_missing_dependency

NER_MODEL = "dslim/bert-base-NER"
RERANKER_MODEL = "cross-encoder/ms-marco-MiniLM-L6-v2"
# Has the SPLADE architecture, but is not trained for retrieval.
MASKED_LM = "distilbert/distilbert-base-uncased"


def make_retriever(texts, **models):
    pairs = [TranslationPair(text, "X") for text in texts]
    return ExampleRetriever(pairs, RetrievalModels(**models))


def retrieve_texts(retriever, query, **options):
    return [pair.english for pair in retriever.retrieve_examples(query, **options)]


def test_bm25_matches_reference_formula():
    index = BM25Index(["cat cat dog", "cat", "bird sings loudly today"])
    counts, lengths = np.array([2, 1, 0]), np.array([3, 1, 4])
    idf = np.log(1 + (3 - 2 + 0.5) / (2 + 0.5))
    expected = idf * counts / (counts + 1.5 * (0.25 + 0.75 * lengths / lengths.mean()))
    np.testing.assert_allclose(index.compute_scores("Cat zebra"), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("query", "expected"),
    [("Tea, you like?", "You like tea?"), ("You don't like tea", "You do not like tea.")],
)
def test_retrieval_distinguishes_questions_and_negations(query, expected):
    texts = ["You like tea?", "You do not like tea.", "You like tea.", "A bird."]
    assert retrieve_texts(make_retriever(texts), query)[0] == expected


@pytest.mark.parametrize("query", ["", "😀", "unheard"])
def test_out_of_vocabulary_query_returns_six_examples(query):
    retriever = make_retriever(f"word {n}" for n in range(50))
    assert len(set(retriever.retrieve_examples(query))) == 6


def test_stage_scores_use_the_papers_weights():
    texts = ["tea", *(f"other {n}" for n in range(39))]
    # With BM25 weighted 0.35, "tea" falls between 0.65 x 0.55 and 0.65 x 0.53.
    weights = np.array([0, 1, 0.55, 0.53, *np.linspace(0.3, 0.1, 36)], np.float32)
    call_sizes = []

    def encode_terms(batch, max_terms):
        call_sizes.append(max_terms)
        return sparse.csr_array(weights[:, None] * 7 if len(batch) > 1 else np.ones((1, 1)))

    def rerank_texts(_, batch):
        call_sizes.append(len(batch))
        # 0.85 x 0.97 + 0.15 x 0.65 exceeds 0.85 + 0.15 x 0.35; 0.85 x 0.9 + 0.15 x 0.36 does not.
        logits = {"tea": 100, "other 0": 97, "other 1": 90}
        return np.array([logits.get(text, 0) - 40 for text in batch], np.float32)

    retriever = make_retriever(texts, splade_encoder=encode_terms, reranker=rerank_texts)
    first_stage_ranking = retrieve_texts(retriever, "tea", rerank=False)
    assert first_stage_ranking[:4] == ["other 0", "other 1", "tea", "other 2"]
    assert retrieve_texts(retriever, "tea")[:4] == ["other 0", "tea", "other 1", "other 2"]
    assert retrieve_texts(retriever, "tea", first_stage=False)[:2] == ["tea", "other 0"]
    assert call_sizes == [128, 64, 64, 30, 40]


def test_longest_overlapping_entity_is_masked():
    entities = [
        Entity(0, 3, "PER"),
        Entity(11, 15, "LOC"),
        Entity(11, 20, "ORG"),
        Entity(4, 10, "X"),
    ]
    assert mask_entities("Ada joined York Bank.", entities) == "someone joined some organization."


@pytest.fixture(scope="module")
def models():
    try:
        return RetrievalModels.from_pretrained(NER_MODEL, MASKED_LM, RERANKER_MODEL)
    except SignavoxError as error:
        report_missing_dependency(str(error))


def test_ner_model_masks_names_for_retrieval_only(models):
    texts = ["Maria Okonkwo flew to New York.", "I like tea."]
    assert models.entity_masker(texts) == ["someone flew to some place.", "I like tea."]
    documents = ["Peter flew to Berlin.", "Maria Okonkwo likes New York cheesecake."]
    assert retrieve_texts(make_retriever(documents), texts[0])[0] == documents[1]
    masking_retriever = make_retriever(documents, entity_masker=models.entity_masker)
    assert retrieve_texts(masking_retriever, texts[0])[0] == documents[0]


def test_splade_weights_are_pruned_and_ignore_padding(models):
    texts = ["My dog is ill.", "The train to the coast leaves at noon today."]
    batched = models.splade_encoder(texts, 64)
    assert list(np.diff(batched.indptr)) == [64, 64]
    unbatched = models.splade_encoder(texts[:1], 64)
    np.testing.assert_allclose(batched.toarray()[0], unbatched.toarray()[0], atol=1e-3)


def test_reranker_finds_paraphrase_without_shared_terms(models):
    texts = ["The doctor is ill.", "The price is high.", "The train is late."]
    assert retrieve_texts(make_retriever(texts, **vars(models)), "Sick physician")[0] == texts[0]


def test_missing_or_mismatched_model_is_rejected(models, tmp_path):
    with pytest.raises(SignavoxError, match="cannot be loaded"):
        RetrievalModels.from_pretrained(str(tmp_path), None, None)
    with pytest.raises(SignavoxError, match="not trained as a SPLADE model"):
        RetrievalModels.from_pretrained(None, RERANKER_MODEL, None)
