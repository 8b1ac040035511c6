"""Measures a server's startup, memory, and latency over REST, WebSocket and the CLI."""

import asyncio
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median

import numpy as np
from clients import BLOCK_SECONDS, time_first_block
from server_process import SIGNAVOX, start_server

from signavox.client import AsyncClient, AsyncConversation, TryAgain
from signavox.motion.frame import BLOCK_FRAMES, FPS, FRAME_SIZE, Frames

SESSION_COUNT = 100


def print_row(label: str, value: str) -> None:
    print(f"| {label} | {value} |", flush=True)


async def time_calls(label: str, func: Callable[[], Awaitable[object]], count: int = 15) -> None:
    durations = []
    for _ in range(count):
        start = time.perf_counter()
        await func()
        durations.append(1000 * (time.perf_counter() - start))
    print_row(label, f"{median(durations):.1f} ms (first call {durations[0]:.1f} ms)")


async def measure_first_blocks(client: AsyncClient, base_turn: Frames) -> None:
    long_turns = [np.resize(base_turn, (seconds * FPS, FRAME_SIZE)) for seconds in (15, 120)]
    async with client.converse() as conversation:
        for turn in (base_turn, *long_turns):
            for streamed, mode in ((True, "streamed"), (False, "sent at once")):
                latencies = [await time_first_block(conversation, turn, streamed) for _ in range(5)]
                label = f"first block after a {len(turn) / FPS:.0f} s turn, {mode}"
                print_row(label, f"{median(latencies):.1f} ms")


async def measure_throughput(client: AsyncClient, turn: Frames) -> None:
    async def count_response_frames(conversation: AsyncConversation) -> int:
        while True:
            try:
                return len((await (await conversation.ask(turn)).clip()).frames)
            except TryAgain:
                # Waiting for the full `retry_after` would leave the server idle.
                await asyncio.sleep(BLOCK_SECONDS)

    async def run_session() -> int:
        async with client.converse() as conversation:
            return sum([await count_response_frames(conversation) for _ in range(3)])

    start = time.perf_counter()
    frame_count = sum(await asyncio.gather(*(run_session() for _ in range(SESSION_COUNT))))
    block_rate = frame_count / BLOCK_FRAMES / (time.perf_counter() - start)
    print_row(f"{SESSION_COUNT} concurrent sessions", f"{block_rate:.0f} blocks per second")


async def measure_interfaces(url: str, working_directory: str) -> None:
    sentence = "Yesterday my sister didn't buy 25 apples in Paris. "
    async with AsyncClient(url) as client:
        await time_calls("gloss a sentence", partial(client.gloss, sentence))
        await time_calls("gloss 5,000 characters", partial(client.gloss, sentence * 98))
        await time_calls("`client.compose` of a sentence", partial(client.compose, sentence))
        turn = (await client.compose("How are you?")).frames
        await measure_first_blocks(client, turn)
        await measure_throughput(client, turn)
    run_command = partial(subprocess.run, cwd=working_directory, check=True, capture_output=True)
    for arguments in (
        ["gloss", "How are you?"],
        ["compose", "How are you?", "-o", "turn.npz"],
        ["converse", "turn.npz", "-o", "reply.glb", "--url", url],
    ):
        run_in_thread = partial(asyncio.to_thread, run_command, [SIGNAVOX, *arguments])
        await time_calls(f"`signavox {arguments[0]}`", run_in_thread, 3)


def main() -> None:
    print("| measure | result |\n|---|---|")
    start = time.perf_counter()
    with start_server() as (url, server), tempfile.TemporaryDirectory() as directory:
        seconds = time.perf_counter() - start
        print_row("startup", f"{seconds:.2f} s, {server.memory_info().rss / 1e6:.0f} MB")
        asyncio.run(measure_interfaces(url, directory))
        print_row("memory after load", f"{server.memory_info().rss / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
