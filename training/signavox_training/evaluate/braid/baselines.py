"""BRAID, its baselines and its ablations, as functions that compose one example."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from signavox.compose.braid.durations import DurationPlan, SignRun
from signavox.compose.braid.keyframes import KeyframedSign, extract_keyframed_signs
from signavox.compose.braid.pipeline import BraidPipeline
from signavox.motion.frame import Frames
from signavox.motion.interpolation import blend_frames

type ComposedMotion = tuple[Frames, DurationPlan]

_LINEAR_TRANSITION_FRAMES = 4
# At radius 0 no sign frame is inpainted, so crossfading is compared at this minimum radius.
_MIN_STITCHING_RADIUS = 2


def _compose_with_linear_blends(signs: list[KeyframedSign], plan: DurationPlan) -> ComposedMotion:
    frames = plan.build_draft(signs)
    for end, start in zip(plan.ends, plan.starts[1:], strict=False):
        weights = np.linspace(0, 1, start - end + 2)[1:-1]
        source, target = frames[[end - 1, start], None].repeat(len(weights), axis=1)
        frames[end:start] = blend_frames(source, target, weights)
    return frames, plan


def _compose_with_cuts(signs: list[KeyframedSign], plan: DurationPlan) -> ComposedMotion:
    """Hold each sign through the adjacent half of a transition, with a hard cut at the midpoint."""
    frames = plan.build_draft(signs)
    for end, start in zip(plan.ends, plan.starts[1:], strict=False):
        midpoint = (end + start) // 2
        frames[end:midpoint], frames[midpoint:start] = frames[end - 1], frames[start]
    return frames, plan


def build_system_variants(
    braid: BraidPipeline, clips: list[Frames], as_pair: bool
) -> dict[str, Callable[[], ComposedMotion]]:
    """With `as_pair`, there are two `clips`, and only the pair predictor times them."""
    config, has_transitions = braid.config, braid.config.durations.own_transitions
    signs = extract_keyframed_signs(clips, config.durations.keep_key_poses)
    planner = braid.create_planner([SignRun(signs)])
    (plan,), pair_plans = planner.plan_runs(), planner.plan_pairs()
    plan = pair_plans[0] if as_pair else plan
    baseline_plan = plan if has_transitions else _insert_transitions(plan)

    def run_braid(
        plan: DurationPlan = plan,
        pair_plans: list[DurationPlan] = pair_plans,
        radius: int = config.sampling.radius,
        crossfade: bool = True,
    ) -> ComposedMotion:
        sampling = config.sampling.model_copy(update={"radius": radius})
        pipeline = replace(braid, config=config.model_copy(update={"sampling": sampling}))
        deltas = pipeline.refine_pairs(list(pairwise(signs)), pair_plans, 0)
        return pipeline.stitch_pairs(signs, plan, deltas, crossfade), plan

    lengths = np.array([len(clip) for clip in clips])
    fixed_plan = DurationPlan(lengths, np.full(len(clips) - 1, _LINEAR_TRANSITION_FRAMES))
    fixed_transition = np.array([_LINEAR_TRANSITION_FRAMES * has_transitions])
    fixed_pairs = [DurationPlan(np.array(pair), fixed_transition) for pair in pairwise(lengths)]
    systems: dict[str, Callable[[], ComposedMotion]] = {
        "four linear frames": lambda: _compose_with_linear_blends(signs, fixed_plan),
        "plan, concatenation": lambda: _compose_with_cuts(signs, baseline_plan),
        "plan, linear": lambda: _compose_with_linear_blends(signs, baseline_plan),
        "plan, minimum jerk": lambda: (baseline_plan.build_draft(signs), baseline_plan),
        "BRAID": run_braid,
        "without inpainting": lambda: run_braid(radius=config.denoiser.window),
        "without the pair predictor": lambda: run_braid(
            fixed_pairs[0] if as_pair else plan, fixed_pairs
        ),
    }
    if not as_pair:
        radius = max(config.sampling.radius, _MIN_STITCHING_RADIUS)
        systems |= {
            "without the sentence predictor": lambda: run_braid(_merge_pair_plans(pair_plans)),
            f"radius {radius}, cosine fusion": lambda: run_braid(radius=radius),
            f"radius {radius}, hard stitching": lambda: run_braid(radius=radius, crossfade=False),
        }
    return systems


def _insert_transitions(plan: DurationPlan) -> DurationPlan:
    """Reassign frames at the edges of each sign to transitions, which the baselines require."""
    trims = np.minimum(_LINEAR_TRANSITION_FRAMES // 2, (plan.lengths - 2) // 2)
    lengths = plan.lengths - np.r_[trims[:-1], 0] - np.r_[0, trims[1:]]
    return DurationPlan(lengths, trims[:-1] + trims[1:])


def _merge_pair_plans(plans: list[DurationPlan]) -> DurationPlan:
    """Give each sign the mean of its lengths in its two pairs."""
    firsts, seconds = np.array([plan.lengths for plan in plans]).T
    lengths = (np.r_[firsts, seconds[-1]] + np.r_[firsts[0], seconds] + 1) // 2
    return DurationPlan(lengths, np.concatenate([plan.transition_lengths for plan in plans]))
