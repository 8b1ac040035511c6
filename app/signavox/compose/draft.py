"""Drafts for the conversation model: BRAID's timing, with minimum-jerk transitions."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from signavox.compose.braid.durations import DurationPlan, SignRun
from signavox.compose.braid.pipeline import BraidPipeline
from signavox.compose.composer import Composer, Composition
from signavox.models.signavox.draft import Draft
from signavox.motion.frame import FPS, Frames


class _TimingPipeline(BraidPipeline):
    """Omits the denoiser, whose work the flow heads do."""

    def coarticulate_runs(
        self, runs: Sequence[SignRun], seed: int
    ) -> list[tuple[Frames, DurationPlan]]:
        plans = zip(runs, self.create_planner(runs).plan_runs(), strict=True)
        return [(plan.build_draft(run.signs), plan) for run, plan in plans]


def create_draft_composer(composer: Composer) -> Composer:
    """Return a composer whose `braid` transition, if it has one, gives drafts."""
    if (braid := composer.braid) is None:
        return composer
    return replace(
        composer, braid=_TimingPipeline(braid.config, braid.joint_speeds, braid.run_network)
    )


def build_draft(composition: Composition) -> Draft:
    spans = np.array([(sign.start, sign.end) for sign in composition.clip.signs], np.int64)
    return Draft(composition.clip.frames, spans, composition.sentence_ends)


def change_speed(composition: Composition, speed: float) -> Composition:
    """Return `composition` at `speed` times its pace, at 25 fps and with the same last pose."""
    if speed == 1:
        return composition
    clip = replace(composition.clip, fps=FPS * speed).resample_to_fps(FPS)
    clip.frames[-1] = composition.clip.frames[-1]
    last_index = len(composition.marks) - 1
    indices = (
        np.ceil(np.arange(len(clip.frames)) * speed - 1e-9).astype(np.intp).clip(max=last_index)
    )
    ends = [min(math.floor(end / speed), len(indices) - 1) for end in composition.sentence_ends]
    return replace(composition, clip=clip, marks=composition.marks[indices], sentence_ends=ends)
