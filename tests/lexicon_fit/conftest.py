import numpy as np
import pytest

from signavox.lexicon.lexicon import Lexicon
from signavox.motion.interpolation import concatenate_with_transitions, stretch_frames
from signavox.motion.landmarks.project import WIDE_CAMERA, project
from signavox.motion.mirror import mirror_frames
from signavox.motion.rest import rest_frame
from signavox_starter import LEXICON_DIR

ENTRIES = """
WAVE: wave, *hello (noun)
  status matched
  right 5 up/out at spelling
  then right right 12 x2
  face smile
TAP: tap
  right 1 up-left/in index at chin out 6
  then right at chin x2
PART: part
  both S up-out/down-out at centre right 8
  then both right 16
POINT: point
  right 1 out/down at front
  then right out 10
  aim ahead
"""


@pytest.fixture
def write_lexicon(tmp_path):
    """A function that writes a directory of the starter's handshapes and `entries`."""

    def write_directory(name, entries=ENTRIES):
        (directory := tmp_path / name).mkdir(exist_ok=True)
        (directory / "handshapes.signs").write_text((LEXICON_DIR / "handshapes.signs").read_text())
        (directory / "entries.signs").write_text(f"format 1\n{entries}\n")
        return directory

    return write_directory


@pytest.fixture
def write_index(tmp_path, write_lexicon):
    """A function that records (label, notation, signers) rows. Signer 1 is left-handed."""

    def write_recordings(name, *rows):
        rng, lines = np.random.default_rng(0), ["file,gloss,fps,width,height,signer"]
        rest = np.tile(rest_frame(), (3, 1))
        for label, text, signers in rows:
            sign = Lexicon.from_directories([write_lexicon("source", f"X\n  {text}")]).get_sign("X")
            for signer in signers:
                stroke = stretch_frames(sign.frames, 2 * len(sign.frames) + signer)
                frames = concatenate_with_transitions([rest, stroke, rest], [5, 5])[0]
                landmarks = project(mirror_frames(frames) if signer == 1 else frames, WIDE_CAMERA)
                np.save(
                    tmp_path / f"{name}{len(lines)}.npy",
                    landmarks + rng.normal(0, 2e-4, landmarks.shape),
                )
                lines.append(f"{name}{len(lines)}.npy,{label},25,480,480,{signer}")
        (tmp_path / f"{name}.csv").write_text("\n".join(lines))
        return tmp_path / f"{name}.csv"

    return write_recordings
