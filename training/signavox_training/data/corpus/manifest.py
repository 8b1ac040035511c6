"""`corpus.json`: a corpus's build configuration, sources and shard totals."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from signavox.atomic_write import write_atomically
from signavox.compose.composer import TransitionMethod
from signavox.errors import SignavoxError, format_validation_error
from signavox.licenses import UNSTATED_LICENSE, join_licenses
from signavox.models.bundle import FrameConvention, Provenance
from signavox.motion.frame import FPS
from signavox_training.data.corpus.sources import Split

CORPUS_MANIFEST_FILE = "corpus.json"


class CorpusConfig(BaseModel):
    transition: TransitionMethod
    lexicon_sha256: str
    memory_sha256: str
    llm_model: str | None
    braid_sha256: list[str]
    braid_licence: str | None


class CorpusSource(BaseModel):
    name: str
    sha256: str  # of the parsed dialogues, independent of file format and encoding
    repeated: int  # dialogues skipped as duplicates
    one_sided: int  # dialogues skipped for having fewer than two turns
    licence: str | None = None


class CorpusTotals(BaseModel):
    dialogues: int
    turns: int
    turns_left_out: int
    sentences: int
    signs: int
    frames: int

    @property
    def hours(self) -> float:
        return self.frames / FPS / 3600


class ShardEntry(BaseModel):
    source: int
    split: Split
    number: int
    totals: CorpusTotals


def format_shard_filename(source_index: int, split: Split, shard_index: int) -> str:
    return f"{split}-{source_index:03}-{shard_index:05}.sqlite"


class CorpusManifest(BaseModel):
    format_version: Literal[1] = 1
    frame: FrameConvention = FrameConvention()
    recipe: CorpusConfig
    sources: list[CorpusSource]
    # Of the signs and translation memories. It is not in `recipe`, which has their hashes.
    lexicon_licence: str = UNSTATED_LICENSE
    shards: list[ShardEntry] | None = None  # None until the build has finished

    @classmethod
    def load_manifest(cls, directory: Path) -> Self:
        path = directory / CORPUS_MANIFEST_FILE
        try:
            return cls.model_validate_json(path.read_bytes())
        except FileNotFoundError as error:
            message = f"{directory} has no {path.name}. Build it with `signavox-train dialogues`."
            raise SignavoxError("invalid_corpus", message) from error
        except ValidationError as error:
            message = f"{path}: {format_validation_error(error.errors())}"
            raise SignavoxError("invalid_corpus", message) from error

    def save_manifest(self, directory: Path) -> None:
        with write_atomically(directory / CORPUS_MANIFEST_FILE) as temporary_path:
            temporary_path.write_text(self.model_dump_json(indent=1) + "\n", "utf-8")

    def build_provenance(self, command: str) -> Provenance:
        """Return the provenance of a model that `command` trains on this corpus."""
        names = ", ".join(source.name for source in self.sources)
        data = f"The dialogues of {names}, signed with the transition {self.recipe.transition}."
        licenses = [source.licence or UNSTATED_LICENSE for source in self.sources]
        licenses.append(self.lexicon_licence)
        if self.recipe.braid_licence:
            licenses.append(f"BRAID: {self.recipe.braid_licence}")
        return Provenance(command=command, data=data, licence=join_licenses(licenses))

    def list_shard_files(self, split: Split) -> list[str]:
        shards = self._list_shards(split)
        return [format_shard_filename(shard.source, split, shard.number) for shard in shards]

    def compute_totals(self, split: Split) -> CorpusTotals:
        rows = [shard.totals.model_dump() for shard in self._list_shards(split)]
        totals = {name: sum(row[name] for row in rows) for name in CorpusTotals.model_fields}
        return CorpusTotals(**totals)

    def _list_shards(self, split: Split) -> list[ShardEntry]:
        if self.shards is None:
            message = "The corpus build is unfinished. Rerun `signavox-train dialogues` to resume."
            raise SignavoxError("invalid_corpus", message)
        return [shard for shard in self.shards if shard.split == split]
