"""The input pipeline's decisions about a detected turn, and the frames that a turn stores."""

import asyncio
from copy import copy
from unittest.mock import Mock

import numpy as np
import pytest

from signavox.errors import LimitError
from signavox.lexicon.sentence import MarkerSpan, NonManualMarker
from signavox.limits import Limits
from signavox.models.bundle import Bundle
from signavox.models.sequence import Hypothesis
from signavox.motion.frame import BLOCK_FRAMES, FRAME_SIZE
from signavox.motion.landmarks.project import project
from signavox.motion.rest import rest_frame
from signavox.protocol.messages import ConversationOptions
from signavox.recognition.decoding import RecognizedSign
from signavox.recognition.recognizer import load_recognizer
from signavox.recognition.turn_recognizer import Recognition
from signavox.responders.router import ResponseRouter
from signavox.session.input_batcher import InputBatcher
from signavox.session.input_decoder import InputDecoder
from signavox.session.input_pipeline import InputPipeline, TurnAction
from signavox.session.turn_buffer import TurnBuffer
from signavox.session.user_turn import RecognitionConverter
from signavox_starter import BUNDLE_DIR
from support import compose_frames


@pytest.fixture(scope="module")
def recognizer(translator):
    return load_recognizer(Bundle.from_directory(BUNDLE_DIR), translator.lexicon, False)


@pytest.fixture(scope="module")
def frames(translator):
    return np.concatenate([compose_frames(translator, "HELLO"), np.tile(rest_frame(), (75, 1))])


def process_chunk(pipeline, chunk):
    return pipeline.decode_chunk(*InputPipeline.encode_batch([pipeline], [chunk]))


def create_pipeline(recognizer, **options):
    options = ConversationOptions(turn_detection="hands_down", **options)
    return InputPipeline(recognizer, InputDecoder(options, keeps_motion=False)), options


@pytest.mark.parametrize(("confidence", "is_expected"), [(0.29, False), (0.31, True)])
def test_partial_glosses_start_on_the_chunk_that_interrupts(
    recognizer, frames, confidence, is_expected
):
    fixed_recognizer = copy(recognizer)
    fixed_recognizer.list_hypotheses = lambda *scores: (
        recognizer.list_hypotheses(*scores)[0]._replace(confidence=confidence),
    )
    (pipeline, options), has_glosses = create_pipeline(fixed_recognizer), False
    for chunk in pipeline.split_chunks(frames):
        has_glosses |= any(message.glosses for message in process_chunk(pipeline, chunk).messages)
        action = pipeline.decide_turn(options, is_responding=True, is_at_limit=False)
        assert (action is TurnAction.INTERRUPT) == has_glosses
    assert has_glosses == is_expected
    assert [sign.gloss for sign in pipeline.build_recognition().signs] == ["HELLO"]


def test_a_deferred_turn_is_not_recognized_again_until_the_response_ends(recognizer, frames):
    pipeline, options = create_pipeline(recognizer, interrupt=False)
    pipeline.build_recognition = Mock(wraps=pipeline.build_recognition)
    for chunk in pipeline.split_chunks(frames):
        process_chunk(pipeline, chunk)
        action = pipeline.decide_turn(options, is_responding=True, is_at_limit=False)
        assert action is TurnAction.CONTINUE
    assert pipeline.build_recognition.call_count == 1
    recognition = pipeline.decide_turn(options, is_responding=False, is_at_limit=False)
    assert [sign.gloss for sign in recognition.signs] == ["HELLO"]
    assert pipeline.decide_turn(options, is_responding=True, is_at_limit=True) is TurnAction.DISCARD


def test_a_recording_is_one_chunk_with_the_result_of_live_input(recognizer, translator):
    frames = compose_frames(translator, "MOTHER WANT COFFEE")
    frames = frames[: len(frames) // BLOCK_FRAMES * BLOCK_FRAMES - 3]

    def recognize_messages(messages):
        decoder = InputDecoder(ConversationOptions(), keeps_motion=False)
        pipeline = InputPipeline(recognizer, decoder)
        chunks = [chunk for rows in messages for chunk in pipeline.split_chunks(rows)]
        for chunk in chunks:
            process_chunk(pipeline, chunk)
        pipeline.replace_decoder(decoder)
        signs = pipeline.build_recognition().signs
        return [len(chunk.rows) for chunk in chunks], {s.gloss: s.confidence for s in signs}

    row_counts, confidences = recognize_messages([frames])
    live_row_counts, live_confidences = recognize_messages(frames[:, None])
    assert (row_counts, set(live_row_counts)) == ([len(frames)], {BLOCK_FRAMES})
    assert list(confidences) == ["MOTHER", "WANT", "COFFEE"]
    assert confidences == pytest.approx(live_confidences, abs=1e-3)


def test_only_an_equal_recognition_reuses_its_conversion(translator):
    def make_recognition(gloss, marks=()):
        return Recognition([RecognizedSign((Hypothesis(gloss, 0.9),))], list(marks))

    convert = RecognitionConverter(translator.lexicon, ResponseRouter()).convert_recognition
    first = convert(make_recognition("HUNGRY"))
    first.message.turn_id = 7
    second = convert(make_recognition("HUNGRY"))
    assert second.signs is first.signs
    assert second.message.turn_id != 7
    negation = MarkerSpan(kind=NonManualMarker.NEGATION, start=0, end=1)
    negated = convert(make_recognition("HUNGRY", [negation]))
    assert [sign.gloss for sign in negated.signs] == ["NOT", "HUNGRY"]
    assert convert(make_recognition("TIRED")).message.glosses == ["TIRED"]


async def test_a_session_is_unaffected_by_the_others_in_its_batch(recognizer, translator):
    frames = compose_frames(translator, "MOTHER WANT COFFEE")
    landmarks, batcher = project(frames), InputBatcher()
    camera = {"input": "landmarks", "aspect": 4 / 3, "fps": 30}
    extreme_rows = np.random.default_rng(0).choice([0, 1e-30, 1], landmarks.shape).astype("f4")
    inputs = [
        (landmarks, camera),
        (np.pad(landmarks, [(13, 0), (0, 0)]), camera | {"aspect": 1.2}),
        (extreme_rows, camera),
        (landmarks, camera | {"fps": 25, "turn_detection": "hands_down"}),
        (frames, {}),
    ]

    async def recognize_rows(rows, options):
        decoder = InputDecoder(ConversationOptions(**options), keeps_motion=False)
        pipeline, messages = InputPipeline(recognizer, decoder), []
        for row in rows:
            for chunk in pipeline.split_chunks(row[None]):
                messages += (await batcher.process_chunk(pipeline, chunk)).messages
        return messages, [sign.confidence for sign in pipeline.build_recognition().signs]

    results = await asyncio.gather(*(recognize_rows(*arguments) for arguments in inputs))
    assert results[0][0][-1].glosses[:2] == ["MOTHER", "WANT"]
    for arguments, (messages, confidences) in zip(inputs, results, strict=True):
        assert await recognize_rows(*arguments) == (messages, pytest.approx(confidences, abs=1e-3))


async def test_a_failure_to_decode_affects_only_its_session(recognizer, frames):
    batcher, pipelines = InputBatcher(), [create_pipeline(recognizer)[0] for _ in range(2)]
    pipelines[0].decode_chunk = Mock(side_effect=ZeroDivisionError)
    requests = [batcher.process_chunk(p, next(p.split_chunks(frames))) for p in pipelines]
    error, update = await asyncio.gather(*requests, return_exceptions=True)
    assert (type(error), update.messages) == (ZeroDivisionError, [])


def test_unfitted_landmarks_store_one_block_and_count_toward_the_duration_limit():
    buffer = TurnBuffer(Limits(max_turn_seconds=10))
    for _ in range(10):
        buffer.append_frames(np.empty((30, 0), np.float32), fps=30)
    assert buffer.build_turn([]).blocks.shape == (1, BLOCK_FRAMES, FRAME_SIZE)
    with pytest.raises(LimitError):
        buffer.append_frames(np.empty((1, 0), np.float32), fps=30)
