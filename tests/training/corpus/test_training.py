import json

import numpy as np
import pytest
from typer.testing import CliRunner

from signavox.client import Client
from signavox.errors import SignavoxError
from signavox.models.sequence import ContextWindow, Turn
from signavox.server.runner import serve_in_thread
from signavox.settings import Settings
from signavox.translate import Utterance
from signavox_training.cli import app
from signavox_training.data.corpus.dataset import RARE_GLOSS, ExchangeDataset, StoredCorpus
from signavox_training.data.labels import LabeledPrompt, LabeledResponse
from signavox_training.presets import load_preset
from signavox_training.tasks.export.recognizers import copy_starter_recognizers
from signavox_training.tasks.signavox.runs import AutoregressiveRun


def test_exchanges_fit_window_and_never_span_skipped_turn(corpus_directory):
    corpus = StoredCorpus(corpus_directory)
    datasets = [
        ExchangeDataset(corpus, split, ContextWindow(2, 99, 99))
        for split in ("train", "validation", "test")
    ]
    # The response to the skipped turn "..." has no prompt, so it is excluded.
    assert sum(map(len, datasets)) == 30 * 2 + 2
    conversations = [
        conversation
        for seed in range(8)
        for conversation in datasets[0].sample_conversations(4, np.random.default_rng(seed))
    ]
    assert {tuple(map(type, turns)) for turns in conversations} == {
        (LabeledPrompt, LabeledResponse),
        (Turn, LabeledPrompt, LabeledResponse),
    }
    response_glosses = {
        " ".join(corpus.glosses[label] for label in turns[-1].labels) for turns in conversations
    }
    assert "IX-1p DON'T-KNOW" in response_glosses

    min_block_count = min(len(turns[-1].turn.blocks) for turns in conversations)
    small_window_dataset = ExchangeDataset(corpus, "train", ContextWindow(1, 99, min_block_count))
    assert 0 < small_window_dataset.oversized_count == len(datasets[0]) - len(small_window_dataset)
    with pytest.raises(SignavoxError, match="no response that fits"):
        ExchangeDataset(corpus, "train", ContextWindow(1, 2, 99))


def test_rare_fingerspelled_word_has_no_gloss_label_but_has_letter_labels(corpus_directory):
    corpus = StoredCorpus(corpus_directory)
    assert corpus.glosses[:2] == ["", RARE_GLOSS]
    assert "fs-ANA" in corpus.glosses
    assert "fs-ZOLTAN" not in corpus.glosses
    assert {"fs-A", "fs-Z", "MOTHER"} <= set(corpus.recognition_labels)


def test_warmups_scale_with_step_override():
    paper = load_preset("paper").signavox
    assert paper.apply_overrides() == paper
    assert paper.apply_overrides(2000).losses == paper.losses
    scaled = paper.apply_overrides(2000, 4, scale_warmups=True)
    assert (scaled.optimiser.warmup_steps, scaled.optimiser.batch_size) == (20, 4)
    assert (scaled.losses.plan.warmup, scaled.losses.plan_to_flow_warmup) == ((5, 50), (20, 100))


def test_model_trains_on_corpus_and_exported_bundle_serves(corpus_directory, translator, tmp_path):
    run, bundle = tmp_path / "run", tmp_path / "bundle"
    bundle.mkdir()
    copy_starter_recognizers(bundle)
    overrides = ["--steps", 20, "--batch-size", 2, "--scale-warmups"]
    for command in (
        ["signavox", "--corpus", corpus_directory, *overrides],
        ["export", "-o", bundle],
    ):
        arguments = list(map(str, [*command, "--run", run]))
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    first_row, *_, last_row = map(json.loads, (run / "losses.jsonl").read_text().splitlines())
    for name in ("loss", "flow", "plan", "frame_marks"):
        assert last_row[f"validation_{name}"] < first_row[f"validation_{name}"]
    assert "BRAID: CC BY-NC" in AutoregressiveRun.load_record(run).provenance.licence
    assert not list(bundle.glob("recognizer*"))

    prompt = translator.synthesize_clip(Utterance(text="Why?"))[0]
    settings = Settings(port=0, bundle=bundle, max_reply_seconds=1)
    with serve_in_thread(settings) as url, Client(url) as client, client.converse() as conversation:
        frames = conversation.ask(prompt.frames).clip().frames
    assert len(frames) >= 8
    assert np.isfinite(frames).all()
