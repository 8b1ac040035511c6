"""The camera's resampler and brow classifier, and the gloss explanations, in Node.js."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from signavox.recognition.nonmanuals import compute_brow_height
from signavox.server.page import STATIC_DIR
from support import report_missing_dependency

ASPECT = 16 / 9
# Four eye corners and two brows, by Face Mesh index, in image widths from the head's center.
FACE_POINTS = {
    33: (-0.045, 0, -0.03),
    133: (-0.017, 0, -0.035),
    362: (0.017, 0, -0.035),
    263: (0.045, 0, -0.03),
    105: (-0.04, -0.022, -0.042),
    334: (0.04, -0.022, -0.042),
}
CLASSIFY_FACES_SCRIPT = """
const classifier = new (await import("./brows.js")).BrowClassifier();
return input.faces.map((face, index) =>
  classifier.classifyFace(face && Object.assign([], face), input.aspect, index / 10));
"""


def run_script(body, input_value):
    """Evaluate an async function `body` in the camera's source directory, with `input` set."""
    if not (node_path := shutil.which("node")):
        report_missing_dependency("node is not on PATH")
    source = f"""const run = async (input) => {{{body}}};
    console.log(JSON.stringify(await run({json.dumps(input_value)})));"""
    directory = STATIC_DIR.parent / "src" / "camera"
    command = [node_path, "--input-type=module"]
    return json.loads(subprocess.check_output(command, input=source, cwd=directory, text=True))


def make_face(brow_offset=0.0, angles=(0, 0, 0), scale=1.0):
    points = np.array(list(FACE_POINTS.values()))
    points[-2:, 1] -= brow_offset
    points = scale * Rotation.from_euler("xyz", angles, degrees=True).apply(points)
    points = points * (1, ASPECT, 1) + (0.5, 0.4, 0)
    landmarks = [dict(zip("xyz", point, strict=True)) for point in points]
    return dict(zip(FACE_POINTS, landmarks, strict=True))


def classify_faces(faces):
    """Return the brow height that the server reads for each face. `faces` are at 10 fps."""
    weights = run_script(CLASSIFY_FACES_SCRIPT, {"faces": faces, "aspect": ASPECT})
    return [compute_brow_height(face_weights) for face_weights in weights]


@pytest.mark.parametrize("pose", [{"angles": (25, 0, 0)}, {"angles": (0, 30, 35), "scale": 2}])
def test_brow_state_does_not_depend_on_head_pose(pose):
    faces = [make_face(brow_offset, **pose) for brow_offset in (0, 0.004, -0.003, 0)]
    assert classify_faces([make_face()] * 20 + faces)[20:] == [0, 1, -1, 0]


def test_brow_state_has_hysteresis_and_survives_a_short_occlusion():
    # An offset of 0.002 is 8% of the neutral height, between the two thresholds.
    faces = [make_face(brow_offset) for brow_offset in (0.002, 0.004, 0.002)]
    heights = classify_faces([make_face()] * 20 + faces + [None] * 12)
    assert (heights[20:23], heights[30], heights[-1]) == ([0, 1, 1], 1, 0)


def test_brow_baseline_adapts_to_another_signer():
    heights = classify_faces([make_face()] * 600 + [make_face(0.006)] * 600)
    assert (heights[650], heights[-1]) == (1, 0)


def test_gloss_codes_are_explained():
    explanations = {
        "CAT": "",
        "3:30": "",
        "IX-1p-pl": "we, us (pointing)",
        "POSS-2p": "your",
        "IX-3p:left": "he, she, it (pointing); directed toward the signer's left",
        "HELP:2p>1p": "directed from the addressee to the signer",
        "fs-ANA": "ANA, fingerspelled",
        "#BUS": "BUS, a fingerspelled loan sign",
        "AGE-25": "25 years old",
        "GOOD_2": "variant 2 of the sign GOOD",
        "DON'T-LIKE": "one sign for these words",
    }
    script = 'return input.map((await import("../ui/gloss-notation.js")).explainGloss);'
    assert run_script(script, list(explanations)) == list(explanations.values())


def test_resampler_converts_a_variable_frame_rate_to_a_constant_one():
    timestamps = 100 + np.cumsum(np.random.default_rng(0).uniform(0.01, 0.3, 40))
    # Each value equals its row's timestamp. The right hand is undetected in every third row.
    input_rows = np.repeat(timestamps[:, None], 258, axis=1)
    input_rows[::3, 195:] = 0
    script = """
      const [rows, timestamps] = input;
      const resampler = new (await import("./resampler.js")).LandmarkResampler(25);
      const batches = rows.map((row, index) =>
        resampler.pushRow(Float32Array.from(row), timestamps[index]));
      const rowsAfterGap = resampler.pushRow(new Float32Array(258), timestamps.at(-1) + 600);
      return [batches.flat().map((row) => [row[0], row[195]]), rowsAfterGap.length];
    """
    rows, gap_row_count = run_script(script, [input_rows.tolist(), timestamps.tolist()])
    pose, hand = np.array(rows).T
    np.testing.assert_allclose(pose, np.arange(timestamps[0], timestamps[-1], 1 / 25), atol=1e-4)
    assert ((hand == 0) | (np.abs(hand - pose) <= 0.15)).all()
    assert gap_row_count <= 51
