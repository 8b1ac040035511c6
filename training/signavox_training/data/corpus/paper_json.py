"""Exports dialogues in the SignaVox-U annotation format (appendix D.5 of the paper)."""

from itertools import groupby
from pathlib import Path
from typing import Any

import orjson

from signavox.atomic_write import write_atomically
from signavox.formats.json_file import PAPER_PART_COLUMNS
from signavox.motion.frame import FPS
from signavox_training.data.corpus.shard import Shard, SignedTurn

PAPER_JSON_FORMAT_VERSION = 1


def write_paper_json(shard: Shard, source_name: str, output_directory: Path) -> None:
    """Write one JSON file per dialogue in `shard`."""
    output_directory.mkdir(parents=True, exist_ok=True)
    source_locations = shard.read_source_locations()
    for dialogue_id, group in groupby(shard.list_turns(), key=lambda turn: turn.dialogue_id):
        turns = list(group)
        signed_turns = shard.read_signed_turns(turns[0].id, turns[-1].id)
        # Keyed by the user turn's index. Its response has the next index, and a role value of 1.
        entries: dict[int, dict[str, Any]] = {}
        for turn, signed_turn in zip(turns, signed_turns, strict=True):
            entry = entries.setdefault(turn.turn_index - turn.role, {"user": [], "assistant": []})
            entry[turn.role.name.lower()] = _serialize_sentences(signed_turn)
        document = {
            "format_version": PAPER_JSON_FORMAT_VERSION,
            "id": dialogue_id,
            "source_info": {"file": source_name, "place": source_locations[dialogue_id]},
            "fps": FPS,
            "conversation": list(entries.values()),
        }
        with write_atomically(output_directory / f"{dialogue_id}.json") as temporary_path:
            temporary_path.write_bytes(orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY))


def _serialize_sentences(turn: SignedTurn) -> list[dict[str, Any]]:
    """As in the paper, spans are relative to the sentence and their end is inclusive."""
    frames = turn.decode_frames().round(4)  # further digits are float16 rounding error
    return [
        {
            "text": sentence.text,
            "gloss": " ".join(sign.gloss for sign in sentence.signs),
            "marked_gloss": sentence.gloss,
            "frame_count": sentence.end - sentence.start,
            "spans": [
                [sign.start - sentence.start, sign.end - 1 - sentence.start]
                for sign in sentence.signs
            ],
        }
        | {
            part: frames[sentence.start : sentence.end, columns].ravel()
            for part, columns in PAPER_PART_COLUMNS.items()
        }
        for sentence in turn.annotation.sentences
    ]
