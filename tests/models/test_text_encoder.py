"""The shipped text encoder."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from signavox.models.text_encoder import MAX_TOKEN_COUNT, load_text_encoder

TEXTS = ["Where is the restroom?", "I need a toilet.", "Where is the station?", "", "Hi"]


def test_paraphrases_are_more_similar_than_texts_with_shared_words() -> None:
    embeddings = load_text_encoder().embed_texts(TEXTS)
    assert (embeddings.shape, embeddings.dtype) == ((5, 384), np.float32)
    np.testing.assert_allclose(np.linalg.norm(embeddings, axis=1), 1, atol=1e-5)
    assert embeddings[0] @ embeddings[1] > embeddings[0] @ embeddings[2]


def test_an_embedding_does_not_depend_on_its_batch_or_thread() -> None:
    encoder = load_text_encoder()
    with ThreadPoolExecutor(3) as executor:
        rows = list(executor.map(lambda text: encoder.embed_texts([text])[0], TEXTS))
    np.testing.assert_array_equal(encoder.embed_texts(TEXTS), rows)


def test_token_offsets_index_the_original_text() -> None:
    text = "Café \ud800 🙂 closed"
    (tokens,) = load_text_encoder().embed_tokens([text], layers=(3, 6))
    pieces = [text[start:end] for start, end in tokens.offsets]
    assert pieces == ["", "Café", "\ud800", "🙂", "closed", ""]
    assert tokens.vectors.shape == (2, 6, 384)


def test_long_text_is_truncated_and_no_text_gives_no_rows() -> None:
    encoder = load_text_encoder()
    assert len(encoder.embed_tokens(["word " * 100_000])[0].offsets) == MAX_TOKEN_COUNT
    assert encoder.embed_texts([]).shape == (0, 384)
