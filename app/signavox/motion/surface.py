"""Named contact points on the avatar's skin and clothes.

Positions are for `rest_frame`, whose shoulders are lower than in the T-pose. Lateral points are on
the signer's right. The normals of the lips and the ear are those of the whole feature.
"""

from dataclasses import dataclass

type Point = tuple[float, float, float]


@dataclass(frozen=True)
class SkinPoint:
    joint: str  # the joint that it is attached to
    position: Point
    normal: Point


# From a finger's centerline to its surface, in meters.
FINGER_RADIUS = 0.008

SKIN_POINTS = {
    "crown": SkinPoint("head", (0.000, 0.423, -0.005), (0.00, 1.00, 0.06)),
    "forehead": SkinPoint("head", (0.000, 0.354, 0.086), (0.00, 0.30, 0.96)),
    "forehead-side": SkinPoint("head", (-0.043, 0.354, 0.073), (-0.59, 0.28, 0.76)),
    "temple": SkinPoint("head", (-0.069, 0.335, 0.039), (-0.94, 0.08, 0.34)),
    "eye": SkinPoint("head", (-0.034, 0.295, 0.076), (-0.25, 0.00, 0.97)),
    "nose": SkinPoint("head", (0.000, 0.274, 0.110), (0.00, 0.07, 1.00)),
    "cheek": SkinPoint("head", (-0.058, 0.264, 0.061), (-0.83, -0.25, 0.49)),
    "ear": SkinPoint("head", (-0.086, 0.305, -0.020), (-0.96, -0.19, 0.21)),
    "mouth": SkinPoint("head", (0.000, 0.244, 0.096), (0.00, -0.16, 0.99)),
    "mouth-corner": SkinPoint("head", (-0.032, 0.240, 0.079), (-0.60, -0.21, 0.77)),
    "chin": SkinPoint("head", (0.000, 0.211, 0.087), (0.00, -0.35, 0.94)),
    "jaw": SkinPoint("head", (-0.043, 0.214, 0.049), (-0.73, -0.66, 0.21)),
    "under-chin": SkinPoint("head", (0.000, 0.197, 0.057), (0.00, -1.00, 0.09)),
    "throat": SkinPoint("neck", (0.000, 0.140, 0.033), (0.00, 0.09, 1.00)),
    "shoulder": SkinPoint("spine3", (-0.135, 0.067, 0.053), (-0.17, 0.37, 0.91)),
    "shoulder-top": SkinPoint("spine3", (-0.137, 0.135, -0.020), (-0.36, 0.90, 0.23)),
    "chest": SkinPoint("spine3", (0.000, -0.010, 0.112), (0.00, 0.40, 0.92)),
    "chest-side": SkinPoint("spine3", (-0.083, -0.013, 0.103), (-0.21, 0.35, 0.91)),
    "ribs": SkinPoint("spine2", (0.000, -0.130, 0.130), (0.00, 0.00, 1.00)),
    "stomach": SkinPoint("spine1", (0.000, -0.240, 0.130), (0.00, -0.01, 1.00)),
    "waist": SkinPoint("spine1", (-0.138, -0.260, 0.080), (-0.81, 0.07, 0.59)),
}
