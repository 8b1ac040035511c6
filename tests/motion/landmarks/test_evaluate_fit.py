import json

import numpy as np
import pytest

from signavox.errors import SignavoxError
from signavox.motion.landmarks.project import Camera, project
from signavox_training.evaluate.commands import evaluate_landmark_fit
from signavox_training.evaluate.tracking import metrics


def test_metrics_distinguish_correct_from_incorrect_labels(starter, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(metrics, "_REFITTED_SIGNS", 3)
    monkeypatch.setattr(metrics, "_STREAMED_CLIPS", 1)
    rows = ["file,gloss,fps,width,height"]
    for gloss, label in (("MOTHER", "mother"), ("BOOK", "book2"), ("THINK", "school")):
        values = project(starter.get_sign(gloss).frames, Camera(distance=8, focal_length=5))
        np.save(tmp_path / f"{label}.npy", values)
        rows.append(f"{label}.npy,{label},25,640,480")
    (tmp_path / "index.csv").write_text("\n".join(rows))
    evaluate_landmark_fit(tmp_path / "index.csv")
    report = json.loads(capsys.readouterr().out)
    assert report["recognition"]["written"]["fitted"]["top_1"] == pytest.approx(2 / 3, abs=0.01)
    assert 0 < report["reprojection_shoulder_widths"]["orthographic"]["median"] < 0.03


def test_index_without_camera_columns_is_rejected(tmp_path):
    (tmp_path / "index.csv").write_text("file,gloss\na.npy,a\n")
    with pytest.raises(SignavoxError, match="fps"):
        evaluate_landmark_fit(tmp_path / "index.csv")
