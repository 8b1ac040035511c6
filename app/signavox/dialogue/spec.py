"""Loads and validates dialogue TOML files, which map prompt paraphrases to responses."""

import math
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import product
from pathlib import Path
from statistics import median

from signavox.dialogue.files import (
    DialogueFile,
    ExchangeDefinition,
    PromptParaphrases,
    read_dialogue_files,
)
from signavox.dialogue.patterns import (
    OPEN_PLACEHOLDERS,
    PromptKey,
    canonicalize_gloss,
    check_expansion_count,
    compute_prompt_key,
    expand_alternatives,
    fingerspell_unknown_words,
    flatten_glosses,
    generalize_word,
    iterate_substitutions,
    replace_gloss,
    substitute_placeholders,
)
from signavox.dialogue.prompt_index import PromptIndex
from signavox.dialogue.script import (
    FALLBACK_EXCHANGE_NAME,
    PLACEHOLDER_PATTERN,
    REPEAT_PLACEHOLDER,
    SLOT_KINDS,
    SLOW_REPEAT_PLACEHOLDER,
    DialogueScript,
    ReplyTemplate,
    ScriptedExchange,
    find_placeholders,
)
from signavox.dialogue.slot_markup import (
    SlotTags,
    find_slot_kinds,
    gloss_marked_prompt,
    strip_slot_markup,
)
from signavox.errors import LimitError, SignavoxError
from signavox.lexicon.glosses import extract_fingerspelled_word, normalize_gloss, split_loci
from signavox.lexicon.lexicon import Lexicon
from signavox.lexicon.numerals import is_numeral
from signavox.translate import Translator

_MAX_REPORTED_ERRORS = 40
_MAX_SUGGESTIONS = 200
# Of all prompts, after expanding their alternatives, sets and `after` lists.
_MAX_PROMPT_CHARACTERS = 50_000_000
# Each included list of paraphrases is sampled as often as this many of an exchange's own prompts.
_INCLUDE_WEIGHT = 3


class _PromptSizeError(LimitError):
    """The prompts exceed `_MAX_PROMPT_CHARACTERS`, which ends validation."""


@dataclass(frozen=True, eq=False)
class Exchange:
    name: str
    reply: str  # for a model that cannot copy signs, so without slots or memory
    after: tuple[str, ...]
    # The expansions of each pattern, with placeholders unsubstituted.
    paraphrases: list[list[str]] = field(default_factory=list)
    english_prompts: dict[str, str] = field(default_factory=dict)  # the `say` line of a prompt
    slot_tags: dict[str, SlotTags] = field(default_factory=dict)  # of the prompts that mark a slot

    @property
    def is_repeat(self) -> bool:
        return self.reply == REPEAT_PLACEHOLDER

    def compute_prompt_keys(self) -> set[PromptKey]:
        return {compute_prompt_key(text) for expansions in self.paraphrases for text in expansions}

    def resolve_response(self, substitution: Mapping[str, str]) -> ResolvedResponse:
        return ResolvedResponse(self, substitute_placeholders(self.reply, substitution))


@dataclass(frozen=True)
class ResolvedResponse:
    exchange: Exchange
    gloss_text: str  # with placeholders substituted


class DialogueSpec:
    def __init__(
        self,
        path: Path,
        translator: Translator,
        requires_fallback: bool = True,
        max_say_words: float = math.inf,
    ) -> None:
        """`say` lines longer than `max_say_words` are omitted, which saves glossing them."""
        self._max_say_words = max_say_words
        self._is_signable = cache(partial(_is_signable, translator.lexicon))
        self._errors: list[str] = []
        self._prompt_character_count = 0
        files = read_dialogue_files(path)
        for file in files.values():
            if file.format == 1:
                self._fingerspell_unknown_signs(file)
        fallbacks = {f.otherwise for f in files.values() if f.otherwise and f.otherwise.strip()}
        fallbacks = fallbacks if requires_fallback else {"SORRY"}
        if len(fallbacks) != 1 or not any(file.exchange for file in files.values()):
            raise _make_spec_error(f"{path} must define one `otherwise` and at least one exchange.")
        fallback = ReplyTemplate(
            reply=fallbacks.pop(),
            english=next(
                (f.otherwise_english for f in files.values() if f.otherwise_english), None
            ),
        )
        self.fallback_exchange = Exchange(FALLBACK_EXCHANGE_NAME, fallback.reply, ())
        self._scripted_exchanges = [
            ScriptedExchange(name=FALLBACK_EXCHANGE_NAME, replies=(fallback,))
        ]
        self._memory_keys = {
            e.remember.lower() for file in files.values() for e in file.exchange if e.remember
        }
        self._shared_paraphrases = {k: v for f in files.values() for k, v in f.paraphrases.items()}
        self._gloss_prompt = cache(partial(gloss_marked_prompt, translator=translator))
        self.fillers = [normalize_gloss(gloss) for file in files.values() for gloss in file.fillers]
        self.openers = [opener for file in files.values() for opener in file.openers]
        self.placeholder_sets: dict[str, list[str]] = {}
        self.exchanges: dict[str, Exchange] = {}
        self._suggested_prompts: list[tuple[Exchange, str]] = []
        self.held_out_prompts: dict[str, list[str]] = {}
        # Keyed by the prompt and the name of the required previous exchange, if any.
        self._responses: dict[tuple[PromptKey, str | None], ResolvedResponse] = {}

        uncertain = None
        for source, file in files.items():
            with self._collect_errors(str(source)):
                if replies := file.uncertain:
                    self._check_signs(". ".join(t.reply for _, t in replies if t))
                    uncertain = replies
                self._add_sets(file.sets)
                _check_single_signs(file.fillers)
                self._check_signs(" ".join([file.otherwise or "", *file.fillers, *file.openers]))
        # Among thousands of English prompts, some of different exchanges gloss alike. Format 3
        # adds them after every `sign` pattern, emergencies first, and skips one that conflicts.
        deferred: list[tuple[Exchange, PromptParaphrases, str]] = []

        def add_prompts(exchange: Exchange, prompts: PromptParaphrases, location: str) -> None:
            if file.format < 3:
                self._add_english_prompts(exchange, prompts, location, skips_conflicts=False)
            else:
                deferred.append((exchange, prompts, location))
            for pattern in prompts.sign:
                with self._collect_errors(location):
                    self._add_expansions(exchange, expand_alternatives(pattern))

        for source, file in files.items():
            for number, definition in enumerate(file.exchange, 1):
                location = f"{source}: exchange {definition.name or number}"
                name = definition.name or f"{source.stem} {number}"
                add_prompts(self._add_exchange(name, definition, location), definition, location)
        for source, file in files.items():
            add_prompts(self.fallback_exchange, file.unanswered, f"{source}: unanswered")
            for name, paraphrases in file.held_out.items():
                with self._collect_errors(f"{source}: held_out.{name}"):
                    self._add_held_out_prompts(name, paraphrases)
        emergency_names = {e.name for e in self._scripted_exchanges if e.emergency}
        deferred.sort(key=lambda item: item[0].name not in emergency_names)
        for exchange, prompts, location in deferred:
            self._add_english_prompts(exchange, prompts, location, skips_conflicts=True)
        exchange_names = {*self.exchanges, FALLBACK_EXCHANGE_NAME}
        for exchange in self.exchanges.values():
            if not (exchange.paraphrases or self._errors or max_say_words < math.inf):
                self._errors.append(f"{exchange.name}: another exchange has all of its prompts.")
            for name in set(exchange.after) - exchange_names:
                self._errors.append(f"{exchange.name}: `after` names an undefined exchange {name}.")
        if self._errors:
            raise _make_spec_error("\n".join(self._errors[:_MAX_REPORTED_ERRORS]))
        self.suggestions = self._select_suggestions()
        sets = {name.strip("{}"): members for name, members in self.placeholder_sets.items()}
        self.script = DialogueScript(
            exchanges=tuple(self._scripted_exchanges), sets=sets, uncertain=uncertain
        )

    @property
    def all_exchanges(self) -> list[Exchange]:
        return [self.fallback_exchange, *self.exchanges.values()]

    @property
    def fingerprint(self) -> bytes:
        """The serialized training data. Run records store its hash, so the format is fixed."""
        exchanges = ", ".join(
            f"Exchange(name={e.name!r}, reply={e.reply!r}, after={e.after}, ways={e.paraphrases})"
            for e in self.all_exchanges
        )
        return f"[[{exchanges}], {self.placeholder_sets}, {self.fillers}, {self.openers}]".encode()

    def find_response(
        self, prompt_key: PromptKey, previous_exchange_name: str | None = None
    ) -> ResolvedResponse | None:
        """Look up `prompt_key`, preferring follow-ups, then literal over placeholder matches."""
        prompt_keys = prompt_key, tuple(map(generalize_word, prompt_key))
        for previous_name, key in product((previous_exchange_name, None), prompt_keys):
            if response := self._responses.get((key, previous_name)):
                return response
        return None

    def _select_suggestions(self) -> list[str]:
        """Of too many, keep a sample of the shorter half, which a new user can sign."""
        prompts = [
            (strip_slot_markup(english), len(flatten_glosses(self._gloss_prompt(english).text)))
            for exchange, english in self._suggested_prompts
            if strip_slot_markup(english) in exchange.english_prompts.values()
        ]
        if len(prompts) <= _MAX_SUGGESTIONS:
            return [english for english, _ in prompts]
        median_count = median(sign_count for _, sign_count in prompts)
        short = [english for english, sign_count in prompts if sign_count <= median_count]
        return short[:: math.ceil(len(short) / _MAX_SUGGESTIONS)]

    def build_prompt_index(self) -> PromptIndex:
        ids = self.script.exchange_ids
        return PromptIndex.from_prompts(
            (key, ids[response.exchange.name]) for (key, _), response in self._responses.items()
        )

    def expand_responses(self) -> list[ResolvedResponse]:
        """Return every response under every substitution, starting with the fallback."""
        sets = self.placeholder_sets
        return [
            exchange.resolve_response(substitution)
            for exchange in self.all_exchanges
            if not exchange.is_repeat
            for substitution in iterate_substitutions(compute_prompt_key(exchange.reply), sets)
        ]

    @contextmanager
    def _collect_errors(self, location: str) -> Iterator[None]:
        """Record a `SignavoxError` instead of raising it, so that all are reported together."""
        try:
            yield
        except SignavoxError as error:
            if isinstance(error, _PromptSizeError):
                raise LimitError(f"{location}: {error}") from None
            self._errors.append(f"{location}: {error}")
            if len(self._errors) == _MAX_REPORTED_ERRORS:
                raise _make_spec_error("\n".join(self._errors)) from None

    def _fingerspell_unknown_signs(self, file: DialogueFile) -> None:
        """Format 1 fingerspells unknown signs, as the composer does. Format 2 rejects them."""
        fingerspell_text = partial(fingerspell_unknown_words, self._is_signable)
        file.otherwise = fingerspell_text(file.otherwise or "")
        for definition in file.exchange:
            definition.reply = fingerspell_text(definition.reply)
            definition.sign = list(map(fingerspell_text, definition.sign))

    def _add_sets(self, sets: dict[str, list[str]]) -> None:
        for name, members in sets.items():
            placeholder = f"{{{name.lower()}}}"
            reserved = *OPEN_PLACEHOLDERS, REPEAT_PLACEHOLDER, SLOW_REPEAT_PLACEHOLDER
            if placeholder in reserved or placeholder in self.placeholder_sets or not members:
                raise _make_spec_error(
                    f"sets.{name} is empty, or {placeholder} is already defined."
                )
            self.placeholder_sets[placeholder] = list(map(normalize_gloss, members))
            _check_single_signs(members)
            self._check_signs(" ".join(members))

    @cached_property
    def _prompt_placeholders(self) -> set[str]:
        """Valid once every file's sets are added, like `_reply_placeholders`."""
        return {*self.placeholder_sets, *OPEN_PLACEHOLDERS}

    @cached_property
    def _reply_placeholders(self) -> set[str]:
        keys = *SLOT_KINDS, *self._memory_keys
        return {*self.placeholder_sets, *(f"{{{key}}}" for key in keys)}

    def _add_exchange(self, name: str, definition: ExchangeDefinition, location: str) -> Exchange:
        exchange = Exchange(name, self._select_fixed_reply(definition), tuple(definition.after))
        with self._collect_errors(location):
            if name in self.exchanges or name == FALLBACK_EXCHANGE_NAME:
                raise _make_spec_error(f"The exchange name {name} is already defined.")
            self.exchanges[name] = exchange
            has_prompt = definition.say or definition.sign or definition.include
            if not has_prompt or not flatten_glosses(definition.reply):
                raise _make_spec_error("A `say` or `sign` prompt and a `reply` are required.")
            self._scripted_exchanges.append(self._build_scripted_exchange(name, definition))
            for key in definition.include:
                self._include_paraphrases(exchange, key)
        is_initial = not (exchange.after or exchange.is_repeat or definition.emergency)
        if definition.suggest and is_initial and definition.say:
            self._suggested_prompts.append((exchange, definition.say[0]))
        return exchange

    def _select_fixed_reply(self, definition: ExchangeDefinition) -> str:
        if definition.replies[0].is_repeat:
            return REPEAT_PLACEHOLDER

        def remove_open_placeholder(match: re.Match[str]) -> str:
            return match[0] if match[0].lower() in self.placeholder_sets else ""

        reply = (definition.default or definition).reply
        reply = PLACEHOLDER_PATTERN.sub(remove_open_placeholder, reply)
        return reply if re.search(r"\w(?!\w*\[)", reply) else self.fallback_exchange.reply

    def _build_scripted_exchange(
        self, name: str, definition: ExchangeDefinition
    ) -> ScriptedExchange:
        for template in filter(None, (*definition.replies, definition.default)):
            if not template.is_repeat:
                self._check_signs(template.reply, self._reply_placeholders)
            if extra := find_placeholders(template.english or "") - find_placeholders(
                template.reply
            ):
                raise _make_spec_error(f"`english` has {{{min(extra)}}}, which its `reply` lacks.")
        kinds = find_placeholders(" ".join(definition.sign)).union(
            *map(find_slot_kinds, definition.say)
        )
        if definition.remember and kinds.isdisjoint(SLOT_KINDS):
            raise _make_spec_error("`remember` requires a prompt with a name, number or thing.")
        return ScriptedExchange(
            name=name,
            replies=definition.replies,
            default=definition.default,
            after=tuple(definition.after),
            emergency=definition.emergency,
            slots=tuple(kind for kind in SLOT_KINDS if kind in kinds),
            remember=definition.remember and definition.remember.lower(),
        )

    def _include_paraphrases(self, exchange: Exchange, key: str) -> None:
        if (shared := self._shared_paraphrases.get(key)) is None:
            raise _make_spec_error(f"`include` names {key}, which `paraphrases` does not define.")
        expansions = [self._gloss_prompt(english).text for english in shared.say]
        character_count = self._prompt_character_count
        for pattern_expansions in map(expand_alternatives, shared.sign):
            expansions += pattern_expansions
            check_expansion_count(f"paraphrases.{key}", len(expansions) // _INCLUDE_WEIGHT)
            character_count += sum(map(len, pattern_expansions))
            _check_prompt_characters(character_count)
        for index in range(min(_INCLUDE_WEIGHT, len(expansions))):
            self._add_expansions(exchange, expansions[index::_INCLUDE_WEIGHT], skips_conflicts=True)

    def _add_held_out_prompts(self, name: str, paraphrases: PromptParaphrases) -> None:
        if name not in self.exchanges and name != FALLBACK_EXCHANGE_NAME:
            raise _make_spec_error(f"The exchange {name} is not defined.")
        prompts = [*(self._gloss_prompt(text).text for text in paraphrases.say), *paraphrases.sign]
        self._check_signs(". ".join(prompts), OPEN_PLACEHOLDERS)
        self.held_out_prompts.setdefault(name, []).extend(prompts)

    def _add_english_prompts(
        self, exchange: Exchange, prompts: PromptParaphrases, location: str, skips_conflicts: bool
    ) -> None:
        placeholders = {name for name in OPEN_PLACEHOLDERS if name in " ".join(prompts.sign)}
        placeholders |= self._find_set_placeholders(exchange.reply)
        for english in (line for line in prompts.say if len(line.split()) <= self._max_say_words):
            with self._collect_errors(f'{location}: "{english}"'):
                text, tags = self._gloss_prompt(english)
                pattern = self._insert_placeholders(text, placeholders)
                if not self._add_expansions(exchange, [pattern], skips_conflicts):
                    continue
                exchange.english_prompts[pattern] = strip_slot_markup(english)
                if any(tags):
                    exchange.slot_tags[pattern] = tags

    def _add_expansions(
        self, exchange: Exchange, expansions: list[str], skips_conflicts: bool = False
    ) -> bool:
        """Return whether any of `expansions` was added."""
        self._check_expansion_size(expansions, exchange)
        required_placeholders, added = self._find_set_placeholders(exchange.reply), []
        for text in expansions:
            self._check_signs(text, self._prompt_placeholders)
            key = compute_prompt_key(text)
            if not key or not required_placeholders.issubset(key):
                raise _make_spec_error(f"'{text}' is empty, or lacks a set that `reply` uses.")
            conflicts = [
                self._register_response(key, substitution, exchange)
                for substitution in iterate_substitutions(key, self.placeholder_sets)
            ]
            if not skips_conflicts and (conflict := next(filter(None, conflicts), None)):
                raise _make_spec_error(conflict)
            added += [] if all(conflicts) else [text]
        if added:
            exchange.paraphrases.append(added)
        return bool(added)

    def _check_expansion_size(self, expansions: list[str], exchange: Exchange) -> None:
        """Bound the pattern and the whole file, before any of `expansions` is parsed."""
        prompt_count = character_count = 0
        for text in expansions:
            sets = map(self.placeholder_sets.__getitem__, self._find_set_placeholders(text))
            prompt_count += (substitution_count := math.prod(map(len, sets)))
            character_count += substitution_count * (len(text) + len(exchange.reply))
        check_expansion_count(expansions[0], prompt_count)
        self._prompt_character_count += character_count * max(len(exchange.after), 1)
        _check_prompt_characters(self._prompt_character_count)

    def _find_set_placeholders(self, text: str) -> set[str]:
        matches = PLACEHOLDER_PATTERN.finditer(text)
        return {match[0].lower() for match in matches} & self.placeholder_sets.keys()

    def _register_response(
        self, key: PromptKey, substitution: Mapping[str, str], exchange: Exchange
    ) -> str | None:
        """Return a description of the conflict, if the prompt already has another response."""
        key = tuple(canonicalize_gloss(substitution.get(gloss, gloss)) for gloss in key)
        response, conflict = exchange.resolve_response(substitution), None
        for previous_name in exchange.after or [None]:
            existing = self._responses.setdefault((key, previous_name), response)
            if existing.gloss_text != response.gloss_text:
                name = existing.exchange.name
                conflict = f"{' '.join(key)} has a conflicting `reply` in exchange {name}."
        return conflict

    def _insert_placeholders(self, prompt: str, placeholders: set[str]) -> str:
        """Generalize a `say` prompt: a set member, name or number becomes its placeholder."""
        for placeholder in sorted(placeholders):
            members = self.placeholder_sets.get(placeholder, [])
            glosses = flatten_glosses(prompt)
            matches = [g for g in glosses if g in members or generalize_word(g) == placeholder]
            for gloss in matches[:1] if members else matches:
                prompt = replace_gloss(prompt, gloss, placeholder)
        return prompt

    def _check_signs(self, text: str, allowed_placeholders: Container[str] = ()) -> None:
        for gloss in flatten_glosses(text):
            if PLACEHOLDER_PATTERN.fullmatch(gloss):
                if gloss.lower() not in allowed_placeholders:
                    raise _make_spec_error(f"{gloss.lower()} is undefined or not allowed here.")
            elif not self._is_signable(gloss):
                message = f"The lexicon has no sign {gloss}. To fingerspell it, write fs-{gloss}."
                raise _make_spec_error(message)


def _is_signable(lexicon: Lexicon, gloss: str) -> bool:
    in_lexicon = split_loci(gloss)[0] in lexicon or canonicalize_gloss(gloss) in lexicon
    return in_lexicon or bool(extract_fingerspelled_word(gloss)) or is_numeral(gloss)


def _check_prompt_characters(character_count: int) -> None:
    if character_count > _MAX_PROMPT_CHARACTERS:
        raise _PromptSizeError(
            f"The prompts and their replies expand to over {_MAX_PROMPT_CHARACTERS} "
            "characters. Use fewer alternatives, set members or `after` names."
        )


def _check_single_signs(glosses: list[str]) -> None:
    for gloss in glosses:
        if len(flatten_glosses(gloss)) != 1:
            raise _make_spec_error(f"'{gloss}' in `sets` or `fillers` must be exactly one sign.")


def _make_spec_error(message: str) -> SignavoxError:
    return SignavoxError("invalid_file", message)
