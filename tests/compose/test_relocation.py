"""`rigid_signs`: the denoiser's change of a sign is reduced to a translation of each hand."""

from dataclasses import replace

import numpy as np
import pytest

from signavox.compose.braid.durations import DurationPlan, SignRun
from signavox.compose.braid.keyframes import extract_keyframed_signs
from signavox.compose.braid.relocation import relocate_signs
from signavox.motion.arm_ik import compute_hand_orientation, solve_arm_ik, translate_wrists
from signavox.motion.collision.clearances import compute_clearances
from signavox.motion.frame import RIGHT_HAND
from signavox.motion.interpolation import concatenate_with_transitions
from signavox.motion.kinematics import compute_forward_kinematics
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import Side
from signavox.translate import Translator

WRISTS = [side.get_joint_index("wrist") for side in Side]
TRANSLATIONS = np.array([[0.02, 0.06, 0.0], [-0.04, 0.02, 0.02]])


def make_sign(**wrist_positions):
    """Return 4 stationary frames, with the named hands upright."""
    frames = np.tile(rest_frame(), (4, 1))
    for name, position in wrist_positions.items():
        side = Side[name.upper()]
        directions = np.array([[0, 1, 0.3], [-side.outward_sign, 0, 0]])
        orientations = np.tile(compute_hand_orientation(side, *directions), (4, 1, 1))
        solve_arm_ik(side, np.tile(position, (4, 1)), orientations).write_to_frames(frames)
    return frames


def relocate_pair(first, second):
    """Return the draft, the result, and the wrists' displacements [T, 2, 3] between them."""
    draft, _ = concatenate_with_transitions([first, second], [5])
    refined = translate_wrists(draft, np.tile(TRANSLATIONS, (len(draft), 1, 1)))
    plan = DurationPlan(np.array([len(first), len(second)]), np.array([5]))
    frames = relocate_signs(draft, refined, plan)
    before, after = (compute_forward_kinematics(f).positions[:, WRISTS] for f in (draft, frames))
    return draft, frames, after - before


FREE_SIGN = make_sign(left=(0.2, -0.1, 0.28), right=(-0.2, -0.1, 0.28))


def test_hands_in_neutral_space_translate_and_keep_their_orientation():
    draft, frames, displacements = relocate_pair(FREE_SIGN, FREE_SIGN)
    np.testing.assert_allclose(displacements, [TRANSLATIONS] * len(frames), atol=1e-4)
    before, after = (compute_forward_kinematics(f).orientations[:, WRISTS] for f in (draft, frames))
    np.testing.assert_allclose(after, before, atol=1e-4)


def test_touching_hands_share_one_translation():
    sign = make_sign(left=(0.03, -0.1, 0.28), right=(-0.03, -0.1, 0.28))
    assert compute_clearances(sign).arms < 0.01
    displacements = relocate_pair(sign, FREE_SIGN)[2]
    np.testing.assert_allclose(displacements[0], [TRANSLATIONS.mean(axis=0)] * 2, atol=1e-4)


@pytest.mark.parametrize("location", ["chin", "chest"])
def test_hand_on_the_body_is_fixed_and_the_transition_is_gradual(tmp_path, location):
    (tmp_path / "new.signs").write_text(f"format 1\nX\n  right 1 up/in index at {location}")
    sign = Translator([tmp_path]).lexicon.get_sign("X").frames
    displacements = relocate_pair(sign, FREE_SIGN)[2][:, Side.RIGHT]
    assert np.abs(displacements[: len(sign)]).max() < 1e-6
    np.testing.assert_allclose(displacements[-1], TRANSLATIONS[Side.RIGHT], atol=1e-4)
    assert np.abs(np.diff(displacements, axis=0)).max() < 0.015


def test_rigid_signs_discards_changes_of_handshape(braid):
    def run_finger_denoiser(name, inputs):
        if name != "denoiser":
            return braid.run_network(name, inputs)
        frames = inputs[0].copy()
        frames[..., RIGHT_HAND] += 0.2
        return [frames, inputs[4]]

    finger_changes = []
    for rigid_signs in (False, True):
        sampling = braid.config.sampling.model_copy(
            update={"radius": 4, "rigid_signs": rigid_signs}
        )
        config = braid.config.model_copy(update={"sampling": sampling})
        pipeline = replace(braid, config=config, run_network=run_finger_denoiser)
        run = SignRun(extract_keyframed_signs([FREE_SIGN] * 2))
        ((frames, _),) = pipeline.coarticulate_runs([run], 0)
        finger_changes.append(np.abs(frames - FREE_SIGN[0])[:, RIGHT_HAND].max())
    assert finger_changes[0] > 0.1 > 1e-5 > finger_changes[1]
