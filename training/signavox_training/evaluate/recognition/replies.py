"""Scores the responses to isolated signs by their captions."""

from collections.abc import Sequence

from signavox.client import Client
from signavox.dialogue.patterns import compute_prompt_key, flatten_glosses
from signavox.dialogue.script import REPEAT_PLACEHOLDER
from signavox.dialogue.spec import DialogueSpec
from signavox_training.evaluate.recognition.clips import LandmarkClip
from signavox_training.evaluate.recognition.connection import prepare_session
from signavox_training.evaluate.responses.scripted import (
    ResponseMetrics,
    compute_success_rate,
    match_open_reply,
)

# Longer English is rarely one sign, and glossing all of the starter's takes minutes.
MAX_PROMPT_WORDS = 2


def compute_reply_metrics(
    client: Client, clips: Sequence[LandmarkClip], dialogue_spec: DialogueSpec
) -> ResponseMetrics:
    response_matches, fallback_matches = [], []
    fallback = dialogue_spec.fallback_exchange
    with client.converse(lead_seconds=3600) as conversation:
        for clip in clips:
            prepare_session(conversation, clip)
            captions = tuple(sign.gloss for sign in conversation.ask(clip.landmarks).clip().signs)
            expected = dialogue_spec.find_response(compute_prompt_key(clip.label))
            has_response = expected and expected.exchange is not fallback
            if expected and has_response and expected.gloss_text != REPEAT_PLACEHOLDER:
                response_matches.append(
                    captions == flatten_glosses(expected.gloss_text)
                    or bool(match_open_reply(dialogue_spec, expected.exchange.name, captions))
                )
            else:
                fallback_matches.append(captions == flatten_glosses(fallback.reply))
    metrics = compute_success_rate("one-sign prompts answered correctly", response_matches)
    return metrics | compute_success_rate("other signs get the fallback", fallback_matches)
