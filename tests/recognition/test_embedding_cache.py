"""Imported recordings are embedded once."""

from unittest.mock import Mock

import numpy as np
import pytest

from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.recorded import RecordingSource, SignTake, StoredSign, write_store
from signavox.recognition import embedding_cache
from signavox.recognition.prototypes import PrototypeTable, TrainedEmbeddings
from signavox.recognition.stroke_embedding import embed_strokes

GLOSSES = ["BOOK", "COFFEE", "HELLO", "MOTHER"]


@pytest.fixture
def strokes(translator):
    """They have equal lengths, so that only the frames differ between their orders."""
    signs = map(translator.lexicon.get_sign, GLOSSES)
    return [sign.frames[np.linspace(0, len(sign.frames) - 1, 12).astype(int)] for sign in signs]


@pytest.fixture
def directory(tmp_path, strokes, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write_strokes(tmp_path / "lexicon", strokes)
    return tmp_path / "lexicon"


@pytest.fixture
def load_table(recognizer, directory, strokes):
    def load_table(trained_value=0):
        """Return the label of each of `strokes`, and how many strokes loading embedded."""
        queries = np.array(embed_strokes(strokes, recognizer.encoders))
        prototypes = np.full_like(queries[:1], trained_value)
        config = recognizer.encoders.config
        queries = queries[:, : config.embedding_size]
        trained = TrainedEmbeddings(prototypes, 0 * queries[:1], np.zeros(1, np.intp))
        encoders = Mock(wraps=recognizer.encoders, config=config)
        table = PrototypeTable(["X"], trained, Lexicon.from_directories([directory]), encoders)
        labels = [table.labels[index] for index in table.compute_logits(queries).argmax(axis=1)]
        return labels, encoders.create_stream.call_count

    return load_table


def write_strokes(directory, strokes):
    takes = [SignTake(stroke, RecordingSource("test", "CC0")) for stroke in strokes]
    signs = [StoredSign(g, (), "stated", [take]) for g, take in zip(GLOSSES, takes, strict=True)]
    write_store(directory, signs)


def deny_writes(monkeypatch, directory):
    """File modes would not stop the root user."""
    write_atomically = embedding_cache.write_atomically

    def write_elsewhere(path):
        if path.is_relative_to(directory):
            raise PermissionError(path)
        return write_atomically(path)

    monkeypatch.setattr(embedding_cache, "write_atomically", write_elsewhere)


def test_later_starts_embed_one_stroke_until_the_recordings_or_recognizer_change(
    load_table, directory, strokes
):
    assert [load_table(), load_table()] == [(GLOSSES, 4), (GLOSSES, 1)]
    write_strokes(directory, [*strokes[:2], strokes[3], strokes[2]])
    swapped = ["BOOK", "COFFEE", "MOTHER", "HELLO"]
    assert [load_table(), load_table(trained_value=0.001)] == [(swapped, 4)] * 2


def test_a_corrupt_cache_or_one_from_another_encoder_is_replaced(load_table, directory):
    load_table()
    (path,) = directory.glob(".embeddings-*")
    with np.load(path) as arrays:
        reversed_arrays = {name: embeddings[::-1] for name, embeddings in arrays.items()}
    np.savez(path, **reversed_arrays)
    assert load_table() == (GLOSSES, 5)
    path.write_bytes(path.read_bytes()[:100])
    assert [load_table(), load_table()] == [(GLOSSES, 4), (GLOSSES, 1)]


def test_a_read_only_lexicon_uses_the_cache_directory_or_warns(
    load_table, directory, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        deny_writes(patch, directory.parent)
        assert [load_table(), load_table()] == [(GLOSSES, 4)] * 2
        assert "every start will embed 4 recordings" in caplog.text
    deny_writes(monkeypatch, directory)
    assert [load_table(), load_table()] == [(GLOSSES, 4), (GLOSSES, 1)]
