import csv
import json
import os
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

from signavox.formats.read import read_motion
from signavox.formats.write import write_motion
from signavox.lexicon.recorded import RecordedSignStore, RecordingSource
from signavox.motion.clip import Clip
from signavox.motion.frame import BODY
from signavox.motion.landmarks.fit import fit_landmarks
from signavox.motion.landmarks.layout import join_landmarks, mirror_landmarks, split_landmarks
from signavox.motion.landmarks.project import Camera, project
from signavox.motion.mirror import mirror_frames
from signavox.motion.rest import rest_frame
from signavox.translate import Translator
from signavox_training.cli import app
from signavox_training.data.process_pool import RestartingProcessPool
from signavox_training.evaluate.judge import TemplateRecognizer
from support import compose_frames

INDEX_CSV = """file,gloss,english,licence
name.npy,zorb1,,CC0
left.npy,zorb2,"blip, blop",
letter.npy,b
long.npy,long
cut.npy,cut
pickled.npy,pickled
../outside.npy,outside
absent.npy,=1+1
still.npy,still
name.npy,zorb1
"""


@pytest.fixture(scope="module")
def index_path(tmp_path_factory, clip_factory):
    directory = tmp_path_factory.mktemp("import") / "studio"
    directory.mkdir()
    frames = clip_factory("NAME")[0]
    np.save(directory / "name.npy", frames)
    np.save(directory / "../outside.npy", frames)
    np.save(directory / "left.npy", mirror_frames(clip_factory("THANK-YOU")[0]))
    np.save(directory / "letter.npy", clip_factory("fs-Y")[0])
    np.save(directory / "long.npy", np.tile(frames, (4, 1)))
    np.save(directory / "still.npy", np.tile(rest_frame(), (30, 1)))
    np.save(directory / "pickled.npy", np.array([{}]), allow_pickle=True)
    (directory / "cut.npy").write_bytes((directory / "name.npy").read_bytes()[:5000])
    (directory / "index.csv").write_text(INDEX_CSV)
    return directory / "index.csv"


def run_import(index_path, output_directory, *options):
    arguments = ["import", index_path, "-o", output_directory, "--jobs", "1", *options]
    return CliRunner().invoke(app, list(map(str, arguments)))


def read_report(directory):
    with (directory / "import-report.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def lexicon_directory(index_path):
    output_directory = index_path.parent.parent / "lexicon"
    result = run_import(
        index_path, output_directory, "--licence", "CC BY 4.0", "--json", output_directory / "json"
    )
    assert "Kept 3 of 10 clips, for 3 glosses: 1 mirrored" in result.stdout
    return output_directory


def test_report_lists_rejection_reasons(lexicon_directory):
    rows = read_report(lexicon_directory)
    assert [row["reason"] for row in rows[3:]] == [
        "too_long", "invalid_file", "pickled_file", "outside_folder", "missing_file",
        "no_signing", "duplicate",
    ]  # fmt: skip
    assert rows[7]["gloss"] == "'=1+1"


def test_imported_signs_are_right_handed_and_translatable(lexicon_directory, translator):
    imported_translator = Translator([lexicon_directory])
    assert imported_translator.gloss_text("zorb blop").glosses == ["ZORB", "ZORB_2"]
    recognizer = TemplateRecognizer.from_lexicon(translator.lexicon)
    frames = compose_frames(imported_translator, "ZORB HELLO ZORB_2 fs-ABC")
    assert recognizer.read(frames) == ["NAME", "HELLO", "THANK-YOU", "fs-AYC"]
    entries = imported_translator.lexicon.entries
    assert entries["ZORB"].source == RecordingSource("studio", "CC0")
    assert entries["ZORB_2"].source == RecordingSource("studio", "CC BY 4.0")
    assert len(RecordedSignStore(lexicon_directory).read_take(2).frames) == 1


def test_take_json_contains_frames_and_stroke_span(lexicon_directory, clip_factory):
    document = json.loads((lexicon_directory / "json/000002-ZORB.json").read_text())
    frames, span = clip_factory("NAME")
    assert np.allclose(np.reshape(document["body"], (-1, 63)), frames[:, BODY], atol=2e-3)
    assert len(document["facial_expression"]) == 53 * len(frames)
    assert document["core_span"] == pytest.approx([span.start, span.stop - 1], abs=5)


def test_sharded_and_resumed_imports_write_identical_lexicon(
    index_path, lexicon_directory, tmp_path
):
    assert run_import(index_path, tmp_path, "--shard", "1/2").exit_code == 0
    assert not (tmp_path / "recorded.json").exists()
    corrupted_path, _ = (tmp_path / "work").iterdir()
    corrupted_path.write_bytes(corrupted_path.read_bytes()[:100])
    assert "1 from an earlier run" in run_import(index_path, tmp_path).stdout
    assert (tmp_path / "frames.bin").read_bytes() == (lexicon_directory / "frames.bin").read_bytes()


@pytest.mark.parametrize("options", [["--shard", "3/2"], ["--video-llm-model", "eyes"]])
def test_invalid_options_are_rejected(index_path, tmp_path, options):
    assert run_import(index_path, tmp_path, *options).exception.code == "invalid_option"


def test_no_lexicon_is_written_if_all_clips_are_rejected(tmp_path):
    (tmp_path / "index.csv").write_text("file,gloss\nabsent.npy,one")
    assert run_import(tmp_path / "index.csv", tmp_path).exception.code == "nothing_imported"
    assert not (tmp_path / "recorded.json").exists()


def test_worker_crash_affects_only_its_item():
    pool = RestartingProcessPool(1)
    # SIGCHLD is ignored, and SIGKILL terminates the worker that raises it.
    signals = [signal.SIGCHLD, signal.SIGKILL, signal.SIGCHLD]
    results = list(pool.map_items(signal.raise_signal, signals, "crashed"))
    assert results == [None, "crashed", None]
    pool.close()


@pytest.mark.parametrize("name", ["signavatars", "asl-citizen"])
def test_real_recordings_are_imported(real_data, tmp_path, name):
    header, *lines = (real_data / name / "index.csv").read_text().splitlines()
    sample = lines[:: len(lines) // 30][:30]
    for file in (line.partition(",")[0] for line in sample):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).write_bytes((real_data / name / file).read_bytes())
    (tmp_path / "index.csv").write_text(os.linesep.join([header, *sample]))
    run_import(tmp_path / "index.csv", tmp_path / "lexicon")
    accepted_rows = [
        row for row in read_report(tmp_path / "lexicon") if row["result"] != "rejected"
    ]
    assert len(accepted_rows) >= 27
    assert 15 <= np.median([int(row["end"]) - int(row["start"]) for row in accepted_rows]) <= 35


@pytest.mark.parametrize("name", ["signs.pose", "signs.npz"])
def test_spoken_to_signed_rows_select_ranges_of_a_long_file(tmp_path, clip_factory, name):
    first, second = clip_factory("HELLO")[0], mirror_frames(clip_factory("THANK-YOU")[0])
    pause = np.tile(rest_frame(), (250 - len(first), 1))
    write_motion(Clip(np.concatenate([first, pause, second])), tmp_path / name)
    (tmp_path / "index.csv").write_text(
        f"path,start,end,words,glosses\n{name},0,3000,hi,ZORB\n{name},10000,99000,hi,ZORB\n"
        f"{name},0,11000,long,LONG\n{name},50000,0,late,LATE\n"
    )
    assert run_import(tmp_path / "index.csv", tmp_path / "out").exit_code == 0
    assert [(row["reason"], row["mirrored"]) for row in read_report(tmp_path / "out")] == [
        ("", "no"), ("", "yes"), ("too_long", ""), ("invalid_option", ""),
    ]  # fmt: skip


def test_sideways_mirrored_landmarks_are_imported_upright(tmp_path, clip_factory):
    landmarks = project(clip_factory("THANK-YOU")[0], Camera(aspect=1))
    pose, hands = split_landmarks(mirror_landmarks(landmarks))
    np.save(tmp_path / "a.npy", join_landmarks(pose[..., [1, 0, 2, 3]], hands[..., [1, 0, 2]]))
    (tmp_path / "index.csv").write_text("file,gloss,hand\na.npy,zorb,right")
    options = "--fps", "25", "--size", "512x512", "--mirrored", "--json", tmp_path / "json"
    assert run_import(tmp_path / "index.csv", tmp_path / "out", *options).exit_code == 0
    (path,) = (tmp_path / "json").iterdir()
    np.testing.assert_allclose(read_motion(path).frames, fit_landmarks(landmarks, 25, 1), atol=0.01)
