"""Generates inputs of any size for wide.py. Files are written to the working directory."""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from pydoc_data.topics import topics
from string import ascii_uppercase

import numpy as np
import pyarrow  # type: ignore[import-untyped]
import pyarrow.parquet  # type: ignore[import-untyped]

from signavox.compose.composer import ComposeOptions
from signavox.formats.write import write_motion
from signavox.motion.clip import Clip
from signavox.motion.frame import FPS
from signavox.motion.landmarks.project import project
from signavox.translate import Translator, Utterance

_SENTENCE_PATTERN = re.compile(r"(?<=\. )[A-Z][a-z]*(?:,? [a-z]+){3,14}\.")
_TURNS_PER_DIALOGUE = 4
_CUE_SECONDS, _CUE_WORDS = 4, 8
_FACE_POINT_COUNT = 468

LANDMARK_LAYOUTS = ("258", "1662", "543x3", "543x2", "parquet")


class InputGenerator:
    """Text is sampled from Python's documentation, which is out of domain for the translator."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._translator = rng, Translator()
        sentences = _SENTENCE_PATTERN.findall(" ".join(" ".join(topics.values()).split()))
        self._words = " ".join(rng.permutation(sorted(set(sentences)))).split()
        glosses = sorted(filter(str.isalpha, self._translator.lexicon.entries))
        self.glosses: list[str] = rng.permutation(glosses).tolist()

    def make_text(self, word_count: int) -> str:
        return " ".join(self._words[:word_count])

    def make_sentence(self, word_count: int) -> str:
        return self.make_text(word_count).lower().replace(".", " and")

    def make_word(self, letter_count: int) -> str:
        return "".join(self._rng.choice(list(ascii_uppercase), letter_count))

    def make_clip(self, seconds: float) -> Clip:
        """Compose about one sign per second, and retime the clip to last `seconds`."""
        clip = self._compose_clip(self.glosses[: int(seconds) + 1])
        fps = len(clip.frames) / seconds
        return Clip(clip.frames, fps, clip.signs, clip.face).resample_to_fps(FPS)

    def write_clip(self, seconds: float, format: str = "npz") -> Path:
        path = Path(f"{seconds}.{format}")
        write_motion(self.make_clip(seconds), path)
        return path

    def write_take(self, gloss: str, take_index: int) -> Path:
        """Simulate a recording of `gloss`, slowed by a random factor so that takes differ."""
        path = Path(f"take-{gloss}-{take_index}.npz")
        write_motion(self._compose_clip([gloss], self._rng.uniform(0.4, 0.8)), path)
        return path

    def write_dialogues(self, count: int) -> Path:
        """Use DailyDialog's format. Turns are unique, since the corpus builder caches repeats."""
        starts = self._rng.choice(len(self._words), (count, _TURNS_PER_DIALOGUE), replace=False)
        turns = ([" ".join(self._words[start : start + 8]) for start in row] for row in starts)
        path = Path(f"dialogues-{count}.txt")
        path.write_text("\n".join(" __eou__ ".join([*row, ""]) for row in turns), "utf-8")
        return path

    def write_landmarks(self, seconds: float, layout: str) -> Path:
        """`layout` is one of `LANDMARK_LAYOUTS`. The face mesh is a point cloud around the nose."""
        rows = project(self.make_clip(seconds).frames).astype(np.float32)
        frame_count = len(rows)
        pose = rows[:, :132].reshape(frame_count, -1, 4)[..., :3]
        left, right = rows[:, 132:].reshape(frame_count, 2, -1, 3).swapaxes(0, 1)
        face = pose[:, :1] + self._rng.normal(0, 0.02, (_FACE_POINT_COUNT, 3)).astype(np.float32)
        parts = {"pose": pose, "face": face, "left_hand": left, "right_hand": right}
        points = np.hstack(list(parts.values()))
        path = Path(f"{seconds}-{layout}.{'parquet' if layout == 'parquet' else 'npy'}")
        if layout == "parquet":
            indices = np.concatenate([np.arange(part.shape[1]) for part in parts.values()])
            types = [name for name, part in parts.items() for _ in range(part.shape[1])]
            columns = {
                "frame": np.arange(frame_count).repeat(len(indices)),
                "type": types * frame_count,
                "landmark_index": np.tile(indices, frame_count),
                **dict(zip("xyz", points.reshape(-1, 3).T, strict=True)),
            }
            pyarrow.parquet.write_table(pyarrow.table(columns), path)
            return path
        flat = np.hstack([rows[:, :132], face.reshape(frame_count, -1), rows[:, 132:]])
        np.save(
            path, {"258": rows, "1662": flat, "543x3": points, "543x2": points[..., :2]}[layout]
        )
        return path

    def write_subtitles(self, cue_count: int) -> Path:
        cues = []
        for index in range(cue_count):
            times = (divmod(_CUE_SECONDS * i, 60) for i in (index, index + 1))
            start, end = (f"{minutes:02}:{seconds:02}.000" for minutes, seconds in times)
            words = self._words[_CUE_WORDS * index :][:_CUE_WORDS]
            cues.append(f"{start} --> {end}\n{' '.join(words)}\n")
        path = Path(f"subtitles-{cue_count}.vtt")
        path.write_text("\n".join(["WEBVTT\n", *cues]), "utf-8")
        return path

    def write_memory(self, pair_count: int, format: str) -> Path:
        """Half of the pairs are sentences, and half are phrases."""
        texts = (text + "." * (i % 2) for i, text in enumerate(self._make_phrases(pair_count)))
        pairs = [(text, self._sample_glosses(4)) for text in texts]
        path = Path(f"memory-{pair_count}.{format}")
        if format == "csv":
            return _write_table(path, ("english", "gloss"), pairs)
        lines = (json.dumps({"english": english, "gloss": gloss}) for english, gloss in pairs)
        path.write_text("\n".join(lines), "utf-8")
        return path

    def write_answers(self, question_count: int) -> Path:
        phrases = self._make_phrases(2 * question_count)
        rows = ((f"{q}?", f"{a}.") for q, a in zip(phrases[::2], phrases[1::2], strict=True))
        return _write_table(Path(f"answers-{question_count}.csv"), ("question", "answer"), rows)

    def write_exchanges(self, count: int) -> Path:
        """Write a dialogue file with two English prompts and one signed prompt for each reply."""
        lines, phrases = ['format = 3\notherwise = "SORRY"'], self._make_phrases(2 * count)
        for index in range(count):
            lines.append(f"[[exchange]]\nsay = {json.dumps(phrases[index::count])}")
            lines.append(f'sign = ["{self._sample_glosses(3)}"]')
            lines.append(f'reply = "{self._sample_glosses(4)}"')
        path = Path(f"exchanges-{count}.toml")
        path.write_text("\n".join(lines), "utf-8")
        return path

    def write_sign_index(self, clip_count: int, gloss_count: int, first_signer: int = 0) -> Path:
        """Each signer records every gloss once."""
        glosses = [self.glosses[index % gloss_count] for index in range(clip_count)]
        takes = enumerate(glosses, first_signer * gloss_count)
        rows = [(self.write_take(g, i), g, i // gloss_count) for i, g in takes]
        path = Path(f"index-{clip_count}-{gloss_count}-{first_signer}.csv")
        return _write_table(path, ("file", "gloss", "signer"), rows)

    def write_landmark_index(
        self, clip_count: int, sign_count: int = 1, uses_recording_names: bool = False
    ) -> Path:
        """Write a directory of landmark clips with `sign_count` signs each.

        `uses_recording_names` labels a sign with the ASL Citizen name that its entry gives.
        """
        (directory := Path(f"landmarks-{clip_count}-{sign_count}")).mkdir(exist_ok=True)
        rows = []
        for index in range(clip_count):
            glosses = self.glosses[index * sign_count :][:sign_count]
            np.save(directory / f"{index}.npy", project(self._compose_clip(glosses, 0.6).frames))
            name = uses_recording_names and self._translator.lexicon.entries[glosses[0]].recording
            rows.append((f"{index}.npy", name or " ".join(glosses), FPS, 640, 480))
        header = "file", "gloss", "fps", "width", "height"
        return _write_table(directory / "index.csv", header, rows)

    def write_asl_lex_table(self) -> Path:
        """The table has no rows, so signs are compared with recordings only."""
        header = "EntryID", "Handshape.2.0", "SignType.2.0", "MajorLocation.2.0"
        return _write_table(Path("asl-lex.csv"), header, [])

    def write_turns(self, count: int) -> Path:
        path = Path(f"turns-{count}.txt")
        path.write_text("".join(f"{text}.\n" for text in self._make_phrases(count)), "utf-8")
        return path

    def write_sentence_index(self, sentence_count: int) -> Path:
        """Write continuous signing without glosses."""
        paths = [Path(f"sentence-{index}.npz") for index in range(sentence_count)]
        for path in paths:
            write_motion(self._compose_clip(self._sample_glosses(8).split()), path)
        rows = [(path, 1) for path in paths]
        return _write_table(Path(f"sentences-{sentence_count}.csv"), ("file", "signer"), rows)

    def _make_phrases(self, count: int) -> list[str]:
        """Return phrases of six words, each joined from two random positions in the text."""
        words = [word.strip(".,").lower() for word in self._words]
        starts = self._rng.integers(len(words) - 3, size=(count, 2)).tolist()
        return [" ".join(words[a : a + 3] + words[b : b + 3]) for a, b in starts]

    def _sample_glosses(self, count: int) -> str:
        return " ".join(self.glosses[i] for i in self._rng.integers(len(self.glosses), size=count))

    def _compose_clip(self, glosses: list[str], speed: float = 1) -> Clip:
        utterance = Utterance(glosses=glosses)
        return self._translator.synthesize_clip(utterance, ComposeOptions(speed))[0]


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path
