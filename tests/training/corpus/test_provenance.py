import shutil

import onnx
import pytest
from typer.testing import CliRunner

from signavox.errors import SignavoxError
from signavox.lexicon.recorded import RecordingSource, SignTake, StoredSign, write_store
from signavox.licenses import UNSTATED_LICENSE, allows_commercial_use
from signavox.models.bundle import BRAID_GRAPH_FILES, Bundle
from signavox.models.recognizer.manifest import RECOGNIZERS_FILE, list_recognizers
from signavox_starter import BUNDLE_DIR
from signavox_training.cli import app
from signavox_training.data.corpus.build import BuildOptions, build_corpus
from signavox_training.data.corpus.manifest import CORPUS_MANIFEST_FILE, CorpusManifest
from signavox_training.tasks.braid.trainer import BraidNetworks
from signavox_training.tasks.export import onnx_graphs, recognizers
from signavox_training.tasks.export.bundle import write_braid_bundle
from support import SMALL_SCRIPT


@pytest.fixture
def recorded_lexicon(translator, tmp_path):
    """A lexicon directory with one sign, whose two takes have different licenses."""
    frames = translator.lexicon.get_sign("YES").frames
    takes = [SignTake(frames, RecordingSource("Studio", name)) for name in ("CC0", "C-UDA 1.0")]
    write_store(tmp_path / "signs", [StoredSign("ZEPPELIN", ("zeppelin",), "stated", takes)])
    return tmp_path / "signs"


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def read_corpus_license(directory):
    return CorpusManifest.load_manifest(directory).build_provenance("train").licence


def test_corpus_keeps_the_license_of_each_dialogue_file_and_of_the_signs(
    recorded_lexicon, tmp_path
):
    first_file, second_file, corpus = tmp_path / "a.txt", tmp_path / "b.txt", tmp_path / "corpus"
    first_file.write_text("Hello . __eou__ Yes .")
    second_file.write_text("Why ? __eou__ No .")
    options = ["-o", corpus, "--lexicon", recorded_lexicon, "--workers", 1]
    options += ["--transition", "interpolate"]
    run_command("dialogues", first_file, *options)
    assert read_corpus_license(corpus) == f"{UNSTATED_LICENSE}; Apache-2.0; C-UDA 1.0; CC0"
    run_command("dialogues", first_file, second_file, *options, "--license", "MIT")
    assert read_corpus_license(corpus).startswith(f"{UNSTATED_LICENSE}; MIT; Apache-2.0")
    run_command("dialogues", first_file, second_file, *options, "--licence", "CC BY 4.0")
    assert read_corpus_license(corpus) == "CC BY 4.0; MIT; Apache-2.0; C-UDA 1.0; CC0"


def test_manifest_without_license_fields_stays_non_commercial(corpus_directory, tmp_path):
    omitted_fields = {"lexicon_licence": True, "sources": {"__all__": {"licence"}}}
    document = CorpusManifest.load_manifest(corpus_directory).model_dump_json(
        exclude=omitted_fields
    )
    (tmp_path / CORPUS_MANIFEST_FILE).write_text(document)
    assert read_corpus_license(tmp_path) == f"{UNSTATED_LICENSE}; BRAID: CC BY-NC 4.0"
    assert allows_commercial_use(read_corpus_license(tmp_path)) is False


def test_commercial_use_rejects_a_corpus_with_non_commercial_braid(
    source_file, tmp_path, monkeypatch
):
    monkeypatch.setenv("SIGNAVOX_COMMERCIAL_USE", "true")
    with pytest.raises(SignavoxError, match="SIGNAVOX_COMMERCIAL_USE"):
        build_corpus([source_file], tmp_path, BuildOptions(), worker_count=1)


def test_trained_models_record_the_licenses_of_their_data(recorded_lexicon, tmp_path, monkeypatch):
    licenses = []
    for target, index in (
        ("signavox.train.train_autoregressive_model", 2),
        ("braid.trainer.train_braid", 3),
    ):
        monkeypatch.setattr(
            f"signavox_training.tasks.{target}",
            lambda *arguments, index=index: licenses.append(arguments[index].licence),
        )
    monkeypatch.setattr(
        "signavox_training.tasks.braid.recordings.load_continuous_recordings", lambda *_, **__: []
    )
    (index_path := tmp_path / "index.csv").touch()
    options = ["--lexicon", recorded_lexicon, "--licence", "MIT"]
    run_command("signavox", "--preset", "blocks", "--dialogues", SMALL_SCRIPT, *options)
    run_command("braid", index_path, *options)
    assert licenses == ["Apache-2.0; C-UDA 1.0; CC0; MIT", "MIT; C-UDA 1.0; CC0"]


def test_braid_export_to_an_empty_directory_copies_the_recognizers(tmp_path, monkeypatch):
    # Tracing is slow, and is tested separately.
    graph = onnx.load(BUNDLE_DIR / BRAID_GRAPH_FILES["pair"])
    for function_name in ("export_duration_graph", "export_denoiser_graph"):
        monkeypatch.setattr(onnx_graphs, function_name, lambda *_: graph)
    braid = Bundle.from_directory(BUNDLE_DIR).manifest.braid
    model = BraidNetworks(braid.config)
    model.joint_speeds.fill_(1)
    write_braid_bundle(model, braid.provenance, tmp_path)
    assert list_recognizers(tmp_path) == list_recognizers(BUNDLE_DIR) != []
    for metadata in list_recognizers(tmp_path):
        metadata.verify_files(tmp_path)


def test_own_recognizers_are_neither_replaced_nor_removed(tmp_path):
    (tmp_path / RECOGNIZERS_FILE).write_text("{}")
    recognizers.copy_starter_recognizers(tmp_path)
    recognizers.remove_starter_recognizers(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {RECOGNIZERS_FILE: "{}"}


def test_recognizers_are_never_removed_from_the_starter(tmp_path, monkeypatch):
    monkeypatch.setattr(recognizers, "BUNDLE_DIR", tmp_path)
    shutil.copy(BUNDLE_DIR / RECOGNIZERS_FILE, tmp_path)
    recognizers.remove_starter_recognizers(tmp_path)
    assert (tmp_path / RECOGNIZERS_FILE).exists()
