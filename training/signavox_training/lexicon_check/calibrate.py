"""Error rates of the check, with SignAvatars recordings substituted for written signs.

python -m signavox_training.lexicon_check.calibrate SIGNAVATARS_DIRECTORY ASL_CITIZEN_DIRECTORY
"""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import typer

from signavox.lexicon.lexicon import Lexicon
from signavox.motion.frame import add_mean_hand_pose, from_pose
from signavox.motion.skeleton import FINGER_JOINTS, JOINT_COUNT, Side
from signavox_starter import LEXICON_DIR
from signavox_training.lexicon_check import comparison, landmark_track
from signavox_training.lexicon_check.asl_citizen import AslCitizenDataset, get_base_name
from signavox_training.lexicon_check.comparison import TrackGallery, stack_track_features

type LabeledTracks = Sequence[tuple[str, landmark_track.LandmarkTrack]]


def read_signavatars_tracks(directory: Path) -> LabeledTracks:
    tracks = []
    with (directory / "index.csv").open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            smplx = np.load(directory / row["file"])["smplx"].astype(np.float32)
            pose = np.zeros((len(smplx), JOINT_COUNT, 3), np.float32)
            pose[:, 1:22] = smplx[:, 3:66].reshape(-1, 21, 3)
            pose[:, FINGER_JOINTS[Side.LEFT].start :] = smplx[:, 66:156].reshape(-1, 30, 3)
            points = landmark_track.compute_hand_landmarks(add_mean_hand_pose(from_pose(pose)))
            detected = np.ones((len(points), 2), bool)
            if stroke := landmark_track.extract_stroke_track(points, detected, float(row["fps"])):
                tracks.append((get_base_name(row["gloss"]), stroke[0]))
    return tracks


def compute_error_rates(queries: LabeledTracks, references: LabeledTracks) -> dict[str, float]:
    """Check each query against every reference, ranked among references of other glosses."""
    tracks, names = [track for _, track in references], np.array([name for name, _ in references])
    gallery = TrackGallery(stack_track_features(tracks))
    positives, negatives, false_rejections, false_acceptances, errors = 0, 0, 0, 0, []
    for name, query in queries:
        is_negative = names != name
        is_positive = ~is_negative & np.array([track is not query for track in tracks])
        if not is_positive.any():
            continue
        positives += is_positive.sum()
        negatives += is_negative.sum()
        false_rejections += is_positive.sum()
        distances = gallery.compute_distances(query)
        negative_distances = np.sort(distances[is_negative].min(axis=1))
        max_distance = negative_distances[comparison.compute_max_rank(len(negative_distances)) - 1]
        for index in np.flatnonzero(distances.min(axis=1) <= max_distance):
            result = comparison.compare_tracks(query, tracks[index], distances[index])
            if not result.mismatched_parameters:
                false_rejections -= is_positive[index]
                false_acceptances += is_negative[index]
            # A gloss may have several variants. Top-ranked clips show the query's variant.
            if is_positive[index]:
                errors.append(list(result.compute_errors().values()))
    percentiles = zip(comparison.ERROR_THRESHOLDS, np.quantile(errors, 0.95, axis=0), strict=True)
    return {
        "same-gloss pairs": positives,
        "false rejection rate": false_rejections / positives,
        "false rejection rate by rank alone": 1 - len(errors) / positives,
        "different-gloss pairs": negatives,
        "false acceptance rate": false_acceptances / negatives,
    } | {f"95th percentile of {name}": value for name, value in percentiles}


def compute_gloss_ranks(queries: LabeledTracks, references: LabeledTracks) -> list[int]:
    """Return each query's 0-based rank of its gloss, with glosses ordered by nearest reference."""
    gallery = TrackGallery(stack_track_features([track for _, track in references]))
    names = np.array([name for name, _ in references])
    ranks = []
    for name, track in queries:
        distances = gallery.compute_distances(track).min(axis=1)
        ranks.append(len(set(names[distances < distances[names == name].min()])))
    return ranks


def calibrate_thresholds(signavatars: Path, asl_citizen: Path) -> None:
    smplx_tracks, dataset = read_signavatars_tracks(signavatars), AslCitizenDataset(asl_citizen)
    clips = [dataset[name] for name in dataset.names]
    citizen_tracks = [(get_base_name(clip.name), clip.track) for clip in clips if clip.is_usable]
    for title, references in (("SignAvatars", smplx_tracks), ("ASL Citizen", citizen_tracks)):
        print(f"SignAvatars against {title}")
        for name, value in compute_error_rates(smplx_tracks, references).items():
            print(f"  {name}: {round(float(value), 4)}")

    lexicon, first_tracks = Lexicon.from_directories([LEXICON_DIR]), dict(reversed(citizen_tracks))
    glosses = {get_base_name(gloss): gloss for gloss in lexicon.entries if "_" not in gloss}
    names = sorted(dict(smplx_tracks).keys() & first_tracks.keys() & glosses.keys())
    signs = {name: lexicon.get_sign(glosses[name]) for name in names}
    written = [(name, landmark_track.build_stroke_track(signs[name].frames)) for name in names]
    recorded = [(name, first_tracks[name]) for name in names]
    print(f"{len(names)} glosses, recognized by the nearest SignAvatars clip")
    for title, queries in (("written", written), ("ASL Citizen", recorded)):
        ranks = np.array(compute_gloss_ranks(queries, smplx_tracks))
        print(f"  {title}: top-1 {(ranks == 0).mean():.0%}, top-5 {(ranks < 5).mean():.0%}")


if __name__ == "__main__":
    typer.run(calibrate_thresholds)
