"""Compares generated motion, and its draft, with BRAID's composition of the same sentence."""

from collections.abc import Iterable, Sequence
from statistics import fmean

import numpy as np

from signavox.client import Client
from signavox.compose.composer import ComposeOptions, Composer
from signavox.compose.draft import build_draft, create_draft_composer
from signavox.lexicon.sentence import Sentence, format_sentences
from signavox.motion.clip import Clip
from signavox.motion.kinematics import compute_forward_kinematics
from signavox_training.evaluate.penetration.mesh_depth import measure_penetration
from signavox_training.evaluate.responses.scripted import ResponseMetrics, compute_boundary_ratio

_MILLIMETERS = 1000


def compute_departure_metrics(
    client: Client, composer: Composer, utterances: Iterable[Sequence[Sentence]]
) -> ResponseMetrics:
    """The model generates each of `utterances` when it is asked to repeat it.

    One whose draft and target differ in timing, after a collision's detour, is omitted.
    """
    draft_composer, options = create_draft_composer(composer), ComposeOptions(transition="braid")
    errors, sign_errors, generated_clips, target_frames, completed = [], [], [], [], []
    for sentences in utterances:
        target = composer.compose_sentences(sentences, options).clip
        drafted = draft_composer.compose_sentences(sentences, options)
        with client.converse(lead_seconds=3600, seed=0) as conversation:
            conversation.say(glosses=format_sentences(sentences)).clip()
            reply = conversation.ask(glosses="AGAIN PLEASE")
            frames = reply.clip().frames[: len(target.frames)]
        completed.append(reply.done is not None and reply.done.status == "completed")
        if target.signs != drafted.clip.signs or len(target.frames) != len(drafted.clip.frames):
            continue
        motions = np.stack([frames, drafted.clip.frames, target.frames])
        *candidates, expected = compute_forward_kinematics(motions).fingertips
        distances = np.linalg.norm(np.array(candidates) - expected, axis=-1).mean(axis=-1)
        is_transition = build_draft(drafted).progress.ravel()[: len(frames)] > 0
        errors.append(distances[:, is_transition])
        sign_errors.append(distances[0, ~is_transition])
        generated_clips.append(Clip(frames, signs=target.signs))
        target_frames.append(target.frames)
    generated_error, draft_error = np.hstack(errors).mean(axis=1) * _MILLIMETERS
    return {
        "sentences compared": len(errors),
        "ended by themselves": fmean(completed),
        "fingertip error between signs, generated, mm": generated_error,
        "the same, draft, mm": draft_error,
        "fingertip error within signs, generated, mm": np.hstack(sign_errors).mean() * _MILLIMETERS,
        "acceleration at seams over that in blocks": compute_boundary_ratio(
            c.frames for c in generated_clips
        ),
        "the same, composed": compute_boundary_ratio(target_frames),
        "deepest penetration, mm": max(measure_penetration(c).meters for c in generated_clips)
        * _MILLIMETERS,
    }
