"""Reports how far the signing lags behind the subtitles."""

from typing import Any

import numpy as np

from signavox.subtitles.plan import SigningPlan
from signavox.subtitles.translation import format_timestamp

MAX_ON_TIME_LAG_SECONDS = 2


def build_report(plan: SigningPlan) -> dict[str, Any]:
    """Return the JSON report. Times are in seconds."""
    return {
        "sentences": [
            {
                "text": sentence.source.text,
                "glosses": [sign.gloss for sign in sentence.signs],
                "cue_start": round(sentence.source.start_seconds, 3),
                "cue_end": round(sentence.source.end_seconds, 3),
                "start": round(sentence.timing.start, 3),
                "end": round(sentence.timing.end, 3),
                "lag": round(sentence.lag_seconds, 3),
                "speed": round(sentence.timing.speed, 3),
            }
            for sentence in plan.sentences
        ],
        "omitted": [
            {"text": sentence.text, "cue_start": round(sentence.start_seconds, 3)}
            for sentence in plan.omitted_sentences
        ],
        "warnings": plan.warnings,
    }


def format_summary(plan: SigningPlan) -> str:
    lags = np.array([sentence.lag_seconds for sentence in plan.sentences])
    speeds = [sentence.timing.speed for sentence in plan.sentences]
    latest_time = format_timestamp(plan.sentences[int(lags.argmax())].source.start_seconds)
    on_time_count = int((lags <= MAX_ON_TIME_LAG_SECONDS).sum())
    return (
        f"sentences: {len(lags)} signed, {len(plan.omitted_sentences)} omitted\n"
        f"lag: {100 * on_time_count // len(lags)}% start within {MAX_ON_TIME_LAG_SECONDS} s; "
        f"median {np.median(lags):.1f} s, maximum {lags.max():.1f} s at {latest_time}\n"
        f"speed: median {np.median(speeds):.2f}, maximum {max(speeds):.2f}"
    )
