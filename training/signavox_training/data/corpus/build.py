"""Builds a corpus shard by shard. Existing shards are skipped, so an interrupted build resumes."""

import hashlib
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import batched
from pathlib import Path
from typing import NamedTuple, get_args

import orjson

from signavox.compose.composer import ComposeOptions, TransitionMethod
from signavox.errors import SignavoxError
from signavox.licenses import UNSTATED_LICENSE, join_licenses
from signavox.models.bundle import BRAID_GRAPH_FILES, Bundle, compute_checksum
from signavox.settings import load_settings
from signavox.translate import Translator
from signavox_starter import LEXICON_DIR
from signavox_starter.memory import TRANSLATION_MEMORY_PATH
from signavox_training.data.corpus.manifest import (
    CORPUS_MANIFEST_FILE,
    CorpusConfig,
    CorpusManifest,
    CorpusSource,
    ShardEntry,
    format_shard_filename,
)
from signavox_training.data.corpus.paper_json import write_paper_json
from signavox_training.data.corpus.shard import Shard, SignedTurn, write_shard
from signavox_training.data.corpus.sources import (
    Split,
    TextDialogue,
    list_source_files,
    read_dialogues,
)
from signavox_training.data.licenses import STARTER_LICENSE, list_added_sign_licenses
from signavox_training.data.process_pool import RestartingProcessPool

# Errors specific to one turn's text. Any other code would affect every turn, and aborts the build.
_TURN_ERROR_CODES = {"unsignable", "unsupported_language", "limit_exceeded"}
# Short turns such as "Hi!" recur frequently.
_TURN_CACHE_SIZE = 4096
# Part of the format: a partial corpus would resume incorrectly with a different value.
_DIALOGUES_PER_SHARD = 50

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildOptions:
    """Command-line options. All other settings come from the environment."""

    transition: TransitionMethod = "braid"
    lexicons: tuple[Path, ...] = ()
    memories: tuple[Path, ...] = ()
    bundle: Path | None = None
    # Of the files that the build adds. If it adds none, of those that have no license yet.
    dialogue_license: str | None = None


class TurnSynthesizer:
    def __init__(self, options: BuildOptions) -> None:
        self._settings = settings = load_settings(
            lexicon=list(options.lexicons) or None,
            memory=list(options.memories) or None,
            bundle=options.bundle,
        )
        self._compose_options = ComposeOptions(transition=options.transition)
        self._bundle = None
        if options.transition == "braid":
            self._bundle = Bundle.from_directory(settings.bundle) if settings.braid else None
            if not (self._bundle and settings.allows_braid(self._bundle)):
                message = (
                    "BRAID is disabled, not in the bundle, or excluded by SIGNAVOX_COMMERCIAL_USE. "
                    "Use --transition interpolate."
                )
                raise SignavoxError("unsupported", message)
        self._translator = Translator(
            settings.lexicon, settings, settings.memory, settings, self._bundle
        )
        self.synthesize_turn = lru_cache(_TURN_CACHE_SIZE)(self._synthesize_turn)

    def build_config(self) -> CorpusConfig:
        settings, manifest = self._settings, self._bundle.manifest if self._bundle else None
        braid = manifest.braid if manifest else None
        hashes = [manifest.sha256[file] for file in BRAID_GRAPH_FILES.values()] if manifest else []
        return CorpusConfig(
            transition=self._compose_options.transition,
            lexicon_sha256=_hash_files([LEXICON_DIR, *settings.lexicon]),
            memory_sha256=_hash_files([TRANSLATION_MEMORY_PATH, *settings.memory]),
            llm_model=settings.llm_model if settings.llm_url else None,
            braid_sha256=hashes,
            braid_licence=braid.provenance.licence if braid else None,
        )

    def build_lexicon_license(self) -> str:
        licenses = [STARTER_LICENSE, *list_added_sign_licenses(self._translator.lexicon)]
        # A translation memory file stores no license.
        return join_licenses([*licenses, UNSTATED_LICENSE] if self._settings.memory else licenses)

    def _synthesize_turn(self, text: str) -> SignedTurn | str:
        """Return the signed turn, or an error message if `text` cannot be signed."""
        composer = self._translator.composer
        try:
            gloss_result = self._translator.gloss_text(text)
            composition = composer.compose_sentences(gloss_result.sentences, self._compose_options)
        except SignavoxError as error:
            if error.code not in _TURN_ERROR_CODES:
                raise
            return error.message
        return SignedTurn.from_composition(text, gloss_result, composition)


_get_synthesizer = lru_cache(1)(TurnSynthesizer)  # one instance per process


def _hash_files(paths: list[Path]) -> str:
    files = [file for path in paths for file in (path, *sorted(path.rglob("*"))) if file.is_file()]
    files = [file for file in files if file.suffix != ".pyc" and not file.name.startswith(".")]
    return hashlib.sha256("".join(map(compute_checksum, files)).encode()).hexdigest()


def _hash_dialogues(dialogues: Sequence[TextDialogue]) -> str:
    return hashlib.sha256(orjson.dumps([dialogue.turns for dialogue in dialogues])).hexdigest()


@dataclass(frozen=True)
class _ShardJob:
    source_index: int
    source_name: str
    split: Split
    shard_index: int
    dialogues: Sequence[TextDialogue]

    @property
    def filename(self) -> str:
        return format_shard_filename(self.source_index, self.split, self.shard_index)


type _ShardResult = tuple[ShardEntry, float | None]  # with CPU seconds, unless it already existed


class BuildResult(NamedTuple):
    manifest: CorpusManifest
    new_hours: float  # of motion synthesized by this call
    cpu_seconds: float  # summed over all processes


def build_corpus(
    paths: Sequence[Path],
    output_directory: Path,
    options: BuildOptions,
    worker_count: int,
    json_directory: Path | None = None,
) -> BuildResult:
    files = [(file.name, read_dialogues(file)) for file in list_source_files(paths)]
    _get_synthesizer.cache_clear()
    synthesizer = _get_synthesizer(options)
    config, lexicon_license = synthesizer.build_config(), synthesizer.build_lexicon_license()
    existing_sources = _load_existing_sources(output_directory, config)
    sources, jobs = _plan_shards(files, existing_sources)
    _assign_licenses(sources, existing_sources, options.dialogue_license)
    manifest = CorpusManifest(recipe=config, sources=sources, lexicon_licence=lexicon_license)
    output_directory.mkdir(parents=True, exist_ok=True)
    if not all((output_directory / job.filename).exists() for job in jobs):
        manifest.save_manifest(output_directory)

    build_shard = partial(_build_shard, output_directory, options, json_directory)
    shards, new_hours, cpu_seconds, start_time = [], 0.0, 0.0, time.monotonic()
    for entry, seconds in _run_jobs(build_shard, jobs, worker_count):
        shards.append(entry)
        if seconds is not None:
            new_hours, cpu_seconds = new_hours + entry.totals.hours, cpu_seconds + seconds
            progress = len(shards), len(jobs), new_hours, (time.monotonic() - start_time) / 60
            logger.info("shard %d of %d: %.1f hours synthesized in %.1f min", *progress)
    manifest.shards = shards
    manifest.save_manifest(output_directory)
    return BuildResult(manifest, new_hours, cpu_seconds)


def _load_existing_sources(directory: Path, config: CorpusConfig) -> list[CorpusSource]:
    if not (directory / CORPUS_MANIFEST_FILE).exists():
        if any(directory.glob("*.sqlite")):
            raise _make_resume_error(f"{directory} has shards but no {CORPUS_MANIFEST_FILE}")
        return []
    manifest = CorpusManifest.load_manifest(directory)
    for name, value in config:
        if (stored_value := getattr(manifest.recipe, name)) != value:
            raise _make_resume_error(f"{directory} has {name}={stored_value!r}, expected {value!r}")
    return manifest.sources


def _assign_licenses(
    sources: Sequence[CorpusSource],
    existing_sources: Sequence[CorpusSource],
    license_text: str | None,
) -> None:
    """`sources` starts with the counterparts of `existing_sources`, which keep their licenses."""
    for source, existing_source in zip(sources, existing_sources, strict=False):
        source.licence = existing_source.licence
    for source in sources[len(existing_sources) :] or sources:
        source.licence = source.licence or license_text


def _make_resume_error(reason: str) -> SignavoxError:
    message = f"Cannot resume the corpus: {reason}. Delete it or pass a different --output."
    return SignavoxError("invalid_corpus", message)


def _plan_shards(
    files: Sequence[tuple[str, list[TextDialogue]]], existing_sources: Sequence[CorpusSource]
) -> tuple[list[CorpusSource], list[_ShardJob]]:
    """`existing_sources` keep their indices, and therefore their shard filenames."""
    files_by_hash = {_hash_dialogues(dialogues): (name, dialogues) for name, dialogues in files}
    for source in existing_sources:
        if source.sha256 not in files_by_hash:
            raise _make_resume_error(f"its source {source.name} has changed or was not passed")
    sources: list[CorpusSource] = []
    jobs: list[_ShardJob] = []
    used_ids: set[str] = set()
    for sha256 in dict.fromkeys([*(source.sha256 for source in existing_sources), *files_by_hash]):
        name, dialogues = files_by_hash[sha256]
        two_sided = [dialogue for dialogue in dialogues if len(dialogue.turns) > 1]
        unique_dialogues = []
        for dialogue in two_sided:
            if dialogue.id not in used_ids:
                used_ids.add(dialogue.id)
                unique_dialogues.append(dialogue)
        for split in get_args(Split):
            in_split = (dialogue for dialogue in unique_dialogues if dialogue.split == split)
            for index, batch in enumerate(batched(in_split, _DIALOGUES_PER_SHARD, strict=False)):
                jobs.append(_ShardJob(len(sources), name, split, index, batch))
        repeated = len(two_sided) - len(unique_dialogues)
        one_sided = len(dialogues) - len(two_sided)
        sources.append(
            CorpusSource(name=name, sha256=sha256, repeated=repeated, one_sided=one_sided)
        )
    return sources, jobs


def _run_jobs(
    build_shard: partial[_ShardResult], jobs: Sequence[_ShardJob], worker_count: int
) -> Iterator[_ShardResult]:
    if worker_count == 1:
        yield from map(build_shard, jobs)
    else:
        with closing(RestartingProcessPool(worker_count)) as pool:
            yield from pool.map_items(build_shard, jobs)


def _build_shard(
    directory: Path, options: BuildOptions, json_directory: Path | None, job: _ShardJob
) -> _ShardResult:
    path, cpu_seconds = directory / job.filename, None
    if not path.exists():
        start_time = time.process_time()
        write_shard(path, job.dialogues, _get_synthesizer(options).synthesize_turn)
        cpu_seconds = time.process_time() - start_time
    with Shard.open_file(path) as shard:
        if json_directory:
            write_paper_json(shard, job.source_name, json_directory / job.split)
        totals = shard.compute_totals()
    entry = ShardEntry(
        source=job.source_index, split=job.split, number=job.shard_index, totals=totals
    )
    return entry, cpu_seconds
