"""Measures the time to first block with and without Redis, in interleaved requests."""

import argparse
import asyncio
from statistics import median

from clients import compose_turns, format_percentiles, request_response
from server_process import Cluster, start_server

from signavox.client import AsyncClient

WARM_UP_REQUESTS = 5


async def compare_latencies(standalone_url: str, cluster_url: str, repeat_count: int) -> None:
    latencies: dict[str, list[float]] = {"standalone": [], "Redis": []}
    async with (
        AsyncClient(standalone_url) as standalone_client,
        AsyncClient(cluster_url) as cluster_client,
        standalone_client.converse(seed=0) as standalone,
        cluster_client.converse(seed=0) as clustered,
    ):
        turn = (await compose_turns(standalone_client))[1]
        for index in range(WARM_UP_REQUESTS + repeat_count):
            for name, conversation in zip(latencies, (standalone, clustered), strict=True):
                await conversation.reset()
                await conversation.send(turn)
                # Live input is already prefilled when the turn ends.
                await asyncio.sleep(0.05)
                response = await request_response(conversation)
                if index >= WARM_UP_REQUESTS:
                    latencies[name].append(response.arrival_times[0] - response.committed_at)
    for name, samples in latencies.items():
        print(f"{name}: {format_percentiles(samples)}")
    overhead_seconds = median(latencies["Redis"]) - median(latencies["standalone"])
    print(f"Redis adds {1000 * overhead_seconds:.1f} ms to the median")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    args = parser.parse_args()
    with start_server() as (url, _), Cluster(1, 1) as cluster:
        asyncio.run(compare_latencies(url, cluster.gateways[0].url, args.repeats))


if __name__ == "__main__":
    main()
