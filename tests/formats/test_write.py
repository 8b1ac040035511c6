import subprocess
import sys
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from signavox.errors import SignavoxError
from signavox.formats.write import MEDIA_TYPES, DataFormat, check_output_path, encode, write_motion


def test_every_data_format_has_a_media_type():
    assert tuple(MEDIA_TYPES) == get_args(DataFormat)


@pytest.mark.parametrize("format", ["json", "glb", "vrma", "bvh", "pose"])
def test_extension_selects_the_format(clip, tmp_path, format):
    path = tmp_path / f"ä b.{format.upper()}"
    write_motion(clip, path)
    assert path.read_bytes() == encode(clip, format)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("a.fbx", "one of .json, .npz"),
        ("a", "extension"),
        ("missing/a.glb", "directory .*missing does not exist"),
        ("directory.glb", "not a file"),
        ("a" * 300 + ".glb", "too long"),
        ("a" * 300 + "/a.glb", "too long"),
    ],
)
def test_invalid_paths_are_rejected(tmp_path, name, expected_message):
    (tmp_path / "directory.glb").mkdir()
    with pytest.raises(SignavoxError, match=expected_message):
        check_output_path(tmp_path / name)


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_failed_write_preserves_the_existing_file(clip, tmp_path, name):
    path = tmp_path / name
    path.write_bytes(b"old")
    weights = np.zeros(len(clip.frames), np.float32)
    weights[3] = np.nan
    with pytest.raises(SignavoxError, match="NaN"):
        write_motion(replace(clip, face={"jawOpen": weights}), path, size=(64, 64))
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_overwrite_preserves_symlink_and_file_mode(clip, tmp_path):
    target, link = tmp_path / "target.json", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    write_motion(clip, link)
    assert target.read_bytes() == encode(clip, "json")
    assert target.stat().st_mode & 0o777 == 0o600


def test_empty_and_nan_frames_are_rejected(clip):
    for frames in (clip.frames[:0], clip.frames * np.nan):
        with pytest.raises(SignavoxError, match=r"no frames|NaN"):
            encode(replace(clip, frames=frames), "json")


def test_the_base_install_writes_every_data_format_and_names_the_extra_for_mp4(tmp_path):
    script = """
import sys
sys.modules.update(av=None, pose_format=None, bvhio=None)
from signavox.formats.write import MEDIA_TYPES, check_output_path, write_motion
from signavox.motion.clip import Clip
from signavox.motion.rest import rest_frame
for format in (*MEDIA_TYPES, "gif"):
    write_motion(Clip(rest_frame()[None]), f"a.{format}")
check_output_path("a.mp4")
"""
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert len(list(tmp_path.iterdir())) == len(MEDIA_TYPES) + 1
    assert b"needs the mp4 extra" in result.stderr.splitlines()[-1]
