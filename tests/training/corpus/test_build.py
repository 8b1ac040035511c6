import json
import shutil

import numpy as np
import pytest
from typer.testing import CliRunner

from signavox.compose.composer import ComposeOptions
from signavox.errors import SignavoxError
from signavox.formats import json_file
from signavox.models.bundle import Bundle
from signavox.translate import Translator
from signavox_starter import BUNDLE_DIR
from signavox_training.cli import app
from signavox_training.data.corpus.build import BuildOptions, TurnSynthesizer, build_corpus
from signavox_training.data.corpus.dataset import StoredCorpus
from signavox_training.data.corpus.manifest import CORPUS_MANIFEST_FILE, CorpusManifest
from signavox_training.data.corpus.shard import Shard

SPLITS = ("train", "validation", "test")


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def get_first_shard_path(directory):
    return directory / CorpusManifest.load_manifest(directory).list_shard_files("train")[0]


def test_stored_turn_matches_braid_composition(corpus_directory):
    translator = Translator(braid_bundle=Bundle.from_directory(BUNDLE_DIR))
    with Shard.open_file(get_first_shard_path(corpus_directory)) as shard:
        metadata, turns = shard.list_turns()[:4], shard.read_signed_turns(1, 4)
    roles_and_counts = [(turn.role, turn.sentence_count) for turn in metadata]
    assert roles_and_counts == [(0, 1), (1, 2), (0, 1), (1, 1)]
    options = ComposeOptions(transition="braid")
    for turn in turns:
        sentences = translator.gloss_text(turn.annotation.text).sentences
        expected = translator.composer.compose_sentences(sentences, options)
        stored = turn.to_composition()
        np.testing.assert_allclose(stored.clip.frames, expected.clip.frames, atol=1e-3)
        np.testing.assert_array_equal(stored.marks, expected.marks)
        assert stored.clip.signs == expected.clip.signs
        assert stored.to_turn().boundaries == expected.to_turn().boundaries
        assert len(turn.compressed_motion) < expected.clip.frames.nbytes / 4
        for sentence in turn.annotation.sentences:
            for sign in sentence.signs:
                assert sentence.start <= sign.start < sign.end <= sentence.end
                assert sign.start // 8 <= sign.landmark_block <= sign.end // 8
    assert turns[0].to_composition().marks.any()


def test_splits_are_disjoint_and_skipped_turns_are_counted(corpus_directory):
    manifest, ids = CorpusManifest.load_manifest(corpus_directory), []
    for split in SPLITS:
        (file,) = manifest.list_shard_files(split)
        with Shard.open_file(corpus_directory / file) as shard:
            ids += {turn.dialogue_id for turn in shard.list_turns()}
    assert len(ids) == len(set(ids)) == 31
    totals = [manifest.compute_totals(split) for split in SPLITS]
    assert sum(total.turns for total in totals) == 30 * 4 + 5
    assert sum(total.turns_left_out for total in totals) == 1


def test_interrupted_build_resumes_in_parallel_to_identical_bytes(
    source_file, corpus_directory, tmp_path, monkeypatch
):
    synthesize_turn = TurnSynthesizer._synthesize_turn

    def interrupt_after_first_shard(synthesizer, text):
        if any(tmp_path.glob("*.sqlite")):
            raise KeyboardInterrupt
        return synthesize_turn(synthesizer, text)

    monkeypatch.setattr(TurnSynthesizer, "_synthesize_turn", interrupt_after_first_shard)
    with pytest.raises(KeyboardInterrupt):
        build_corpus([source_file], tmp_path, BuildOptions(), worker_count=1)
    shard_mtimes = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*.sqlite")}
    assert 0 < len(shard_mtimes) < 3
    with pytest.raises(SignavoxError, match="unfinished"):
        StoredCorpus(tmp_path)
    build_corpus([source_file], tmp_path, BuildOptions(), worker_count=2)
    assert read_files(tmp_path) == read_files(corpus_directory)
    assert shard_mtimes == {path: path.stat().st_mtime_ns for path in shard_mtimes}


def test_rebuild_accepts_new_sources_and_rejects_other_changes(
    source_file, corpus_directory, tmp_path
):
    directory, extra_file = (
        shutil.copytree(corpus_directory, tmp_path / "corpus"),
        tmp_path / "extra.txt",
    )
    extra_file.write_text(
        source_file.read_text().upper() + "\nOne ? __eou__ Two . __eou__\nAlone . __eou__"
    )
    with pytest.raises(SignavoxError, match="transition='braid', expected 'interpolate'"):
        build_corpus([source_file], directory, BuildOptions("interpolate"), 1)
    with pytest.raises(SignavoxError, match=r"family\.txt has changed or was not passed"):
        build_corpus([extra_file], directory, BuildOptions(), 1)
    assert read_files(directory) == read_files(corpus_directory)
    manifest = build_corpus([extra_file, source_file], directory, BuildOptions(), 1).manifest
    assert [(s.repeated, s.one_sided) for s in manifest.sources] == [(0, 0), (31, 1)]
    assert [shard.totals.dialogues for shard in manifest.shards if shard.source] == [1]


def test_command_interpolates_and_writes_paper_json(translator, tmp_path, monkeypatch):
    (tmp_path / "a.txt").write_text("Hello . __eou__ Thank you . How are you ? __eou__ Fine .")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SIGNAVOX_BRAID", "0")
    command = ["dialogues", "a.txt", "-o", "corpus", "--workers", "1", "--json", "json"]
    assert "--transition interpolate" in str(CliRunner().invoke(app, command).exception)
    result = CliRunner().invoke(app, [*command, "--transition", "interpolate"])
    assert "1 dialogues, 3 turns, 4 sentences" in result.output
    (path,) = tmp_path.glob("json/*/*.json")
    first_entry, second_entry = json.loads(path.read_text())["conversation"]
    assert [sentence["text"] for sentence in first_entry["assistant"]] == [
        "Thank you .",
        "How are you ?",
    ]
    assert (second_entry["user"][0]["gloss"], second_entry["assistant"]) == ("FINE", [])
    expected = translator.composer.compose_sentences(
        translator.gloss_text("Thank you . How are you ?").sentences
    )
    frames = np.concatenate(
        [json_file.parse_paper_json(sentence).frames for sentence in first_entry["assistant"]]
    )
    np.testing.assert_allclose(frames, expected.clip.frames, atol=1.1e-3)
    last_frame = (
        first_entry["assistant"][0]["frame_count"] + first_entry["assistant"][1]["spans"][-1][1]
    )
    assert last_frame == expected.clip.signs[-1].end - 1


def test_corrupt_newer_or_missing_corpus_raises(corpus_directory, tmp_path):
    directory = shutil.copytree(corpus_directory, tmp_path / "corpus")
    shard = get_first_shard_path(directory)
    shard.write_bytes(shard.read_bytes()[:5000])
    with pytest.raises(SignavoxError, match=f"{shard.name} is missing or corrupt"):
        StoredCorpus(directory)
    manifest = directory / CORPUS_MANIFEST_FILE
    manifest.write_text(manifest.read_text().replace('"format_version": 1', '"format_version": 2'))
    with pytest.raises(SignavoxError, match="format_version"):
        StoredCorpus(directory)
    with pytest.raises(SignavoxError, match=r"has no corpus\.json"):
        StoredCorpus(tmp_path)
