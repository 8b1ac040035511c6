"""Evaluates a bundle against its dialogue spec, by recognizing the motion of its responses."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from random import Random
from statistics import fmean

import numpy as np
from rapidfuzz.distance import LCSseq, Levenshtein

from signavox.client import Client
from signavox.compose.composer import Composer
from signavox.dialogue.patterns import (
    canonicalize_gloss,
    compute_prompt_key,
    flatten_glosses,
    substitute_placeholders,
)
from signavox.dialogue.script import (
    FALLBACK_EXCHANGE_NAME,
    PLACEHOLDER_PATTERN,
    REPEAT_PLACEHOLDER,
    find_placeholders,
)
from signavox.dialogue.spec import DialogueSpec, Exchange, ResolvedResponse
from signavox.lexicon.glosses import get_citation_form
from signavox.lexicon.sentence import parse_glosses
from signavox.motion.clip import Clip
from signavox.motion.frame import BLOCK_FRAMES, Frames
from signavox.motion.kinematics import compute_forward_kinematics
from signavox_training.data.augmentation import augment_clip, generate_non_sign_clip
from signavox_training.data.dialogues.sampler import DialogueSampler, fill_open_placeholders
from signavox_training.evaluate.judge import TemplateRecognizer
from signavox_training.evaluate.landmark_noise import refit

type ResponseMetrics = dict[str, float]

_TRACKING_NOISE_PROBABILITY = 0.3
_RANDOM_PROMPT_COUNT = 100
_MAX_PAIR_ATTEMPTS = 20


@dataclass(frozen=True)
class ResponseTestCase:
    context_prompts: list[str]  # sent before `prompt`, in the same session
    prompt: str
    intent: str
    expected_response: str


class ResponseTestCaseGenerator:
    def __init__(self, sampler: DialogueSampler, rng: Random) -> None:
        self._sampler, self._spec, self._rng = sampler, sampler.dialogue_spec, rng
        exchanges = self._spec.exchanges.values()
        self._predecessors = [name for exchange in exchanges for name in exchange.after]
        initial = [e.name for e in exchanges if not e.after and e.reply != REPEAT_PLACEHOLDER]
        # These exchanges have no follow-ups, so they do not change the next prompt's meaning.
        self._neutral_names = [
            name for name in initial if name not in self._predecessors
        ] or initial

    def generate_training_cases(self) -> Iterator[ResponseTestCase]:
        """Yield one training paraphrase of each exchange."""
        for exchange in self._spec.exchanges.values():
            yield self._build_case(exchange, self._sample_paraphrase(exchange))

    def generate_held_out_cases(self) -> Iterator[ResponseTestCase]:
        """Yield the held-out prompts that do not also occur as training paraphrases."""
        for name, prompts in self._spec.held_out_prompts.items():
            exchange = self._spec.exchanges.get(name, self._spec.fallback_exchange)
            for prompt in prompts:
                key, predecessors = compute_prompt_key(prompt), exchange.after or [None]
                if not any(self._spec.find_response(key, previous) for previous in predecessors):
                    yield self._build_case(exchange, prompt)

    def generate_contrastive_pairs(self) -> Iterator[tuple[ResponseTestCase, ResponseTestCase]]:
        """For each follow-up, yield one prompt in two contexts that have different responses."""
        for exchange in self._spec.exchanges.values():
            for _ in range(_MAX_PAIR_ATTEMPTS if exchange.after else 0):
                prompt = self._sample_paraphrase(exchange)
                previous = self._rng.choice([None, None, *self._predecessors])
                other = self._spec.find_response(compute_prompt_key(prompt), previous)
                if other and other.exchange.reply not in (exchange.reply, REPEAT_PLACEHOLDER):
                    context = self._build_context(previous)[0] if previous else []
                    case = ResponseTestCase(context, prompt, other.exchange.name, other.gloss_text)
                    yield self._build_case(exchange, prompt), case
                    break

    def _build_case(self, exchange: Exchange, prompt: str) -> ResponseTestCase:
        context, previous = list[str](), None
        is_repeat = exchange.reply == REPEAT_PLACEHOLDER
        if exchange.after:
            context, previous = self._build_context(self._rng.choice(exchange.after))
        elif self._neutral_names and (is_repeat or self._rng.random() < 0.5):
            context, previous = self._build_context(self._rng.choice(self._neutral_names))
        response = self._sampler.resolve_repeat(self._resolve_response(exchange, prompt), previous)
        return ResponseTestCase(context, prompt, exchange.name, response.gloss_text)

    def _resolve_response(self, exchange: Exchange, prompt: str) -> ResolvedResponse:
        glosses = set(map(canonicalize_gloss, flatten_glosses(prompt)))
        substitution = {
            placeholder: next((v for v in values if canonicalize_gloss(v) in glosses), values[0])
            for placeholder, values in self._spec.placeholder_sets.items()
        }
        return ResolvedResponse(exchange, substitute_placeholders(exchange.reply, substitution))

    def _build_context(self, name: str, max_depth: int = 4) -> tuple[list[str], ResolvedResponse]:
        """Return a prompt sequence that ends with the exchange `name`, and its last response."""
        if name not in self._spec.exchanges:
            prompt = self._sampler.sample_out_of_domain_gloss(self._rng)
            fallback = self._spec.fallback_exchange
            return [prompt], ResolvedResponse(fallback, fallback.reply)
        exchange, context = self._spec.exchanges[name], list[str]()
        if exchange.after and max_depth:
            context, _ = self._build_context(exchange.after[0], max_depth - 1)
        prompt = self._sample_paraphrase(exchange)
        return [*context, prompt], self._resolve_response(exchange, prompt)

    def _sample_paraphrase(self, exchange: Exchange) -> str:
        template = self._rng.choice(self._rng.choice(exchange.paraphrases))
        return substitute_placeholders(template, self._sampler.sample_substitution(self._rng))


@dataclass(frozen=True)
class _TestResult:
    case: ResponseTestCase
    is_correct: bool
    is_completed: bool
    prompt_glosses: list[str]
    understood_glosses: list[str]  # the bundle's recognition of the prompt
    response_glosses: list[str]  # the template recognizer's transcription of the response
    captions: list[str]
    faces: list[dict[str, float]]
    frames: Frames


class ResponseEvaluator:
    """Sends prompts with per-joint augmentation, which differs from the recognizer's training."""

    def __init__(self, client: Client, composer: Composer, sampler: DialogueSampler) -> None:
        self._client, self._sampler = client, sampler
        self._recognizer = TemplateRecognizer.from_lexicon(composer.lexicon)
        self._compose_text = cache(lambda text: composer.compose_sentences(parse_glosses(text)))
        self._recognize_composed = cache(
            lambda text: self._recognizer.read(self._compose_text(text).clip.frames)
        )
        self._text_rng, self._motion_rng = Random("test"), np.random.default_rng((1, 1))

    def compute_metrics(
        self, repetition_count: int, max_prompts: int | None = None
    ) -> ResponseMetrics:
        """Send up to `max_prompts` prompts per category, in `repetition_count` augmentations."""

        def run_sample(cases: Iterable[ResponseTestCase]) -> list[_TestResult]:
            cases = list(cases)
            sample = self._text_rng.sample(cases, min(len(cases), max_prompts or len(cases)))
            return list(map(self._run_case, sample * repetition_count))

        generator = ResponseTestCaseGenerator(self._sampler, self._text_rng)
        held_out_cases = list(generator.generate_held_out_cases())
        training = run_sample(generator.generate_training_cases())
        held_out = run_sample(c for c in held_out_cases if c.intent != FALLBACK_EXCHANGE_NAME)
        off_topic = run_sample(c for c in held_out_cases if c.intent == FALLBACK_EXCHANGE_NAME)
        case_pairs = list(generator.generate_contrastive_pairs())[:max_prompts]
        pair_results = [list(map(self._run_case, pair)) for pair in case_pairs]
        random_signs, noise = self._run_random_prompts(max_prompts or _RANDOM_PROMPT_COUNT)
        in_domain = training + held_out
        successes = {
            "contrasting pairs, both right": [
                a.is_correct and b.is_correct for a, b in pair_results
            ],
            "off its topics, not understood": [result.is_correct for result in off_topic],
            "random signs, not understood": [result.is_correct for result in random_signs],
            "noise and stillness, not understood": [result.is_correct for result in noise],
            "ended by themselves": [result.is_completed for result in in_domain],
        }
        metrics = _compute_macro_accuracy("written phrasings", training)
        metrics |= _compute_macro_accuracy("held-out phrasings", held_out)
        for label, flags in successes.items():
            metrics |= compute_success_rate(label, flags)
        metrics |= self._compute_motion_quality(in_domain)
        sign_error_rate = _compute_sign_error_rate(in_domain + random_signs)
        return metrics | {"sign error rate of turn.understood": sign_error_rate}

    def _compose_prompt(self, prompt: str) -> Clip:
        return self._compose_text(fill_open_placeholders(prompt, self._text_rng)).clip

    def _run_case(self, case: ResponseTestCase, motion: Frames | None = None) -> _TestResult:
        text = fill_open_placeholders(case.prompt, self._text_rng)
        if motion is None:
            motion = augment_clip(self._compose_text(text).clip, self._motion_rng).frames
            if self._motion_rng.random() < _TRACKING_NOISE_PROBABILITY:
                motion = refit(motion, self._motion_rng)
        seed = self._text_rng.getrandbits(32)
        with self._client.converse(seed=seed, lead_seconds=3600) as conversation:
            for prompt in case.context_prompts:
                conversation.ask(self._compose_prompt(prompt).frames).clip()
            reply = conversation.ask(motion)
            frames = reply.clip().frames
        assert reply.understood is not None
        assert reply.done is not None
        if reply_text := match_open_reply(
            self._sampler.dialogue_spec, case.intent, reply.done.glosses
        ):
            case = replace(case, expected_response=reply_text)
        glosses = self._recognizer.read(frames) if len(frames) else []
        return _TestResult(
            case,
            self._matches_expected(glosses, case.expected_response),
            reply.done.status == "completed",
            list(map(get_citation_form, flatten_glosses(text))),
            list(map(get_citation_form, reply.understood.glosses)),
            glosses,
            reply.done.glosses,
            [sign.face for sign in reply.signs],
            frames,
        )

    def _run_random_prompts(self, count: int) -> tuple[list[_TestResult], list[_TestResult]]:
        """Return the results for random sign sequences, and for motion that is not signing."""
        spec, rng = self._sampler.dialogue_spec, self._motion_rng
        texts = [
            " ".join(self._sampler.sample_random_glosses(self._text_rng)) for _ in range(count)
        ]
        cases = [
            ResponseTestCase([], text, FALLBACK_EXCHANGE_NAME, spec.fallback_exchange.reply)
            for text in texts
            if not spec.find_response(compute_prompt_key(text))
        ]
        clips = [self._compose_prompt(case.prompt) for case in cases]
        clip_pairs = zip(clips, clips[::-1], strict=True)
        non_sign_clips = [generate_non_sign_clip(*pair, rng) for pair in clip_pairs]
        noise = [augment_clip(clip, rng).frames for clip in non_sign_clips]
        sign_results = list(map(self._run_case, cases))
        return sign_results, list(map(self._run_case, cases, noise, strict=True))

    def _matches_expected(self, glosses: list[str], expected: str) -> bool:
        """Accept `expected` or the transcription of its composed motion, for confusable signs."""
        is_exact_match = glosses == list(flatten_glosses(expected))
        return is_exact_match or glosses == self._recognize_composed(expected)

    def _compute_motion_quality(self, results: list[_TestResult]) -> ResponseMetrics:
        """Score all captioned signs, then the responses whose captions are the expected ones."""
        captioned = [result for result in results if result.captions]
        matching = [
            r for r in captioned if r.captions == list(flatten_glosses(r.case.expected_response))
        ]
        if not matching:
            return {}
        composed = [self._compose_text(result.case.expected_response) for result in matching]
        sign_count = sum(len(result.captions) for result in captioned)
        generated_matches = composed_matches = 0
        for result in captioned:
            composed_glosses = self._recognize_composed(" ".join(result.captions))
            generated_matches += LCSseq.similarity(result.captions, result.response_glosses)
            composed_matches += LCSseq.similarity(result.captions, composed_glosses)
        face_matches = [r.faces == c.faces for r, c in zip(matching, composed, strict=True)]
        generated_ratio = compute_boundary_ratio(result.frames for result in matching)
        return {
            "generated signs recognised": generated_matches / sign_count,
            "the same signs composed, recognised": composed_matches / sign_count,
            "captions agree with the motion": fmean(result.is_correct for result in matching),
            "brows agree with the script": fmean(face_matches),
            "acceleration at seams over that in blocks": generated_ratio,
            "the same, composed": compute_boundary_ratio(c.clip.frames for c in composed),
        }


def match_open_reply(spec: DialogueSpec, exchange_name: str, captions: Sequence[str]) -> str | None:
    """Return the exchange's reply that `captions` sign, if it is an alternative or copies signs."""
    exchange = spec.script.exchanges[spec.script.exchange_ids[exchange_name]]
    for template in exchange.replies:
        placeholders = find_placeholders(template.reply)
        if template.is_repeat or placeholders & spec.script.sets.keys():
            continue
        glosses = flatten_glosses(template.reply)
        pattern = " ".join("(.+)" if find_placeholders(g) else re.escape(g) for g in glosses)
        if match := re.fullmatch(pattern, " ".join(captions)):
            parts = PLACEHOLDER_PATTERN.split(template.reply)
            parts[1::2] = match.groups()
            return "".join(parts)
    return None


def compute_success_rate(name: str, outcomes: Sequence[bool]) -> ResponseMetrics:
    return {f"{name} ({len(outcomes)})": fmean(outcomes)} if outcomes else {}


def _compute_macro_accuracy(name: str, results: list[_TestResult]) -> ResponseMetrics:
    flags_by_intent = defaultdict(list)
    for result in results:
        flags_by_intent[result.case.intent].append(result.is_correct)
    label = f"{name}, right ({len(results)} turns, mean of {len(flags_by_intent)} kinds)"
    return {label: fmean(map(fmean, flags_by_intent.values()))} if results else {}


def _compute_sign_error_rate(results: list[_TestResult]) -> float:
    edit_count = sum(Levenshtein.distance(r.prompt_glosses, r.understood_glosses) for r in results)
    return edit_count / sum(len(result.prompt_glosses) for result in results)


def compute_boundary_ratio(responses: Iterable[Frames]) -> float:
    """Return the mean fingertip acceleration at block boundaries over that in block interiors."""
    boundary_values, interior_values = [], []
    for frames in responses:
        fingertips = compute_forward_kinematics(frames).fingertips
        acceleration = np.linalg.norm(np.diff(fingertips, 2, axis=0), axis=-1)
        is_boundary = np.arange(len(acceleration)) % BLOCK_FRAMES >= BLOCK_FRAMES - 2
        boundary_values.append(acceleration[is_boundary])
        interior_values.append(acceleration[~is_boundary])
    return float(np.concatenate(boundary_values).mean() / np.concatenate(interior_values).mean())
