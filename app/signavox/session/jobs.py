"""Runs short jobs in the gateway's threads, and long jobs in a child process.

A long job in a thread would contend for the GIL with every conversation, and could not be stopped.
"""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from signavox.compose.composer import ComposeOptions, Composition
from signavox.executor import BoundedExecutor
from signavox.gloss.rules import GlossResult
from signavox.job_process import JobProcess
from signavox.lexicon.sentence import Sentence
from signavox.motion.frame import FPS
from signavox.session.job_resources import JobResources, ResourceLoader
from signavox.translate import Utterance

if TYPE_CHECKING:
    from signavox.gloss.llm.engine import LLMResults

MAX_SHORT_JOB_SECONDS = 0.1
# Less than this is cheaper than the round trip to a thread.
_MAX_INLINE_SECONDS = 0.001
# A second thread avoids head-of-line blocking. More would contend for the GIL.
_THREAD_COUNT = 2
# About the time to restart the process. An abandoned job that ends sooner is cheaper to wait for.
_KILL_DELAY_SECONDS = 1
# CPU time on one AVX2 core. These only order jobs, and select where they run.
_SECONDS_PER_TEXT_CHARACTER, _SECONDS_PER_GLOSS_CHARACTER = 100e-6, 5e-6
_SECONDS_PER_SIGN, _SECONDS_PER_OUTPUT_FRAME = 1.3e-3, 25e-6
_FRAMES_PER_SIGN, _LETTERS_PER_SIGN = 16, 3


class ComposeEstimate(NamedTuple):
    seconds: float  # CPU time, including encoding
    frame_count: int


class JobRunner:
    def __init__(self, loader: ResourceLoader, resources: JobResources) -> None:
        self._resources, self._translator = resources, resources.translator
        queue_limit = loader.limits.max_waiting_requests, "max_waiting_requests"
        self.short_executor = BoundedExecutor(_THREAD_COUNT, *queue_limit)
        self._long_executor = BoundedExecutor(1, *queue_limit)
        load_resources = partial(loader.reload_resources, resources.fingerprint)
        self._process = JobProcess(load_resources, resources, "long requests")

    async def run_job[Result](
        self,
        job: Callable[[JobResources], Result],
        estimated_seconds: float = 0,
        try_reserve: Callable[[], bool] = lambda: True,
    ) -> Result:
        """Like `BoundedExecutor.run_job`. A long `job` and its result must be picklable."""
        if estimated_seconds <= MAX_SHORT_JOB_SECONDS:
            function = partial(job, self._resources)
            return await self.short_executor.run_job(function, estimated_seconds, try_reserve)
        function = partial(self._process.run_job, job)
        return await self._long_executor.run_job(
            function, estimated_seconds, try_reserve, self._schedule_kill
        )

    def dispatch_jobs(self) -> None:
        self.short_executor.dispatch_jobs()
        self._long_executor.dispatch_jobs()

    def close(self) -> None:
        self._process.close()

    async def gloss_utterance(self, utterance: Utterance) -> GlossResult:
        translator, glosses = self._translator, utterance.glosses or ""
        translator.check_utterance(utterance)
        character_count = len(glosses) if isinstance(glosses, str) else sum(map(len, glosses))
        seconds = character_count * _SECONDS_PER_GLOSS_CHARACTER
        if utterance.text is None and seconds < _MAX_INLINE_SECONDS:
            return translator.gloss_utterance(utterance)
        llm_results = await translator.fetch_llm_results(utterance.text, self.short_executor)
        seconds += len(utterance.text or "") * _SECONDS_PER_TEXT_CHARACTER
        return await self.run_job(partial(_gloss_utterance, utterance, llm_results), seconds)

    async def compose_sentences(
        self, sentences: Sequence[Sentence], options: ComposeOptions | None = None
    ) -> Composition:
        seconds = self.estimate_composition(sentences, ComposeOptions()).seconds
        return await self.run_job(partial(_compose_sentences, sentences, options), seconds)

    def estimate_composition(
        self, sentences: Sequence[Sentence], options: ComposeOptions
    ) -> ComposeEstimate:
        """Also check the limits that need no composition, so that a rejection is not queued."""
        limits, lexicon = self._translator.limits, self._translator.lexicon
        limits.check_range("speed", options.speed)
        limits.check_range("fps", options.fps)
        glosses = [gloss for sentence in sentences for gloss in sentence.glosses]
        limits.check_gloss_count(len(glosses))
        sign_count = sum(1 if g in lexicon else max(1, len(g) / _LETTERS_PER_SIGN) for g in glosses)
        duration = sign_count * _FRAMES_PER_SIGN / FPS / options.speed
        frame_count = round(min(duration, limits.max_output_seconds) * options.fps)
        seconds = sign_count * _SECONDS_PER_SIGN + frame_count * _SECONDS_PER_OUTPUT_FRAME
        return ComposeEstimate(seconds, frame_count)

    def _schedule_kill[Result](self, job_future: asyncio.Future[Result]) -> None:
        def kill_if_running() -> None:
            if not job_future.done():
                self._process.kill_process()

        timer = job_future.get_loop().call_later(_KILL_DELAY_SECONDS, kill_if_running)
        job_future.add_done_callback(lambda _: timer.cancel())


def _gloss_utterance(
    utterance: Utterance, llm_results: LLMResults | None, resources: JobResources
) -> GlossResult:
    return resources.translator.gloss_utterance(utterance, llm_results)


def _compose_sentences(
    sentences: Sequence[Sentence], options: ComposeOptions | None, resources: JobResources
) -> Composition:
    return resources.translator.composer.compose_sentences(sentences, options)
