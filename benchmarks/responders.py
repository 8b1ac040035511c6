"""Measures an answers file's start-up and matching, and the delay after an LLM's first sentence."""

import argparse
import asyncio
import csv
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from clients import format_percentiles
from input_generator import InputGenerator
from server_process import start_server

from signavox.client import AsyncClient
from signavox.dialogue.state import DialogueState
from signavox.dialogue.words import build_turn_signs
from signavox.lexicon.sentence import parse_glosses
from signavox.responders.answer_files import read_answer_files
from signavox.responders.answers import AnswerResponder
from signavox.translate import Translator

_REPEAT_COUNT, _WARM_UP_COUNT = 50, 3
_STREAM_HEADER = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n"
# The pause of a slow model after its first sentence, during which signing must start.
_PAUSE_SECONDS = 0.3


def write_answers(path: Path, rng: np.random.Generator, glosses: list[str], count: int) -> None:
    def make_phrase(word_count: int) -> str:
        return " ".join(rng.choice(glosses, word_count)).lower()

    with path.open("w", newline="") as file:
        rows = (
            (f"Where is the {make_phrase(4)}?", f"It is {make_phrase(9)}.") for _ in range(count)
        )
        csv.writer(file).writerows([("question", "answer"), *rows])


def measure_answers(path: Path, rng: np.random.Generator, glosses: list[str]) -> None:
    for name, settings in {"without the file": {}, "with the file": {"answers": path}}.items():
        start = time.perf_counter()
        with start_server(**settings):
            print(f"start-up {name}: {time.perf_counter() - start:.1f} s")
    translator, durations = Translator(), []
    responder = AnswerResponder(read_answer_files([path], translator), translator)
    for _ in range(_REPEAT_COUNT):
        signs = build_turn_signs(parse_glosses(" ".join([*rng.choice(glosses, 4), "WHERE"]))[0])
        start = time.perf_counter()
        responder.answer_turn(signs, DialogueState())
        durations.append(time.perf_counter() - start)
    print(f"matching: {format_percentiles(durations)}")


async def measure_llm(rng: np.random.Generator, glosses: list[str]) -> None:
    sent_times, delays = [], []

    async def stream_completion(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        await reader.read(1 << 20)
        delta = {"content": f"We have {' '.join(rng.choice(glosses, 5)).lower()}."}
        with closing(writer):
            event = f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n"
            writer.write(_STREAM_HEADER + event.encode())
            sent_times.append(time.perf_counter())
            await asyncio.sleep(_PAUSE_SECONDS)
            writer.write(b"data: [DONE]\n\n")

    async with await asyncio.start_server(stream_completion, "127.0.0.1", 0) as llm:
        base_url = f"http://127.0.0.1:{llm.sockets[0].getsockname()[1]}/v1"
        with start_server(responder="llm", llm_url=base_url, llm_model="mock") as (url, _):
            async with AsyncClient(url) as client, client.converse(lead_seconds=3600) as session:
                for _ in range(_WARM_UP_COUNT + _REPEAT_COUNT):
                    reply = await session.ask(glosses="HELLO")
                    await reply.wait_for_block(0)
                    delays.append(time.perf_counter() - sent_times[-1])
                    await reply.clip()
    print(f"first sentence to first block: {format_percentiles(delays[_WARM_UP_COUNT:])}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, default=1000)
    answer_count, rng = parser.parse_args().answers, np.random.default_rng(0)
    glosses = InputGenerator(rng).glosses
    with tempfile.TemporaryDirectory() as directory:
        write_answers(path := Path(directory, "answers.csv"), rng, glosses, answer_count)
        measure_answers(path, rng, glosses)
    asyncio.run(measure_llm(rng, glosses))


if __name__ == "__main__":
    main()
