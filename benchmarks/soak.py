"""Checks 2 gateways and 2 workers for memory and Redis key leaks under constant load.

Clients play responses in real time, and cancel, reset, disconnect and abandon sessions, to cover
every cleanup path. Exits with 1 if any metric grows or any response fails.
"""

import argparse
import asyncio
import random
import sys
import time
from collections import Counter
from typing import Any

import numpy as np
from clients import compose_turns, request_response
from redis import Redis
from server_process import Cluster

from signavox.client import AsyncClient, AsyncConversation, SignavoxError
from signavox.motion.frame import Frames

SAMPLE_COUNT = 30
RESUME_SECONDS = 10
# The mean of the last third may exceed that of the middle third by 5%, or by this much.
ABSOLUTE_TOLERANCES = {"MB": 3, "keys": 5}


async def run_client(client: AsyncClient, turns: list[Frames], deadline: float) -> Counter[str]:
    """Return the count of each response status and error code."""
    outcomes: Counter[str] = Counter()
    await asyncio.sleep(random.uniform(0, 3))
    while time.monotonic() < deadline:
        try:
            await run_session(client, turns, outcomes)
        except SignavoxError as error:
            outcomes[error.code] += 1
            await asyncio.sleep(1)
    return outcomes


async def run_session(client: AsyncClient, turns: list[Frames], outcomes: Counter[str]) -> None:
    async with client.converse(dominant_hand=random.choice(["left", "right"])) as conversation:
        for _ in range(random.randint(1, 6)):
            await conversation.send(random.choice(turns))
            response = await request_response(conversation)
            outcomes[response.status] += 1
            await response.wait_for_playback()
            match random.randrange(8):
                case 0:
                    await conversation.cancel(played_frames=10)
                case 1:
                    await conversation.reset()
                case 2:
                    await (await conversation.say("See you tomorrow.")).clip()
                case 3:
                    conversation._connection.socket.transport.abort()
                case 4:
                    # This session is never ended, so it must expire.
                    abandoned = AsyncConversation(conversation._url, {}, 60)
                    await abandoned.open_session()
                    await (await abandoned.say(glosses="BYE")).clip()
                    abandoned._connection.socket.transport.abort()


def sample_metrics(cluster: Cluster, redis: Any) -> dict[str, float]:
    metrics = {}
    for role, nodes in (("gateway", cluster.gateways), ("worker", cluster.workers)):
        for number, node in enumerate(nodes, 1):
            metrics[f"{role} {number} MB"] = node.process.memory_info().rss / 1e6
    redis_bytes = redis.info("memory")["used_memory"]
    return metrics | {"Redis MB": redis_bytes / 1e6, "Redis keys": redis.dbsize()}


async def check_leaks(cluster: Cluster, redis: Any, seconds: float, client_count: int) -> bool:
    samples, urls = [], [gateway.url for gateway in cluster.gateways]
    async with AsyncClient(urls[0]) as first_client, AsyncClient(urls[1]) as second_client:
        turns, deadline = await compose_turns(first_client), time.monotonic() + seconds
        clients = [(first_client, second_client)[index % 2] for index in range(client_count)]
        results = asyncio.gather(*(run_client(client, turns, deadline) for client in clients))
        for _ in range(SAMPLE_COUNT):
            await asyncio.sleep(seconds / SAMPLE_COUNT)
            samples.append(sample_metrics(cluster, redis))
        outcomes = sum(await results, Counter[str]())
    print(f"Responses: {dict(outcomes)}\n")
    print("| mean of | first third | middle | last | |\n|---|---|---|---|---|")
    passed = set(outcomes) == {"completed"}
    for name in samples[0]:
        first, middle, last = np.reshape([row[name] for row in samples], (3, -1)).mean(axis=1)
        is_stable = bool(last - middle <= max(0.05 * middle, ABSOLUTE_TOLERANCES[name.split()[-1]]))
        trend = "stable" if is_stable else "GROWING"
        print(f"| {name} | {first:.1f} | {middle:.1f} | {last:.1f} | {trend} |")
        passed &= is_stable
    await asyncio.sleep(RESUME_SECONDS + 1)
    session_keys = redis.keys("signavox:session:*")
    print(f"\nAfter expiry: {redis.dbsize()} keys, of which {len(session_keys)} are sessions.")
    return passed and not session_keys


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    parser.add_argument("--clients", type=int, default=12)
    args = parser.parse_args()
    random.seed(0)
    cluster = Cluster(gateway_count=2, worker_count=2, threads=1, resume_seconds=RESUME_SECONDS)
    with cluster, Redis.from_url(cluster.redis.url) as redis:
        sys.exit(not asyncio.run(check_leaks(cluster, redis, 60 * args.minutes, args.clients)))


if __name__ == "__main__":
    main()
