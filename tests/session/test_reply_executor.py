"""A reply is the same on a thread, in the child process, and after speculation."""

import asyncio
import os
from functools import partial
from unittest.mock import Mock

import numpy as np
import pytest

from signavox.dialogue.state import DialogueState
from signavox.dialogue.turn_cache import TurnCache
from signavox.dialogue.words import TurnSign
from signavox.formats.options import parse_size
from signavox.limits import Limits
from signavox.models.bundle import Bundle
from signavox.models.sequence import Hypothesis
from signavox.models.text_encoder import TextEncoder
from signavox.protocol.messages import ConversationOptions
from signavox.session import reply_executor
from signavox.session.drafter import ReplyDrafter
from signavox.session.job_resources import ResourceLoader
from signavox.session.reply_builder import ReplyBuilder, ReplyJob
from signavox.session.reply_executor import ReplyExecutor, load_model_builder
from signavox_starter import BUNDLE_DIR
from support import TIMEOUT_SECONDS, compose_frames, wait_until
from websocket_client import connect_session


@pytest.fixture(scope="module")
def load_builder():
    loader = ResourceLoader([], [], Limits(), Bundle.from_directory(BUNDLE_DIR), True, False)
    return partial(load_model_builder, loader, loader.load_resources().fingerprint)


@pytest.fixture(scope="module")
def builder(load_builder):
    return load_builder()


class ExitOnLoad(list):
    def __reduce__(self):
        return os._exit, (1,)


def make_job(glosses, confidence=0.9):
    signs = [TurnSign((Hypothesis(gloss, confidence),)) for gloss in glosses.split()]
    return ReplyJob(signs, DialogueState(), ConversationOptions(), None)


def assert_same_reply(reply, expected):
    assert reply.route == expected.route
    np.testing.assert_array_equal(reply.composition.clip.frames, expected.composition.clip.frames)


async def test_busy_gateway_plans_in_a_child_and_survives_its_loss(
    builder, load_builder, monkeypatch
):
    monkeypatch.setattr(reply_executor, "_MIN_BUSY_LOAD", -1)
    jobs = [make_job(glosses) for glosses in ("HELLO", "IX-1p HUNGRY", "POSS-1p NAME fs-ANA")]
    expected = list(map(builder.build_reply, jobs))
    local_builder = Mock(ReplyBuilder, wraps=builder)
    executor = ReplyExecutor(local_builder, load_builder)

    async def count_local_jobs():
        local_builder.reset_mock()
        replies = await asyncio.gather(*map(executor.build_reply, jobs))
        list(map(assert_same_reply, replies, expected, strict=True))
        return local_builder.build_reply.call_count

    try:
        assert await count_local_jobs() == len(jobs)
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while await count_local_jobs():
                await asyncio.sleep(0.5)
        invalid_job = jobs[0]._replace(options=jobs[0].options.model_copy(update={"speed": 0}))
        with pytest.raises(ZeroDivisionError):
            await executor.build_reply(invalid_job)
        assert await count_local_jobs() == 0
        # The child exits while it unpickles the job.
        jobs[0] = jobs[0]._replace(composed_sources=ExitOnLoad(["model"]))
        assert await count_local_jobs() == len(jobs)
    finally:
        executor.close()


async def test_replies_stay_on_threads_if_the_child_cannot_load(builder, monkeypatch, caplog):
    monkeypatch.setattr(reply_executor, "_MIN_BUSY_LOAD", -1)
    executor, job = ReplyExecutor(builder, partial(parse_size, "")), make_job("HELLO")
    expected = builder.build_reply(job)
    try:
        await executor.build_reply(job)
        await asyncio.to_thread(wait_until, lambda: executor._process._task is None)
        build_replies = Mock()
        monkeypatch.setattr(reply_executor, "_build_replies", build_replies)
        for _ in range(2):
            assert_same_reply(await executor.build_reply(job), expected)
        build_replies.assert_not_called()
        assert caplog.text.count("has changed since startup") == 1
    finally:
        executor.close()


@pytest.mark.parametrize("confidence", [0.9, 0.5, 0.3])
def test_cache_of_a_growing_turn_changes_no_reply(builder, confidence):
    glosses, cache = (
        ["HELLO", "IX-1p", "HUNGRY", "PIZZA", "PIZZA", "POSS-2p", "NAME", "WHAT"],
        TurnCache(),
    )
    for count in (1, 3, 4, 5, 8, 8):
        job = make_job(" ".join(glosses[:count]), confidence)
        assert_same_reply(builder.build_reply(job, cache), builder.build_reply(job))


def test_idle_gateway_plans_and_drafts_before_the_commit(server, translator, monkeypatch):
    calls = []

    def record_calls(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: (method(*args), calls.append(name))[0])

    monkeypatch.setattr(ReplyExecutor, "is_idle", True)
    record_calls(ReplyBuilder, "build_reply")
    record_calls(ReplyDrafter, "compose_draft")
    record_calls(TextEncoder, "embed_texts")
    with connect_session(server) as session:
        session.send_frames(compose_frames(translator, "IX-1p HUNGRY"))
        wait_until(lambda: "build_reply" in calls)
        assert calls == ["embed_texts", "compose_draft", "build_reply"]
        assert "EAT" in session.exchange_turn([]).done["glosses"]
    assert calls[3:] == ["build_reply"]
