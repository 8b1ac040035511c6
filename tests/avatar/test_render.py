from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from signavox.avatar.render import BACKGROUND_COLOR, Camera, draw, draw_clip, render_rgba
from signavox.errors import SignavoxError
from signavox.motion.arm_ik import compute_hand_orientation, solve_arm_ik
from signavox.motion.clip import Clip
from signavox.motion.rest import rest_frame
from signavox.motion.skeleton import Side


def render_luminance(frame, **options):
    return np.asarray(draw(frame, **options).convert("L"), float)


def pose_right_hand(*wrist):
    frames = rest_frame()[None].copy()
    orientation = compute_hand_orientation(Side.RIGHT, np.array([0.0, 1, 0]), np.array([0.0, 0, 1]))
    solve_arm_ik(Side.RIGHT, np.array([wrist]), orientation[None]).write_to_frames(frames)
    return frames[0]


@pytest.mark.parametrize(("view", "hand_is_left"), [("front", True), ("side", False)])
def test_right_hand_is_on_the_left_from_the_front_and_ahead_from_the_side(view, hand_is_left):
    image = draw(pose_right_hand(-0.4, 0.2, 0.3), view=view, size=(240, 200))
    assert (image.mode, image.size) == ("RGB", (240, 200))
    foreground = (np.asarray(image)[:70] != BACKGROUND_COLOR).any(axis=-1)
    assert foreground[:, :55].any() == hand_is_left
    assert foreground[:, 145:].any() != hand_is_left


def test_hand_contrasts_with_the_shirt():
    camera = {"size": (8, 8), "look_at": (0, -0.05, 0.2), "span": 0.02}
    hand = render_luminance(pose_right_hand(0.0, -0.1, 0.25), **camera)
    assert hand.mean() > 2 * render_luminance(rest_frame(), **camera).mean()


@pytest.mark.parametrize(
    ("blendshapes", "direction"),
    [
        (("browInnerUp", "browOuterUpLeft", "browOuterUpRight"), 1),
        (("browDownLeft", "browDownRight"), -1),
    ],
)
def test_brows_move_by_more_than_a_pixel_at_the_default_size(blendshapes, direction):
    def find_brow_row(face):
        camera = {"size": (6, 16), "look_at": (0.03, 0.339, 0), "span": 0.0416}
        return render_luminance(rest_frame(), face=face, **camera).mean(axis=1).argmin()

    assert direction * (find_brow_row({}) - find_brow_row(dict.fromkeys(blendshapes, 1.0))) >= 2


def test_empty_view_renders_the_background():
    image = draw(rest_frame(), size=(5, 3), look_at=(9, 0, 0))
    assert (np.asarray(image) == BACKGROUND_COLOR).all()


def test_mesh_parameter_replaces_the_built_in_avatar():
    positions = np.array([(-9.0, -9, 0), (9, -9, 0), (0, 9, 0)])
    black_triangle = SimpleNamespace(
        colors=np.zeros((3, 3)),
        triangles=np.array([(0, 1, 2)]),
        apply_pose=lambda frame, face: (positions, np.eye(3)),
    )
    (image,) = draw_clip(Clip(rest_frame()[None]), size=(8, 8), mesh=black_triangle)
    assert not np.any(image)


def render_plate_over_wall(gap_meters):
    """Return the luminance of a 10 cm plate in front of a wall of the same color, at 2 mm/pixel."""
    square = np.array([(-1.0, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
    positions = np.vstack([square, 0.05 * square + (0, 0, gap_meters)])
    mesh = SimpleNamespace(
        colors=np.full((8, 3), 0.5),
        triangles=np.array([(0, 1, 2), (0, 2, 3), (4, 5, 6), (4, 6, 7)]),
        apply_pose=lambda frame, face: (positions, np.tile([0.0, 0, 1], (8, 1))),
    )
    luminance = render_luminance(
        rest_frame(), size=(250, 250), look_at=(0, 0, 0), span=0.5, mesh=mesh
    )
    return luminance / luminance[5, 5]


def test_shadow_is_attached_at_contact_and_moves_away_with_distance():
    touching, distant = render_plate_over_wall(0.025), render_plate_over_wall(0.35)
    below_edge, displaced = (152, 112), (205, 175)
    assert touching[below_edge] < 0.65 < 0.75 < distant[below_edge]
    assert distant[displaced] < 0.9
    assert touching[displaced] == touching[125, 125] == distant[125, 125] == 1


def test_distant_plate_is_separated_from_a_wall_of_the_same_color_on_its_lit_side():
    # These pixels are beyond the outline, which is under two pixels wide.
    luminance = render_plate_over_wall(0.35)
    assert max(luminance[96, 125], luminance[125, 96]) < 0.88


def test_transparent_image_composites_to_the_opaque_image():
    frame, size = pose_right_hand(-0.2, 0.2, 0.3), (120, 90)
    image = Image.fromarray(render_rgba(frame, None, Camera(size), (0, 0, 0, 0)))
    assert len(image.getchannel("A").getcolors()) > 4
    composite = Image.alpha_composite(Image.new("RGBA", size, BACKGROUND_COLOR), image)
    assert np.abs(np.asarray(composite, int)[..., :3] - draw(frame, size=size)).max() <= 2


def test_draw_clip_applies_per_frame_face_weights():
    frames = np.stack([rest_frame(), pose_right_hand(-0.2, 0.0, 0.3)])
    clip = Clip(frames, face={"jawOpen": np.array([0, 1], np.float32)})
    assert list(draw_clip(clip, size=(90, 90))) == [
        draw(frames[0], size=(90, 90)),
        draw(frames[1], face={"jawOpen": 1}, size=(90, 90)),
    ]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"frame": np.zeros(205)}, "206"),
        ({"frame": np.full(206, np.nan)}, "NaN"),
        ({"face": {"grin": 1}}, "grin"),
        ({"face": {"jawOpen": np.inf}}, "jawOpen"),
        ({"view": "top"}, "top"),
        ({"size": (0, 10)}, "size"),
        ({"size": (10, 5000)}, "2048"),
        ({"look_at": (0, 1)}, "three"),
        ({"span": 0}, "span"),
        ({"span": np.nan}, "span"),
    ],
)
def test_invalid_input_error_names_the_cause(options, expected_message):
    with pytest.raises(SignavoxError, match=expected_message):
        draw(**{"frame": rest_frame()} | options)
